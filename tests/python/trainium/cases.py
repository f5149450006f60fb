"""Models and inputs for Trainium, at sizes on both sides of each limit of a tile.

The limits are 32 partitions to a shuffle, 128 to a tile, 512 columns to a product, 2048 to any
other tile, and what a partition holds. The tests run these in plait's simulator, and
tools/run_nki_cases.py runs them through AWS's package.
"""

from dataclasses import dataclass, field

import numpy as np
import onnx

import plait
from support.graphs import build, normal


@dataclass
class Case:
    model: onnx.ModelProto
    calls: list
    options: dict = field(default_factory=dict)
    tolerance: float = 1e-5

    def errors(self, target="nki"):
        """The outputs that differ from the reference evaluator's, and by how much."""
        for feeds in self.calls:
            results = plait.check(
                self.model, feeds, target=target, tolerance=self.tolerance, **self.options
            )
            assert len(results) == len(self.model.graph.output)
            shapes = [value.shape for value in feeds.values()]
            yield from (f"{r.tensor} at {shapes}: {r.error:.2g}" for r in results if not r.matches)


def feeds_for(model, sizes):
    """Normal floats, small integers or coin tosses for each input."""
    feeds = {}
    for seed, info in enumerate(model.graph.input):
        tensor = info.type.tensor_type
        shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = normal(*shape, seed=seed)
        if dtype.kind in "iu":
            values = np.abs(values * 20) % 50
        feeds[info.name] = np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)
    return feeds


def case(inputs, body, sizes=((),), *, options=None, tolerance=1e-5, **more):
    """Each of `sizes` gives the model's named sizes, in order of appearance."""
    model = build(inputs, body, **more)
    dims = [d.dim_param for info in model.graph.input for d in info.type.tensor_type.shape.dim]
    names = list(dict.fromkeys(filter(None, dims)))
    calls = [feeds_for(model, dict(zip(names, given, strict=True))) for given in sizes]
    return Case(model, calls, options or {}, tolerance)


def extremes(body, values, **more):
    return Case(build("float[n] x", body, **more), [{"x": np.array(values, np.float32)}])


ROWS = [(1, 1), (31, 127), (33, 129), (127, 2047), (128, 2048), (129, 2049), (257, 70)]
# The last is longer than a partition, so that rows are read again for each pass.
LONG_ROWS = [*ROWS, (3, 40_000), (2, 60_001)]
PRODUCTS = [(1, 1, 1), (127, 127, 511), (128, 128, 512), (129, 129, 513), (200, 300, 700)]
HEADS = [(1, 1, 1, 1), (2, 127, 129, 32), (1, 128, 128, 128), (1, 129, 513, 129), (1, 3, 300, 64)]
IMAGES = [(1, 3, 4), (2, 22, 23), (1, 5, 129), (1, 2, 515)]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan]

MATRIX = "float[m, n] x"
QKV = "float[h, s, d] q, float[h, t, d] k, float[h, t, d] v"
ATTENTION = """
    kt = Transpose <perm = [0, 2, 1]> (k)
    products = MatMul(q, kt)
    scores = Mul(products, scale)
    p = Softmax(scores)
    y = MatMul(p, v)
"""
LAYER_NORM = "float[m, n] x, float[n] g, float[n] b", "y = LayerNormalization(x, g, b)"
DENSE = "p = MatMul(a, b) \n q = Add(p, c) \n y = Relu(q)"


