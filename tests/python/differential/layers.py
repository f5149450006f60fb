"""Recipes for the layers of networks, and for the patterns that the optimizer looks for."""

import numpy as np

from differential.case import BOOL, F16, F32, FLOATS, I8, I32, I64, U8, code_of
from differential.draft import at, is_fixed, least, most, need, product, size_from
from differential.recipes import WITH_AXES, factors, recipe, words

IMAGES = [3, 4, 4, 4, 5]


def weights(d, dtype, shape):
    return d.like(dtype, shape, share_constant=0.75)


def positive(d, dtype, shape, scale=1.0):
    return d.fresh(dtype, shape, lambda x: (abs(x) + 0.3) * scale, 0.8)


def fixed(size):
    need(is_fixed(size))
    return size


# Contractions


@recipe(8)
def matmul(d):
    x = d.pick("MatMul", WITH_AXES)
    if d.chance(0.25) and x.rank > 1:
        other = [*d.broadcast_shape(x.shape[:-2]), d.size(), x.shape[-2]]
        d.add("MatMul", weights(d, x.dtype, other), x)
    elif d.chance(0.15) and x.rank > 1:
        need(most(product(*x.shape[:-1], x.shape[-2])) < 5_000_000)
        d.add("MatMul", x, d.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]))
    else:
        other = [*d.broadcast_shape(x.shape[:-2]) * d.flag(), x.shape[-1], d.size(130)]
        d.add("MatMul", x, weights(d, x.dtype, other if d.chance(0.9) else x.shape[-1:]))


@recipe(2)
def reshaped_products(d):
    """The second may read the first from a kernel's scratch, which is laid out in its own way."""
    x = d.pick("MatMul", range(2, 5), types=FLOATS)
    y = d.add("MatMul", x, weights(d, x.dtype, [x.shape[-1], d.size(130)]))
    if d.chance():
        y = d.add("Relu", y)
    split = d.between(0, y.rank - 2)
    rows, depth = factors(d, fixed(product(*y.shape[split:])))
    need(0 < depth < 4096)
    y = d.add("Reshape", y, d.sizes([*y.shape[:split], rows, depth]))
    d.add("MatMul", y, weights(d, x.dtype, [depth, d.size(130)]))


@recipe(2)
def gemm(d):
    x = d.pick("Gemm", [2], types=FLOATS)
    a, b = d.flag(), d.flag()
    rows, depth = x.shape[:: -1 if a else 1]
    columns = d.size(130)
    w = weights(d, x.dtype, [depth, columns][:: -1 if b else 1])
    bias = d.like(x.dtype, d.broadcast_shape([rows, columns])) if d.chance(0.7) else None
    d.add("Gemm", x, w, bias, transA=a, transB=b, **d.maybe(alpha=0.5, beta=-2.0))


@recipe(3)
def einsum(d):
    x = d.pick("Einsum", range(1, 5), types=[*FLOATS, I32, I64])
    letters = list("abcd"[: x.rank])
    if x.rank > 1 and x.shape[0] == x.shape[-1] and d.chance():
        letters[-1] = "a"
    sizes = dict(zip(letters, x.shape, strict=True)) | {"p": d.size(33), "q": d.size(8)}
    terms, operands = ["".join(letters)], [x]
    for _ in range(d.between(0, 2)):
        term = d.random.sample(list(sizes), d.between(1, 3))
        terms.append("".join(term))
        operands.append(weights(d, x.dtype, [sizes[letter] for letter in term]))
    used = sorted(set("".join(terms)))
    need(most(product(*(sizes[letter] for letter in used))) < 500_000)
    result = "".join(d.random.sample(used, d.between(0, min(len(used), 4))))
    d.add("Einsum", *operands, equation=f"{','.join(terms)}->{result}")


