"""The builder's operators, against NumPy's of the same names and ONNX Runtime's layers."""

import numpy as np
import onnxruntime
import pytest

import plait
from plait import build as pb
from support import graphs

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def assert_agrees(formulas, **inputs):
    """Each formula takes `pb` or `np` and the inputs; or is a pair, with the expected function."""
    builder = plait.Builder()
    tensors = [builder.input(name, x.dtype, shape) for name, (x, shape) in inputs.items()]
    arrays = [x for x, _ in inputs.values()]
    pairs = [f if isinstance(f, tuple) else (f, lambda *x, f=f: f(np, *x)) for f in formulas]
    graph = builder.finish({f"y{n}": ours(pb, *tensors) for n, (ours, _) in enumerate(pairs)})
    found = plait.compile(graph)(*arrays)
    for n, (y, (_, theirs)) in enumerate(zip(found, pairs, strict=True)):
        expected = np.asarray(theirs(*arrays))
        assert (y.dtype, y.shape) == (expected.dtype, expected.shape), f"formula {n}"
        np.testing.assert_allclose(y, expected, 1e-4, 1e-5, err_msg=f"formula {n}")


X = normal(4, 6), ("m", "n")
K = np.array([3, -1, 0, 2, 2, 1]), ("n",)
WEIGHTS = normal(6, 3)


def test_elementwise():
    assert_agrees(
        [
            lambda p, x, k: (2 - x) * x / 3 + abs(x) ** 0.5 - (-x) ** 2 + 2**x,
            lambda p, x, k: k // 2 + k % 3 - (7 - k) * (~k & 5 | 8 ^ k) + (k << 2 >> 1),
            lambda p, x, k: (x > 0) & (k != 2) | ~(x <= -1) ^ (k == 0),
            lambda p, x, k: p.where(x < 0, 0.5, x) + p.clip(x, -1, None) + p.minimum(x, 0),
            lambda p, x, k: p.where(k > 0, 1, -1),
            lambda p, x, k: p.tanh(p.exp(x)) + p.log1p(p.square(x)) + p.arctan(x) + p.floor(x),
            lambda p, x, k: x * k.astype(np.float32) / x.shape[1],
            lambda p, x, k: WEIGHTS[:, 0] * x + p.full_like(x, 2),
        ],
        x=X,
        k=K,
    )