def convolution(channels, filters, taps, attributes, sizes=IMAGES, groups=1):
    weights = normal(filters, channels // groups, taps, taps) / taps
    body = f"c = Conv <group = {groups}, {attributes}> (x, w, b) \n y = Relu(c)"
    return case(f"float[n, {channels}, h, w_] x", body, sizes, w=weights, b=normal(filters))


def reduction(op, axes, sizes=ROWS, inputs=MATRIX):
    return case(inputs, f"y = {op}(x, axes)", sizes, axes=axes)


CASES = {
    "chain": case(
        "float[m, n] x, float[n] row, float[m, 1] column, float[1] one",
        """a = Mul(x, row) \n b = Sub(column, a) \n c = Sigmoid(b) \n d = Div(c, two)
           e = Max(d, one) \n f = Tanh(x) \n y = Sub(f, e)""",
        ROWS,
        two=2.0,
    ),
    "one axis": case(
        "float[n] x", "e = Erf(x) \n y = Mul(e, x)", [(1,), (127,), (128,), (129,), (270_001,)]
    ),
    "scalars": case("float x, float z", "y = Div(x, z)"),
    "middle axis": case(
        "float[n, c, h, w] x, float[c, 1, 1] s, float[n, 1, h, 1] t",
        "a = Mul(x, s) \n y = Add(a, t)",
        [(2, 129, 5, 7), (1, 3, 130, 513)],
    ),
    "unrelated sizes": case(
        "float[a, b] x, float[c, d] z", "y = Add(x, z)", [(130, 1, 1, 9), (5, 140, 5, 140)]
    ),
    "select": case(
        "float[m, n] x, float[n] z, bool[m, 1] keep",
        "more = Greater(x, z) \n either = Or(more, keep) \n y = Where(either, x, z)",
        ROWS[:4],
        outputs="y, either",
    ),
    "triangle": case(MATRIX, "y = Trilu <upper = 0> (x, above)", ROWS, above=2),
    "logarithm": extremes("y = Log(x)", [*SPECIAL, -1, 1, 1e-44, 1e-30, 0.3, 1e19, 1e20, 3e38]),
    "small root": extremes("y = Sqrt(x)", [*SPECIAL, -1, 1e-40, 4e-38]),
    "large root": extremes("y = Sqrt(x)", [1e36, 3e38]),
    "waves": extremes(
        "s = Sin(x) \n c = Cos(x)", [*SPECIAL, *np.linspace(-900, 900, 301)], outputs="s, c"
    ),
    "rounding": extremes(
        "r = Round(x) \n f = Floor(x) \n c = Ceil(x) \n i = Cast <to = 3> (x)",
        [*SPECIAL, -300, -2.5, -1.5, -0.3, 0.5, 1.5, 2.7, 126.9],
        outputs="r, f, c, i",
    ),
    "casts on the host": extremes(
        "a = Cast <to = 6> (x) \n b = Cast <to = 13> (x)",
        [*SPECIAL, -3e9, -2.5, 2.7, 3e9, 2e19],
        outputs="a, b",
    ),
    "row sum": reduction("ReduceSum", [1], LONG_ROWS),
    "row maximum": reduction("ReduceMax", [1]),
    "column mean": reduction("ReduceMean", [0]),
    "column minimum": reduction("ReduceMin", [0]),
    "total": reduction("ReduceL2", [0, 1]),
    "outer axes": reduction("ReduceSumSquare", [0, 2], [(3, 130, 5)], "float[a, b, c] x"),
    "position of maximum": case(MATRIX, "y = ArgMax <axis = 1> (x)", [(5, 129)]),
    "softmax": case(MATRIX, "y = Softmax(x)", LONG_ROWS),
    "softmax of columns": case(MATRIX, "y = Softmax <axis = 0> (x)", ROWS),
    "log softmax": case(MATRIX, "y = LogSoftmax(x)", ROWS[1:]),
    "layer norm": case(*LAYER_NORM, LONG_ROWS),
    "group norm": case(
        "float[n, 6, h, w] x",
        "y = GroupNormalization <num_groups = 2> (x, g, b)",
        [(2, 9, 5), (1, 30, 31)],
        g=normal(6),
        b=normal(6, seed=1),
    ),
    "transpose": case(MATRIX, "y = Transpose(x)", ROWS),
    "permutation": case(
        "float[a, b, c] x, int32[a, b, c] i",
        "y = Transpose <perm = [2, 0, 1]> (x) \n j = Transpose <perm = [1, 2, 0]> (i)",
        [(3, 129, 130)],
        outputs="y, j",
    ),
    "part of a reshape": case(
        "float[2, 5, 12] x",
        "r = Reshape(x, shape) \n y, z = Split(r, parts)",
        shape=[12, 5, 2],
        parts=[7, 5],
    ),
    "quotient of a choice by a bound": case(MATRIX, "y = Pow(x, power)", [(3, 5)], power=-2.0),
    "size from a quotient": case(
        MATRIX,
        """rows = Shape <end = 1> (x) \n start = Div(rows, by) \n s = Slice(x, start, end)
           y = Softmax(s)""",
        [(5, 3), (300, 2)],
        by=[-2],
        end=[1000],
    ),
    "concatenation": case(
        "float[a, n] x, float[b, n] z",
        "c = Concat <axis = 0> (x, z) \n y = Pad(c, pads)",
        [(127, 129, 3), (1, 5, 0)],
        pads=[1, 2, 0, 3],
    ),
    "reflection": case(
        "float[c, 5, 6] x", 'y = Pad <mode = "reflect"> (x, pads)', [(130,)], pads=[0, 2, 1] * 2
    ),
    "embedding": case(
        "int64[b, s] ids",
        "y = Gather(table, ids)",
        [(1, 1), (1, 127), (2, 64), (3, 43)],
        table=normal(50, 2049),
    ),
    "running sum": case(MATRIX, "y = CumSum(x, axis)", [(3, 129)], axis=1),
    "matmul": case("float[m, k] a, float[k, n] b, float[n] c", DENSE, PRODUCTS),
    "matmul of transposes": case(
        "float[k, m] a, float[n, k] b", "y = Gemm <transA = 1, transB = 1> (a, b)", PRODUCTS
    ),
    "matmul beyond a partition": case(
        "float[m, k] a, float[k, n] b", "y = MatMul(a, b)", [(2, 6700, 1025), (1, 53_300, 2)]
    ),
    "batched matmul": case(
        "float[b, m, k] x, float[b, k, n] z", "y = MatMul(x, z)", [(3, 129, 130, 513)]
    ),
    "matrix by vector": case("float[m, k] a, float[k] v", "y = MatMul(a, v)", ROWS),
    "dense and norm": case(
        "float[m, 130] x, float[m, 513] r",
        "p = MatMul(x, w) \n s = Add(p, r) \n y = LayerNormalization(s, g)",
        [(1,), (129,)],
        w=normal(130, 513),
        g=normal(513),
    ),
    "gated": case(
        "float[m, 129] x",
        "g = MatMul(x, a) \n u = MatMul(x, b) \n s = Sigmoid(g) \n y = Mul(s, u)",
        [(130,)],
        a=normal(129, 600),
        b=normal(129, 600, seed=1),
    ),
    "matmul in f16": case("float16[m, k] a, float16[k, n] b, float16[n] c", DENSE, PRODUCTS[1:]),
    "matmul in bf16": case(
        "bfloat16[m, k] a, bfloat16[k, n] b, bfloat16[n] c", DENSE, PRODUCTS[3:]
    ),
    "matmul rounded to bf16": case(
        "float[m, k] a, float[k, n] b, float[n] c",
        DENSE,
        PRODUCTS[3:],
        options={"precision": "bf16"},
        tolerance=2**-7,
    ),
    "softmax in bf16": case("bfloat16[m, n] x", "y = Softmax(x)", ROWS[4:]),
    "convolution": convolution(5, 7, 3, "pads = [1, 1, 1, 1]"),
    "deep convolution": convolution(129, 130, 3, "pads = [1, 0, 0, 1]", IMAGES[:2]),
    "strided convolution": convolution(3, 4, 5, "strides = [2, 3], pads = [2, 2, 2, 2]"),
    "dilated convolution": convolution(4, 4, 2, "dilations = [2, 3], pads = [1, 1, 1, 1]"),
    "pointwise convolution": convolution(127, 128, 1, "strides = [1, 1]"),
    "grouped convolution": convolution(6, 4, 3, "pads = [1, 1, 1, 1]", groups=2),
    "depthwise convolution": convolution(130, 130, 3, "pads = [1, 1, 1, 1]", IMAGES[:2], 130),
    "pooling": case(
        "float[n, 129, h, w] x",
        """m = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)
           a = AveragePool <kernel_shape = [2, 3], pads = [1, 1, 0, 1]> (x)""",
        IMAGES,
        outputs="m, a",
    ),
    "attention": case(QKV, ATTENTION, HEADS, scale=0.125),
    "attention beyond a partition": case(QKV, ATTENTION, [(1, 2, 25_000, 4)], scale=0.125),
    "attention in f16": case(
        QKV.replace("float", "float16"), ATTENTION, HEADS[1:2], scale=np.float16(0.125)
    ),
    "causal attention": case(
        "float[1, 4, s, 16] q, float[1, 2, s, 16] k, float[1, 2, s, 16] v",
        "y = Attention <is_causal = 1> (q, k, v)",
        [(1,), (127,), (128,), (257,)],
        opset=23,
    ),
    "masked attention": case(
        "float[1, 2, s, 8] q, float[1, 2, t, 8] k, float[1, 2, t, 8] v, bool[s, t] mask",
        "y = Attention(q, k, v, mask)",
        [(129, 2), (5, 130)],
        opset=23,
    ),
}

EDGES = [1, 2, 31, 33, 127, 128, 129, 257, 511, 512, 513]


def random_case(seed):
    """A chain of layers over a [rows, columns] matrix, with branches that join it again."""
    rng = np.random.default_rng(seed)
    shape = first = tuple(int(size) for size in rng.choice(EDGES, 2))
    lines, constants, earlier, name = [], {}, {}, "x"

    def constant(value):
        constants[f"c{len(constants)}"] = value
        return f"c{len(constants) - 1}"

    def node(op, *inputs):
        lines.append(f"t{len(lines)} = {op}({', '.join(inputs)})")
        return f"t{len(lines) - 1}"

    def weights(*sizes, depth=1):
        return constant((rng.standard_normal(sizes) / np.sqrt(depth)).astype(np.float32))

    for layer in rng.integers(10, size=rng.integers(3, 8)):
        rows, columns = shape
        other = earlier.setdefault(shape, name)
        if layer == 0:
            name = node(rng.choice(["Tanh", "Sigmoid", "Relu", "Gelu", "Abs", "Softplus"]), name)
        elif layer == 1:
            operand = weights(*[(columns,), (rows, 1), (1,)][rng.integers(3)])
            name = node(rng.choice(["Add", "Sub", "Mul", "Max"]), *rng.permutation([name, operand]))
        elif layer == 2:
            name = node(rng.choice(["Add", "Mul", "Min"]), name, other)
        elif layer == 3:
            op = rng.choice(["ReduceMean", "ReduceMax", "ReduceMin"])
            name = node("Add", name, node(op, other, constant([int(rng.integers(2))])))
        elif layer == 4:
            name = node("Add", other, node(f"Softmax <axis = {rng.integers(2)}>", name))
        elif layer == 5 and columns > 2:
            name = node("LayerNormalization", node("Add", name, weights(columns)), weights(columns))
        elif layer == 6:
            name, shape = node("Transpose", name), (columns, rows)
        elif layer == 7:
            shape = (rows, int(rng.choice(EDGES)))
            name = node("MatMul", name, weights(columns, shape[1], depth=columns))
        elif layer == 8:
            keys = node("Mul", node("Transpose", node("Tanh", other)), constant(1 / columns))
            name = node("MatMul", node("Softmax", node("MatMul", name, keys)), other)
        else:
            line = node("Unsqueeze", name, constant([0]))
            filters = weights(rows, rows, 3, depth=3 * rows)
            name = node("Squeeze", node("Conv <pads = [1, 1]>", line, filters), constant([0]))
    lines.append(f"y = Identity({name})")
    inputs = f"float[{first[0]}, {first[1]}] x"
    return case(inputs, "\n".join(lines), tolerance=1e-4, **constants)
