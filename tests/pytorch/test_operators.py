"""Operators against eager mode. A case has many results, since tracing costs more than running."""

import math

import pytest
import torch
from eager import check
from torch import nn
from torch.nn import functional as F  # noqa: N812

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, 1.5, -2.5, 7.0, math.inf, -math.inf, math.nan]


def functions_of_one(x):
    names = """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp exp2 expm1 floor frac
        isinf isnan isfinite log log10 log1p log2 neg reciprocal relu round rsqrt sigmoid sign sin
        sinh sqrt square tan tanh trunc logical_not nan_to_num"""
    return [getattr(torch, name)(x) for name in names.split()]


def powers_and_limits(x):
    powers = [x**2, x**3, x**0.5, x**-0.5, x**-1, x**0, x**1.7, 2**x]
    rounded = [(x * 9).round(decimals=decimals) for decimals in (-1, 1)]
    return powers, rounded, x.clamp(-1, 1), x.clamp(min=0.2), x.clamp_max(2), x.clamp(2, 1)


def functions_of_two(x):
    a, b = x[:, None], x
    names = """add sub mul div atan2 maximum minimum fmax fmin eq ne lt le gt ge logical_and
        logical_or logical_xor fmod remainder floor_divide"""
    rounded = [torch.div(a, b, rounding_mode=mode) for mode in ("trunc", "floor")]
    return [getattr(torch, name)(a, b) for name in names.split()], rounded