def test_floor_division_of_floats_agrees_with_the_remainder():
    a = np.float32([1, 6, -1, -0.5, 7.5, -7.5, 1]), ("n",)
    b = np.float32([0.1, 0.2, np.inf, -2, 2, 2, -0.1]), ("n",)
    assert_agrees([lambda p, a, b: a // b, lambda p, a, b: a % b], a=a, b=b)


@pytest.mark.parametrize("shape", [(3,), ("n",)])
def test_a_variance_without_degrees_of_freedom_is_infinite(shape):
    builder = plait.Builder()
    graph = builder.finish(y=pb.var(builder.input("x", "f32", shape), ddof=5))
    assert plait.compile(graph)(normal(3)) == np.inf


def test_rearranging_and_indexing():
    assert_agrees(
        [
            lambda p, x, k: x.T.reshape(-1),
            lambda p, x, k: x.reshape(x.shape[0] * 2, x.shape[1] // 2),
            lambda p, x, k: p.moveaxis(p.expand_dims(x, 1), -1, 0).squeeze(2).swapaxes(0, 1),
            lambda p, x, k: p.concatenate([x, p.flip(x, 1)], 0),
            lambda p, x, k: p.stack(p.split(x, 2, 1), -1),
            lambda p, x, k: p.split(x, np.int64(2))[1],
            lambda p, x, k: p.split(x, [1, 3])[1],
            lambda p, x, k: p.tile(p.broadcast_to(k, (2, k.shape[0])), 2),
            lambda p, x, k: (
                p.pad(x, ((1, 0), (2, 3)), constant_values=7)
                + p.pad(x, ((0, 1), (3, 2)), "reflect")
            ),
            lambda p, x, k: p.triu(x, 1) - p.tril(x),
            lambda p, x, k: x[1:, None, ::-2][..., -1],
            lambda p, x, k: x[-5::-1],
            lambda p, x, k: x[-4::-1, -9:2:-1],
            lambda p, x, k: x[x.shape[0] - 1, : x.shape[1] // 2],
            lambda p, x, k: x[k],
            lambda p, x, k: x[1, [0, 2]],
            lambda p, x, k: x[[]],
            lambda p, x, k: x[x > 0],
            lambda p, x, k: x[:, k > 1],
            lambda p, x, k: p.take(x, k),
            lambda p, x, k: p.take_along_axis(x, p.argsort(x), 1),
            lambda p, x, k: p.stack(p.nonzero(x > 0)),
            (lambda p, x, k: x.builder.arange(1, x.shape[1], 2), lambda x, k: np.arange(1, 6, 2)),
            (lambda p, x, k: x[:, : p.size_from(k[0])], lambda x, k: x[:, :3]),
            (lambda p, x, k: p.top_k(x, 2)[0], lambda x, k: -np.sort(-x)[:, :2]),
            (
                lambda p, x, k: p.scatter_nd(0 * x, k[:, None], x[k], "add"),
                lambda x, k: x * np.float32([1, 1, 2, 2])[:, None],
            ),
        ],
        x=X,
        k=K,
    )


def test_reductions_and_contractions():
    assert_agrees(
        [
            lambda p, x, k: x.sum() + x.max(0) - p.min(x, 1, keepdims=True) + x.prod((0, 1)),
            lambda p, x, k: p.mean(x, -1) + p.var(x, 1, ddof=1) + p.std(x),
            lambda p, x, k: (x > 0).sum(0) + x.argmax(0) + p.argmin(x) + k.cumsum(),
            lambda p, x, k: (x > 1).any(1) | k.all(),
            lambda p, x, k: p.cumprod(x, 1),
            lambda p, x, k: x @ x.mT + (x @ WEIGHTS).sum(1),
            lambda p, x, k: WEIGHTS.T @ x[0],
            lambda p, x, k: p.einsum("ij,kj,jl->ikl", x, x, WEIGHTS),
        ],
        x=X,
        k=K,
    )


def test_layers():
    w, c, row, mask = normal(4, 2, 3, 3), normal(4), normal(8), normal(7, 7) > -1
    constants = {"w": w, "c": c, "row": row, "mask": mask, "square": c * c, "one": c**0}
    constants |= {"zero": 0 * c, "size": [2, 4, 10, 5], "ones": np.ones((7, 8), np.float32)}

    def onnx(body):
        model = graphs.build("float[2, 4, 7, 8] x", body, opset=23, **constants)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return lambda x: session.run(None, {"x": x})[0]

    twos, pads = "strides = [2, 2]", "pads = [1, 1, 1, 1]"
    layers = {
        "y = Softmax<axis = 1>(x)": lambda x: pb.softmax(x, 1),
        "g = Gelu(x) y = LogSoftmax(g)": lambda x: pb.log_softmax(pb.gelu(x)),
        "t = Transpose(ones) y = MatMul(x, t)": lambda x: pb.linear(x, constants["ones"]),
        "y = LayerNormalization(x, row, row)": lambda x: pb.layer_norm(x, row, row),
        "y = RMSNormalization<axis = 2>(x, ones)": lambda x: pb.rms_norm(x, axis=(2, 3)),
        "y = GroupNormalization<num_groups = 2>(x, one, c)": lambda x: pb.group_norm(x, 2, bias=c),
        "y = BatchNormalization(x, one, zero, c, square)": lambda x: pb.batch_norm(x, c, c * c),
        f"y = Conv<{twos}, pads = [1, 2, 1, 0], group = 2>(x, w, c)": (
            lambda x: pb.conv(x, w, c, 2, (1, (2, 0)), groups=2)
        ),
        f"y = ConvTranspose<{twos}, {pads}, output_padding = [1, 1]>(x, w)": (
            lambda x: pb.conv_transpose(x, w, None, 2, 1, 1)
        ),
        f"y = MaxPool<kernel_shape = [3, 3], {twos}, {pads}, ceil_mode = 1>(x)": (
            lambda x: pb.max_pool(x, 3, 2, 1, ceil_mode=True)
        ),
        f"y = AveragePool<kernel_shape = [2, 2], {twos}, {pads}, count_include_pad = 1>(x)": (
            lambda x: pb.average_pool(x, 2, padding=1)
        ),
        """y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
                     (x, , , size)""": lambda x: pb.resize(x, (10, 5)),
        'y = Resize<mode = "linear">(x, , , size)': lambda x: pb.resize(x, (10, 5), "linear"),
        "y = Attention<is_causal = 1>(x, x, x)": lambda x: pb.attention(x, x, x, is_causal=True),
        "y = Attention<scale = 0.25>(x, x, x, mask)": (
            lambda x: pb.attention(x, x, x, mask, scale=0.25)
        ),
    }
    assert_agrees(
        [(lambda _, x, layer=layer: layer(x), onnx(body)) for body, layer in layers.items()],
        x=(normal(2, 4, 7, 8), ("batch", 4, 7, 8)),
    )


def test_one_graph_serves_every_size_and_keeps_names():
    builder = plait.Builder()
    n = builder.size("n")
    x, ends = builder.input("x", "f32", [n]), builder.input("ends", "i64", [n + 1])
    assert (x.shape[0] * 2 - n, ends.shape[0] - n, repr(n // 2)) == (n, 1, "n / 2")
    weights = np.float32([1, 2])
    builder.set_origin("Gather", "lookup")
    picked = builder.constant(weights)[ends[1:]].named("picked")
    builder.require_at_most(n, 3)
    graph = builder.finish(y=x * picked)
    weights[:] = 0
    assert "picked[i0 < n]" in str(graph)
    assert [(t.name, t.shape) for t in graph.outputs] == [("y", ("n",))]

    program = plait.compile(graph)
    assert program(np.float32([5, 6]), np.array([9, 1, 0])).tolist() == [10, 6]
    assert program(np.float32([]), np.array([9])).tolist() == []
    assert program.compilations == 1
    with pytest.raises(plait.InputError, match='Gather "lookup": index 2 is out of range'):
        program(np.float32([5]), np.array([0, 2]))
    with pytest.raises(plait.InputError, match="n must be at most 3"):
        program(np.zeros(4, np.float32), np.zeros(5, int))
    assert plait.compile(graph, dims={"n": 2}).outputs[0].shape == (2,)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: x + x.astype("i32"), "are f32 and i32"),
        (lambda b, x: x.astype("u8") + 300, "300 does not fit u8"),
        (lambda b, x: x + np.ones(2, np.float32), "do not broadcast"),
        (lambda b, x: x + "1", "expected a number or a size, but found a str"),
        (lambda b, x: x + plait.Builder().zeros(3), "different builders"),
        (lambda b, x: x @ np.ones((2, 2), np.float32), "inner sizes must be equal"),
        (lambda b, x: x.sum(2), "axis 2 is out of range"),
        (lambda b, x: x[0, 3], "index 3 is out of range"),
        (lambda b, x: x[0, 0, 0], "too many subscripts"),
        (lambda b, x: x[[0], [1]], "at most one tensor"),
        (lambda b, x: x.astype("complex64"), "no element type"),
        (lambda b, x: x.shape[0] // 0, "divided by 0"),
        (lambda b, x: pb.pad(x, 1, "mirror"), 'the mode is "mirror", and must be one of'),
        (lambda b, x: pb.concatenate([]), "at least one operand"),
        (lambda b, x: pb.conv(x, x), "rank 3 or more"),
        (lambda b, x: b.input("x", "f32"), "a name of its own"),
        (lambda b, x: b.finish(), "no outputs"),
        (lambda b, x: b.finish(y=b.zeros(["free"])), 'the size "free" must be'),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    builder = plait.Builder()
    with pytest.raises(plait.ModelError, match=message):
        mistake(builder, builder.input("x", "f32", ("m", 3)))