@recipe(1)
def other_products(d):
    if d.chance():
        x = d.pick("Det", range(2, 4))
        d.add(
            "Det",
            d.add(
                "MatMul", *(weights(d, x.dtype, s) for s in ([3, x.shape[-1]], [x.shape[-1], 3]))
            ),
        )
        return
    x = d.pick("GroupedMatMul", [2])
    groups, columns, flipped = d.between(1, 4), d.size(33), d.flag()
    w = weights(d, x.dtype, [groups, *[x.shape[1], columns][:: -1 if flipped else 1]])
    chosen = d.indices([x.shape[0], d.between(1, 2)], groups, I64, False)
    bias = weights(d, x.dtype, [groups, columns]) if d.chance() else None
    d.add("GroupedMatMul", x, w, chosen, bias, transB=flipped)


# Windows


def window(d, x, dilates=True):
    """Sizes for a window that fits, and attributes to go with them."""
    sizes, dilations, pads = [], [], []
    for size in x.shape[2:]:
        sizes.append(d.between(1, min(least(size) + 1, d.one([3, 3, 5]))))
        pads.append([d.between(0, sizes[-1] - 1), d.between(0, sizes[-1] - 1)])
        reach = least(size) + sum(pads[-1])
        need(reach >= sizes[-1])
        dilations.append(2 if dilates and 2 * sizes[-1] - 1 <= least(size) and d.chance(0.2) else 1)
    options = d.maybe(strides=[d.between(1, 3) for _ in sizes])
    if 2 in dilations:
        options["dilations"] = dilations
    elif d.chance(0.15):
        # The padding would be negative if a stride were longer than its window.
        options = {"strides": [min(size, 2) for size in sizes]}
        return sizes, options | {"auto_pad": d.one(["SAME_UPPER", "SAME_LOWER"])}
    return sizes, options | {"pads": [pair[side] for side in (0, 1) for pair in pads]}


def grouping(d, x):
    channels = fixed(x.shape[1])
    need(channels > 0)
    groups = d.one(
        [1, 1, channels, d.one([n for n in range(1, channels + 1) if channels % n == 0])]
    )
    return groups, channels // groups, d.one([1, 2, 3] if groups > 2 else [1, 3, 4, 8, 17, 32])


@recipe(6)
def convolution(d):
    x = d.pick("Conv", IMAGES)
    groups, depth, each = grouping(d, x)
    sizes, options = window(d, x)
    w = weights(d, x.dtype, [groups * each, depth, *sizes])
    bias = weights(d, x.dtype, [groups * each]) if d.chance() else None
    d.add("Conv", x, w, bias, group=groups, **options)