@pytest.mark.parametrize("function", [functions_of_one, powers_and_limits, functions_of_two])
def test_special_values(function):
    check(function, [torch.tensor(SPECIAL)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_activations(dtype):
    def activations(x):
        names = """gelu silu mish elu selu celu leaky_relu relu6 hardtanh hardswish hardsigmoid
            softplus softsign logsigmoid tanhshrink glu"""
        more = [F.gelu(x, approximate="tanh"), F.prelu(x, x[0]), F.threshold(x, 0.5, 2)]
        return [getattr(F, name)(x) for name in names.split()], more

    check(activations, [torch.randn(4, 10, dtype=dtype) * 3])


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_negative_pad(mode, dynamic):
    def padded(x, n):
        pads = [(-3, 3), (3, -3), (-1, -2), (-n, 2), (2, -n), (-2, 3, 2, -4)]
        if mode in ("reflect", "replicate"):
            pads += [(-3, 4), (4, -5), (-6, 4), (5, -7)]
        return [F.pad(x, pad, mode) for pad in pads]

    check(padded, [torch.randn(2, 7, 6), 3], dynamic=dynamic)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_key_that_is_causal_hides_does_not_show(bad):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)[:, :, :5]

    q, k, v = torch.randn(3, 1, 2, 6, 8)
    k[:, :, 5] = bad
    assert check(attend, [q, k, v]).isfinite().all()


def test_integers_and_bools():
    def arithmetic(i, u, b):
        j = i[:, None] | 1
        return (
            [i // j, i % j, torch.fmod(i, j), torch.div(i, j, rounding_mode="trunc"), i**2, -i],
            [i & j, i ^ 5, ~i, i << 2, i >> 1, i.abs(), i.sign(), i.floor(), i.isnan(), 7 // j],
            [u + 200, u - 7, u * u, -u, u + -1, 3 - u, u.sum(), u.cumsum(0), u.max()],
            [b + b, b * b.flip(0), ~b, b ^ True, b.sum(), b.any(), b.all(), b.int().argmax()],
            [*b.sort(stable=True, descending=True)],
        )

    i = torch.tensor([-7, -2, 0, 3, 2**30 + 1, -(2**40)])
    check(arithmetic, [i, i.to(torch.uint8), i > 0])


def test_promotion():
    def mixed(f, h, i, u, b):
        scalar = f[0].double()
        return (
            [f + h, h + i, i + u, u + b, i / u, i * 0.5, b + 1, b * 2.5, i.sqrt(), b.exp()],
            [h * scalar, i * scalar, u + i[0], f.double() + h, h.bfloat16() + h, h / 512 * 1e5],
            [
                i > 0.5,
                h == 0.1,
                f == 0.1,
                u > i,
                b == 1,
                i.clamp(0.5, 2.5),
                torch.add(i, u, alpha=3),
            ],
            [torch.where(b, i, f), torch.where(b, 1, 2.5), torch.cat([i, h]), torch.maximum(u, i)],
            [f.int(), f.bool(), i.to(torch.int8), f.half().float(), i.sum(dtype=torch.float64)],
            [h.masked_fill(b, torch.finfo(h.dtype).min), i.masked_fill(b, 2.7), f.to(torch.int8)],
        )

    f = torch.tensor([0.1, -20.7, 64.0, 0.0])
    i = torch.tensor([3, -1, 300, 0], dtype=torch.int32)
    check(mixed, [f, f.half(), i, torch.tensor([1, 2, 200, 9], dtype=torch.uint8), f > 0])


# Each of these takes an x of [a, 6, c, d], for a from 2, and c and d from 7.


def views(x):
    results = [
        *(x.view(-1), x.flatten(1, 2), x.transpose(1, 3).reshape(x.shape[0], -1), x[0, 0].t()),
        *(x[:, 1], x[..., -1], x[:, 1:-1, ::2, -3:], x[:, 4:2], x[None, :, :1].squeeze((0, 2))),
        *(x.permute(2, 0, 3, 1), x[:, :1].expand(-1, 3, -1, -1), x.unflatten(1, (2, 3))),
        *(x.diagonal(1, 2, 3), x.diagonal(-1, 3, 1), x.unfold(2, 3, 2), x[:, :, :1000]),
        *x.split([1, 2, 3], 1),
        *x.chunk(4, 1),
        *x[:, :2].unbind(1),
        (x + 1).as_strided((3, 4), (5, 2), 1),
    ]
    return [result + 1 for result in results]


def copies(x):
    return (
        [torch.cat([x, x[:, :, :2], x.new_empty(0)], 2), torch.stack([x, -x], -1), x.flip(0, 3)],
        [x.repeat(2, 1, 1, 2, 1), x.repeat_interleave(2, 1), x.roll((1, -2), (1, 3)), x.tril(1)],
        [x.triu(-1), F.pixel_shuffle(x[:, :4], 2), F.unfold(x, 3, padding=1, stride=2)],
        [F.pad(x, (1, 2, -1, 3), mode) for mode in ("constant", "replicate")],
        [F.pad(x, (1, 2, 0, 3), mode) for mode in ("reflect", "circular")],
        [F.pad(x, (1, 0), value=-math.inf), x.transpose(1, 2).contiguous()],
    )


def factories(x):
    n = x.shape[2]
    return (
        [torch.arange(n), torch.arange(n, 1, -2), torch.arange(0, 1, 0.1), torch.eye(n)],
        [torch.arange(n, dtype=torch.float32), torch.full((n, 2), n), torch.linspace(0, 1, 5)],
        [torch.zeros_like(x), x.new_ones(n), torch.full_like(x, 2.5), torch.tensor([1.5, 2]) * 2],
        [x * n, x / math.sqrt(n), x + n // 2, x > n % 3, x * (n / 3), F.one_hot(x.argmax(1), 6)],
    )


def reductions(x):
    return (
        [x.sum((1, -1), keepdim=True), x.mean(), x.mean((2, 3)), x.prod(1), x.amax((0, 2))],
        [x.min(), *x.max(2), *x.min(-1, keepdim=True), x.argmax(), x.argmin(1), x.logsumexp(2)],
        [x.var(1), x.std((2, 3), correction=0), *torch.var_mean(x, 3), x.norm(dim=2), x.norm(1, 1)],
        [(x > 1).any(1), (x > -1).all(2, keepdim=True), x.cumsum(2), x.cumprod(1), F.normalize(x)],
        [*x.topk(3), *x.topk(2, 1, largest=False), *x.round().sort(stable=True, descending=True)],
        [x.argsort(2), x.softmax(1), x.log_softmax(-1), x.half().softmax(2, torch.float32)],
    )


def reading(x):
    i = x.argmax(1)
    j = i[:, 0, :3]
    return (
        [x.gather(1, i[:, None]), x.index_select(2, j[0]), F.embedding(i, x[0, 0]), x[:, j - 6]],
        [x[:, j, j[0]], x[:, j, :, j], x[:, :, j[0, :, None], j[1]], x[0, j.int(), 2], x.take(j)],
        [
            F.cross_entropy(x, i),
            torch.bucketize(x, torch.tensor([-1.0, 0, 1])),
            torch.isin(i, j[0]),
        ],
    )


def writing(x):
    i = x.argsort(1)[:, :2]
    rows = i[0, :, 0, 0]
    a, b, c, d, e = (x.clone() for _ in range(5))
    a[:, 1:3] = 0
    a[..., 1::3] *= 2
    a[0] = x[1, :1]
    b[:, rows] = x[:, :2] + 1
    c[:, rows, :, rows] = x[0, 0, :, 0]
    d[x > 0] = 3
    e[:, x[0, :, 0, 0] > 0] = -1
    return (
        [a, b, c, d, e, x.scatter(1, i, -x), x.scatter(1, i, 2.0), x.scatter_add(1, i // 2, x)],
        [x.index_add(1, rows // 6, x[:, :2]), x.index_copy(1, rows, x[:, :2])],
        [x.index_fill(1, rows, 9), x.masked_scatter(x > 0, -x)],
        [
            x.scatter_reduce(1, i // 3, -x, how, include_self=includes)
            for how in ("sum", "prod", "mean", "amax")
            for includes in (False, True)
        ],
    )


def products(x):
    w = x[0, 0]
    return (
        [x @ w.t(), F.linear(x, w, w[:, 0]), x @ x.mT, x[:, :1] @ x.mT, w @ w[0], w[0] @ w[1]],
        [torch.addmm(w[:, :1], w, w.t(), beta=0.5, alpha=2), torch.outer(w[0], w[1])],
        [torch.baddbmm(x[0, :, :, :1] * math.nan, x[0], x[1].mT, beta=0)],
        [torch.einsum("abij,acij->abc", x, x), (w * 9).long() @ (w * 9).long().t()],
        [torch.cdist(x, w, order) for order in (1, 2)],
    )


def convolutions(x):
    w = x[:2, :, :3, :3].repeat(3, 1, 1, 1) / 8
    bias = x[0, :, 0, 0]
    return (
        [F.conv2d(x, w, bias, padding=1), F.conv2d(x, w[:, :1], None, 2, (0, 2), (1, 2), 6)],
        [F.conv1d(x[..., 0], w[:, :3, 0], bias, 2, groups=2), F.conv3d(x[:, None], w[:, None, :2])],
        [
            F.conv_transpose2d(x, w[:, :3], bias, 2, 1, 1, groups=2),
            F.conv2d(x[0], w, padding="same"),
        ],
    )


def pools(x):
    return (
        [F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x[0], 2, 2, 1, ceil_mode=True)],
        [F.max_pool1d(x[0], 2, dilation=2), F.max_pool3d(x, 2), F.avg_pool3d(x, 2)],
        [F.avg_pool2d(x, 3, 2, 1, True, counts) for counts in (False, True)],
        [
            F.avg_pool2d(x, 2, divisor_override=3),
            F.avg_pool1d(x[0], 3),
            F.adaptive_avg_pool2d(x, 1),
        ],
    )


def normalisations(x):
    v = x[0, :, 0, 0]
    last = x.movedim(1, -1)
    return (
        [F.layer_norm(last, (6,), v, -v), F.layer_norm(x, x.shape[2:]), F.rms_norm(last, (6,), v)],
        [F.group_norm(x, 3, v, v), F.batch_norm(x, v, v.exp(), v, v), F.instance_norm(x, weight=v)],
        [F.batch_norm(x, None, None, v, v, training=True), F.dropout(x, training=False) + 1],
        [F.batch_norm(x.bfloat16(), v, v.exp(), v, v)],
    )


def attention(x):
    attend = F.scaled_dot_product_attention
    q = x[..., :4]
    k, v = q[:, :, 1:] * 2, -q[:, :, 1:]
    added = q[:, :1] @ k[:, :1].mT
    allowed = (added > 0) & (q[:, :1, :, :1] > -0.5)  # Some queries see nothing.
    return (
        [attend(q, k, v), attend(q, k, v, is_causal=True, scale=0.3), attend(q, k, v, added)],
        [attend(q, k, v, allowed), attend(q, k[:, :2], v[:, :2], enable_gqa=True)],
        [attend(q, k, v, added[..., :1]), attend(q[0], k[0], v[0, ..., :3], allowed[0])],
    )


def resizing(x):
    grid = x[:, :2].movedim(1, -1)
    return (
        [F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 12), mode="nearest-exact")],
        [
            F.interpolate(x, scale_factor=1.5, mode="bilinear"),
            F.interpolate(x[0], 5, mode="linear"),
        ],
        [F.interpolate(x, (4, 9), mode=m, align_corners=True) for m in ("bilinear", "bicubic")],
        [F.grid_sample(x, grid, align_corners=False)],
    )


CASES = [views, copies, factories, reductions, reading, writing, products, convolutions, pools]
CASES += [normalisations, attention, resizing]


@pytest.mark.parametrize("function", CASES)
def test_fixed_sizes(function):
    check(function, [torch.randn(2, 6, 8, 7)])


@pytest.mark.parametrize("function", CASES)
def test_symbolic_sizes(function, programs):
    first = torch.randn(3, 6, 9, 11)
    for axis in (0, 2, 3):
        torch._dynamo.maybe_mark_dynamic(first, axis)
    check(function, [first], [torch.randn(4, 6, 13, 15)])
    assert any(isinstance(size, str) for size in programs[0].inputs[0].shape)


def test_adaptive_pools_and_folding():
    def pooled(x):
        averages = [F.adaptive_avg_pool2d(x, size) for size in ((4, 3), (3, 4), (9, 2))]
        return averages, F.adaptive_max_pool2d(x, 2), F.fold(x[:, 0], (3, 4), 2)

    check(pooled, [torch.randn(2, 3, 8, 6)])


@pytest.mark.parametrize(
    ("taps", "dilation", "padding", "stride"),
    [(3, 1, 1, 1), ((5, 2), 1, (0, 2), (2, 3)), ((2, 3), (3, 2), (2, 0), (2, 1)), (4, 1, 0, 4)],
)
def test_folding_adds_shifted_copies(taps, dilation, padding, stride, programs):
    window = taps, dilation, padding, stride
    blocks = torch.randn_like(F.unfold(torch.empty(2, 3, 9, 11), *window))
    blocks[0, 1, 1] = math.inf
    check(lambda x: [F.fold(y, (9, 11), *window) for y in (x, x[0])], [blocks])
    assert not any("put" in origin for kernel in programs[0].kernels for origin in kernel.origins)


def test_folding_with_symbolic_sizes_and_a_long_window():
    def folded(x, long):
        size = x.shape[2:]
        return F.fold(F.unfold(x, 3, 1, 1, 2), size, 3, 1, 1, 2), F.fold(long, (1, 50), (1, 40))

    shapes = (2, 4, 9, 11), (5, 4, 12, 7)
    check(folded, *([torch.randn(s), torch.randn(40, 11)] for s in shapes), dynamic=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_rolling(dynamic):
    def rolled(x, shift):
        many = x.roll((1, 2, -9), (0, 0, -1))
        return (
            x.roll(shift, 1),
            x.roll(-shift),
            many,
            x.roll(0, 0),
            x[:0].roll(1, 0),
            x[0, 0].roll(1),
        )

    check(
        rolled,
        [torch.randn(3, 5), 2],
        [torch.randn(4, 7), 7],
        [torch.randn(4, 7), 23],
        dynamic=dynamic,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_group_norm_with_channels_last(dtype):
    def normalised(x, v):
        return F.group_norm(x, 3, v, v), F.group_norm(x, 1), F.group_norm(x, 6, v)

    images = (torch.randn(shape, dtype=dtype) + 2 for shape in ((2, 6, 5, 7), (3, 6, 4, 9)))
    v = torch.randn(6, dtype=dtype)
    check(normalised, *([x.contiguous(memory_format=torch.channels_last), v] for x in images))


def test_an_index_with_an_axis_to_itself():
    def taken(x, a, b):
        return (
            x[a[:, None, None], b, b],
            x[b[:, None], a[:, None], :, b[:, None]],
            x[b, :, b, a[:, None, None]],
        )

    check(taken, [torch.randn(4, 5, 6, 7), torch.tensor([3, -1, 0]), torch.randint(-4, 4, (2, 5))])


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_sampling_a_grid(mode):
    def sampled(x, grid):
        return [F.grid_sample(x, grid, mode, edge, False) for edge in ("zeros", "reflection")]

    check(sampled, [torch.randn(2, 3, 5, 6), torch.randn(2, 4, 7, 2)])


def test_scalars_and_empty_tensors():
    def edges(s, e):
        return (
            [s.sum(0), s.softmax(0), s.cumsum(0), *s.max(0), s.argmax(), *s.sort(), s.t() + 1],
            [e + 1, e.sum(0), e.mean(0), e.t() @ e, torch.cat([e, s.expand(1, 3)]), e.softmax(1)],
        )

    check(edges, [torch.tensor(1.5), torch.empty(0, 3)])


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_paths_of_transformer_layers(norm_first):
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, norm_first=norm_first).eval()

    def encode(x, padding):
        attended = layer.self_attn(x, x, x, key_padding_mask=padding)
        causal = torch.ones(5, 5, dtype=torch.bool).triu(1)
        return attended, layer(x), layer(x, src_key_padding_mask=padding), layer(x, causal)

    check(encode, [torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])])