@recipe(1)
def residual_block(d):
    """Wide enough for Winograd's algorithm, and for layers to be fused depth first."""
    need(d.room > 1000)
    channels = d.one([16, 32, 35, 64])
    shape = [d.between(1, 2), channels, d.size(17), d.size(13)]
    y = x = d.fresh(F32, shape, None, 0)
    for _ in range(d.between(1, 2)):
        some = d.one([count for count in (2, 4, 5, 8) if channels % count == 0])
        size, groups = d.one([(3, 1), (3, 1), (3, channels), (3, some), (1, 1)])
        w = d.fresh(F32, [channels, channels // groups, size, size], lambda w: w / 8, 1)
        y = d.add("Conv", y, w, group=groups, pads=[size // 2] * 4)
        y = d.add("Relu", y) if d.chance() else y
    d.add("Add", x, y)


@recipe(2)
def transposed_convolution(d):
    x = d.pick("ConvTranspose", IMAGES, lambda x: least(product(*x.shape[2:])) > 0)
    groups, depth, each = grouping(d, x)
    sizes = [d.between(1, 4) for _ in x.shape[2:]]
    strides = [d.between(1, 3) for _ in sizes]
    options = d.maybe(
        pads=[d.between(0, (size - 1) // 2) for size in sizes * 2],
        output_padding=[d.between(0, stride - 1) for stride in strides],
        dilations=[d.between(1, 2) for _ in sizes],
    )
    w = weights(d, x.dtype, [groups * depth, min(each, 8), *sizes])
    bias = weights(d, x.dtype, [groups * min(each, 8)]) if d.chance() else None
    d.add("ConvTranspose", x, w, bias, group=groups, strides=strides, **options)


@recipe(4)
def pool(d):
    name = d.one(
        words("MaxPool MaxPool AveragePool AveragePool LpPool GlobalAveragePool GlobalMaxPool")
    )
    x = d.pick(name, IMAGES, lambda x: least(product(*x.shape[1:])) > 0)
    if name.startswith("Global"):
        d.add(name, x)
        return
    sizes, options = window(d, x)
    if "pads" in options and d.opset >= 22:  # Until then, a last window could start in the padding.
        options |= d.maybe(ceil_mode=1)
    if name == "AveragePool":
        options |= d.maybe(count_include_pad=1)
    elif name == "LpPool":
        options |= d.maybe(p=d.one([1, 3]))
    elif d.chance(0.3) and x.all(np.isfinite):
        options |= {"outputs": 2}
    d.add(name, x, kernel_shape=sizes, **options)


@recipe(2)
def resize(d):
    need(d.opset >= 13)
    x = d.pick("Resize", [4], lambda x: least(product(*x.shape)) > 0 and x.all(np.isfinite), FLOATS)
    mode = d.one(["nearest", "linear", "linear", "cubic"])
    options = {
        "coordinate_transformation_mode": d.one(
            words("half_pixel asymmetric align_corners pytorch_half_pixel")
        )
    }
    if mode == "nearest":
        options |= d.maybe(nearest_mode=d.one(["floor", "ceil", "round_prefer_ceil"]))
    # Ratios that a float holds exactly: the others leave ties between neighbours to rounding.
    if mode == "nearest" or d.chance():
        need(options["coordinate_transformation_mode"] != "align_corners")
        options["scales"] = [1.0, 1.0, *(d.one([0.5, 1.0, 2.0, 4.0]) for _ in range(2))]
    else:
        options["sizes"] = d.sizes([*x.shape[:2], d.between(2, 12), d.between(2, 12)])
    d.add("Resize", x, mode=mode, **options)


@recipe(1)
def sample(d):
    name = d.one(["GridSample", "GridSample", "RoiAlign"])
    x = d.pick(name, [4], lambda x: least(product(*x.shape)) > 0 and x.all(np.isfinite), [F32])
    if name == "RoiAlign":
        need(d.opset >= 16)
        count = d.between(1, 4)
        boxes = d.fresh(F32, [count, 4], lambda b: np.sort(np.round(abs(b) * 8) / 4))
        images = d.indices([count], x.shape[0], I64, False)
        d.add(name, x, boxes, images, output_height=2, output_width=d.one([1, 4]), sampling_ratio=2)
        return
    grid = d.fresh(F32, [x.shape[0], d.size(8), d.size(8), 2], lambda g: np.tanh(g) * 1.3)
    modes = ["linear", "nearest", "cubic"] if d.opset >= 20 else ["bilinear", "nearest", "bicubic"]
    options = d.maybe(padding_mode=d.one(["border", "reflection"]), align_corners=1)
    d.add(name, x, grid, mode=d.one(modes), **options)


# Normalisations


@recipe(5)
def normalise(d):
    kind = d.one(words("Layer Layer RMS Batch Batch Instance Group LRN"))
    name = kind if kind == "LRN" else f"{kind}Normalization"
    over_channels = kind not in ("Layer", "RMS")
    x = d.pick(name, IMAGES if over_channels else WITH_AXES, lambda x: least(product(*x.shape)) > 0)
    if not over_channels:
        axis = d.one([-1, d.axis(x)])
        parameters = [
            weights(d, x.dtype, x.shape[axis:]) for _ in range(1 + d.flag() * (kind == "Layer"))
        ]
        d.add(name, x, *parameters, axis=axis, outputs=d.one([1, 1, 3]) if kind == "Layer" else 1)
        return
    if kind == "LRN":
        need(x.rank == 4)
        d.add(name, x, size=d.one([1, 3, 5]), alpha=0.1)
        return
    parameters = [weights(d, x.dtype, x.shape[1:2]) for _ in range(2)]
    if kind == "Batch":
        parameters += [weights(d, x.dtype, x.shape[1:2]), positive(d, x.dtype, x.shape[1:2])]
        d.add(name, x, *parameters, **{"training_mode": 1, "outputs": 3} if d.chance(0.3) else {})
    else:
        d.add(name, x, *parameters, **{"num_groups": grouping(d, x)[0]} if kind == "Group" else {})


@recipe(1)
def spelled_out_normalisation(d):
    x = d.pick("Sqrt", WITH_AXES, lambda x: least(product(*x.shape)) > 0)
    axes = [d.one([-1, d.axis(x)])]
    if d.chance():
        centred = d.add("Sub", x, d.add("ReduceMean", x, axes=axes))
        variance = d.add("ReduceMean", d.add("Mul", centred, centred), axes=axes)
        d.add("Div", centred, d.add("Sqrt", d.add("Add", variance, d.constant(1e-3, x.dtype))))
    else:
        shifted = d.add("Sub", x, d.add("ReduceMax", x, axes=axes))
        powers = d.add("Exp", shifted)
        total = d.add("ReduceSum", powers, axes=axes)
        d.add("Div", powers, total) if d.chance() else d.add("Sub", shifted, d.add("Log", total))


# Attention and other sequences


@recipe(2)
def spelled_out_attention(d):
    q = d.pick("Softmax", range(2, 5))
    need(d.opset >= 13)
    keys = d.one([q.shape[-2], d.size(70)])
    k = d.like(q.dtype, [*q.shape[:-2], keys, q.shape[-1]], 0.1)
    v = d.like(q.dtype, [*q.shape[:-2], keys, d.one([q.shape[-1], d.size(33)])], 0.1)
    flipped = d.add("Transpose", k, perm=[*range(q.rank - 2), q.rank - 1, q.rank - 2], shown=False)
    scores = d.add("MatMul", q, flipped, shown=False)
    if d.chance():
        scores = d.add(d.one(["Mul", "Div"]), scores, d.constant(0.7, q.dtype), shown=False)
    if d.chance():
        mask = d.like(BOOL, d.broadcast_shape(scores.shape))
        scores = d.add(
            "Where", mask, scores, d.constant(d.one([-np.inf, -1e4]), q.dtype), shown=False
        )
    shares = d.add("Softmax", scores, axis=-1, shown=False)
    if d.chance(0.3):
        is_masked = d.add("IsNaN", shares, shown=False)
        shares = d.add("Where", is_masked, d.constant(0, q.dtype), shares, shown=False)
    d.add("MatMul", shares, v)


@recipe(2)
def attention(d):
    name = d.one(["Attention", "Attention", "RotaryEmbedding"])
    q = d.pick(name, [4], lambda x: least(product(*x.shape)) > 0 and is_fixed(*x.shape[1::2]))
    need(is_fixed(*q.shape[1::2]))
    batch, heads, length, depth = q.shape
    if name == "RotaryEmbedding":
        need(depth % 2 == 0)
        tables = [d.like(q.dtype, [9, depth // 2]) for _ in range(2)]
        d.add(name, q, *tables, d.indices([batch, length], 9, I64, False), interleaved=d.flag())
        return
    shared = d.one([n for n in range(1, heads + 1) if heads % n == 0])
    keys, past, width = d.one([length, d.size(40)]), d.size(16), d.one([depth, d.number(17)])
    need(least(keys) > 0 and width > 0)
    k, v = (d.like(q.dtype, [batch, shared, keys, size], 0.1) for size in (depth, width))
    options = d.maybe(is_causal=1, scale=0.3, softcap=2.0)
    if d.chance(0.4):
        options["past_key"] = d.like(q.dtype, [batch, shared, past, depth], 0)
        options["past_value"] = d.like(q.dtype, [batch, shared, past, width], 0)
        options["outputs"] = 3
        keys = size_from(lambda call, new=keys: at(new, call) + at(past, call))
    if d.chance():
        options["attn_mask"] = d.like(d.one([BOOL, q.dtype]), [length, keys])
    d.add(name, q, k, v, **options)


def grouped_attention_of(d, q, k, v, depth):
    """A prompt or a later step, whose cache may have room to spare."""
    batch, length = q.shape[:2]
    heads, shared = q.shape[2] // depth, k.shape[2] // depth
    # After the first prompt, ONNX Runtime takes several tokens only for one sample.
    past = d.one([0, d.size(40)]) if batch == 1 or length == 1 else 0
    total = size_from(lambda call: at(past, call) + at(length, call))
    room = d.one([past, size_from(lambda call: at(total, call) + 3)])
    caches = [
        d.fresh(q.dtype, [batch, shared, room, depth], None, 0) if room else None for _ in "kv"
    ]
    lasts = d.given([batch], lambda sizes, call: np.full(sizes, at(total, call) - 1, I32), 0)
    longest = d.input(lambda call: np.array(at(total, call), I32))
    options = d.maybe(scale=0.3) | d.one([{}, {}, {"softcap": 2.0}, {"local_window_size": 3}])
    tables = []
    if depth % 16 == 0 and d.chance():
        angles = d.numbers.uniform(0, 7, [most(total), depth // 2])
        tables = [d.constant(turn(angles), q.dtype) for turn in (np.cos, np.sin)]
        options |= {"do_rotary": 1, "rotary_interleaved": d.flag()}
    operands = [q, k, v, *caches, lasts, longest, *tables]
    options |= {"num_heads": heads, "kv_num_heads": shared}
    return d.add_microsoft("GroupQueryAttention", *operands, outputs=3, **options)[0]


@recipe(1)
def grouped_attention(d):
    dtype, depth, shared = d.one([F32, F32, F32, F16]), d.one([8, 16]), d.between(1, 2)
    tokens = [d.one([1, 1, d.size(3)]), d.one([1, d.size(17)])]
    need(least(product(*tokens)) > 0)
    counts = [shared * d.between(1, 3), shared, shared]
    grouped_attention_of(d, *(d.like(dtype, [*tokens, n * depth], 0) for n in counts), depth)


@recipe(1)
def recurrent(d):
    name, gates = d.one([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    x = d.pick(name, [3], lambda x: least(product(*x.shape)) > 0 and x.all(lambda a: abs(a) < 1e3))
    need(x.rank == 3 and most(x.shape[0]) <= 8)
    ways, hidden = d.between(1, 2), d.one([1, 3, 8, 17])
    w, r, b = (
        d.fresh(x.dtype, shape, lambda w: w / 4, 0.8)
        for shape in (
            [ways, gates * hidden, x.shape[2]],
            [ways, gates * hidden, hidden],
            [ways, 2 * gates * hidden],
        )
    )
    direction = "bidirectional" if ways == 2 else d.one(["forward", "reverse"])
    options = d.maybe(B=b, initial_h=d.fresh(x.dtype, [ways, x.shape[1], hidden], np.tanh))
    options |= d.maybe(linear_before_reset=1) if name == "GRU" else {}
    d.add(name, x, w, r, hidden_size=hidden, direction=direction, outputs=2, **options)


@recipe(1)
def spectrum(d):
    name = d.one(["DFT", "STFT"])
    x = d.pick(name, [2], lambda x: least(product(*x.shape)) > 0 and x.all(np.isfinite))
    need(most(x.shape[1]) <= 130)
    x = d.add("Unsqueeze", x, axes=[2])
    if name == "DFT":
        d.add(name, x, axis=1, **d.one([{}, {"onesided": 1}]))
    else:
        length = d.between(1, min(least(x.shape[1]), 16))
        taper = d.fresh(x.dtype, [length], abs) if d.chance() else None
        d.add(name, x, d.between(1, 4), taper, length, onesided=d.flag())


@recipe(1)
def loss(d):
    name = d.one(["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"])
    x = d.pick(name, range(2, 5), lambda x: least(product(*x.shape)) > 0 and x.all(np.isfinite))
    labels = d.indices([x.shape[0], *x.shape[2:]], x.shape[1], I64, False)
    shares = positive(d, x.dtype, x.shape[1:2]) if d.chance() else None
    d.add(name, x, labels, shares, reduction=d.one(["none", "sum", "mean"]))


# Quantization


def codes(d, dtype, shape):
    limits = np.iinfo(dtype)

    def make(sizes, _):
        return np.asarray(d.numbers.integers(limits.min, limits.max + 1, sizes), dtype)

    return d.given(shape, make, 0.8)


def encoding(d, dtype, shape=(), real=F32):
    """A scale and a zero point."""
    zero = codes(d, dtype, shape) if d.chance() else d.fresh(dtype, shape, np.zeros_like, 1)
    return positive(d, real, shape, 0.03), zero


@recipe(3)
def quantize(d):
    x = d.pick("QuantizeLinear", types=FLOATS)
    options = d.maybe(axis=d.axis(x)) if x.rank > 0 else {}
    shape = [x.shape[axis] for axis in options.values()]
    parameters = encoding(d, d.one([I8, U8]), shape, x.dtype)
    if d.chance(0.2):
        need(x.all(np.isfinite) and least(product(*x.shape)) > 0)
        need(all(array.any() for array in x.arrays))  # Or else its scale is 0 / 0.
        q, *parameters = d.add("DynamicQuantizeLinear", x, outputs=3)
        options = {}
    else:
        q = d.add("QuantizeLinear", x, *parameters, **options)
    if d.chance(0.9):
        quantized_layer(d, d.add("DequantizeLinear", q, *parameters, **options))


def quantized_layer(d, x):
    dtype = d.one([I8, U8])
    if x.rank in (3, 4) and is_fixed(x.shape[1]) and d.chance():
        sizes, options = window(d, x)
        name, shape, axis = "Conv", [d.one([1, 4, 17]), x.shape[1], *sizes], 0
    elif x.rank > 0 and d.chance(0.7):
        name, shape, axis, options = "MatMul", [x.shape[-1], d.number(70)], 1, {}
    else:
        return
    per_axis = d.maybe(axis=axis)
    parameters = encoding(d, dtype, [shape[axis]] if per_axis else [], x.dtype)
    w = d.add("DequantizeLinear", codes(d, dtype, shape), *parameters, **per_axis, shown=False)
    d.add(name, x, w, **options)


def quantized_product_of(d, x):
    depth, columns = fixed(x.shape[-1]), d.one([1, 3, 16, 19, 48, 67])
    bits, block = d.one([4, 4, 4, 8, 2]), d.one([16, 32, 32, 64, 128])
    blocks = -(-depth // block)
    packed = codes(d, U8, [columns, blocks, block * bits // 8])
    # With a power of two for each scale, whole numbers give exact sums.
    scaling = d.one([lambda s: s / 30, lambda s: s / 30, lambda s: 2 ** np.round(s.clip(-1, 2))])
    scales = d.fresh(x.dtype, [columns, blocks], scaling, 0.9)
    zeros = codes(d, U8, [columns, -(-blocks * bits // 8)]) if d.chance() else None
    bias = weights(d, x.dtype, [columns]) if d.chance(0.3) else None
    options = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return d.add_microsoft("MatMulNBits", x, packed, scales, zeros, None, bias, **options)


@recipe(2)
def quantized_product(d):
    x = d.pick("MatMul", range(2, 4), lambda x: least(product(*x.shape)) > 0, [F32, F16])
    quantized_product_of(d, x)


@recipe(2)
def integer_layer(d):
    name = d.one(words("MatMulInteger ConvInteger QLinearMatMul QLinearConv"))
    x = d.pick(name, [3, 4] if "Conv" in name else range(2, 5), types=[I8, U8])
    dtype, options = d.one([I8, U8]), {}
    shape = [x.shape[-1], d.size(70)]
    if "Conv" in name:
        groups, depth, each = grouping(d, x)
        sizes, options = window(d, x)
        shape, options["group"] = [groups * each, depth, *sizes], groups
    w, a, b = codes(d, dtype, shape), encoding(d, x.dtype), encoding(d, dtype)
    if name.endswith("Integer"):
        y = d.add(name, x, w, a[1], b[1], **options)
        d.add("Cast", y, to=code_of(F32))
    else:
        d.add(name, x, *a, w, *b, positive(d, F32, [], 0.2), codes(d, x.dtype, []), **options)
