"""Small valid ONNX graphs of the kinds that compilers and runtimes have got wrong.

CASES maps a name to a function returning (model, feeds, expected): one feeds dict and one list of
expected outputs per run. Run all feeds of a case, in order, on one program. Expected values come
from numpy and the operator spec. Shapes, dtypes, integers, booleans and the places of NaN and
infinity must match exactly; other floats within RTOL and ATOL.
"""

import numpy as np
import onnx

RTOL, ATOL = 1e-5, 1e-6
I64_MIN, I64_MAX = -(2**63), 2**63 - 1
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def build(signature, body, opset=18, **initializers):
    """Make a model from ONNX text syntax; keyword arguments become initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} main {signature} {{ {body} }}")
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def normal(seed, *shape):
    return f32(np.random.default_rng(seed).standard_normal(shape))


def softmax(x, axis):
    e = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def pool(x, reduce, kernel, stride, count):
    """Reduce count x count square windows of the last two axes; windows stop at the edge."""
    spans = [slice(i * stride, i * stride + kernel) for i in range(count)]
    cells = [[reduce(x[..., r, c], axis=(-2, -1)) for c in spans] for r in spans]
    return np.moveaxis(f32(cells), (0, 1), (-2, -1))


# Indexing


@case
def negative_indices():
    """Negative run-time indices are not wrapped by the gather family."""
    model = build(
        "(float[4,6] x, int64[3] i, int64[4,2] e, int64[2,2] n)"
        " => (float[4,3] a, float[4,2] b, float[2] c)",
        "a = Gather<axis=1>(x, i)  b = GatherElements<axis=1>(x, e)  c = GatherND(x, n)",
    )
    x, i, n = normal(1, 4, 6), i64([-6, 2, -1]), i64([[-4, -1], [3, -6]])
    e = i64([[-1, 0], [-6, 5], [-2, -3], [1, -4]])
    expected = [x[:, i], np.take_along_axis(x, e, 1), x[n[:, 0], n[:, 1]]]
    return model, [{"x": x, "i": i, "e": e, "n": n}], [expected]


@case
def slice_backwards_to_int64_max():
    """A backward Slice ending at INT64_MAX is empty, where exporters mean the rest of the axis."""
    model = build(
        "(float[6] x, int64[1] end) => (float[?] y)",
        "y = Slice(x, start, end, axis, step)",
        start=i64([4]),
        axis=i64([0]),
        step=i64([-1]),
    )
    x = normal(3, 6)
    return model, [{"x": x, "end": i64([I64_MAX])}], [[x[4::-1]]]


@case
def scatter_duplicate_indices():
    """A reducing scatter overwrites or races when indices repeat."""
    model = build(
        "(float[5] x, int64[300] i, float[300] u) => (float[5] total, float[5] top, float[5] nd)",
        """total = ScatterElements<reduction="add">(x, i, u)
           top = ScatterElements<reduction="max">(x, i, u)
           column = Unsqueeze(i, one)  nd = ScatterND<reduction="add">(x, column, u)""",
        one=i64([1]),
    )
    x, u, i = normal(4, 5), normal(5, 300), i64(np.arange(300) % 7 // 2)
    total, top = x.astype(np.float64), x.copy()
    np.add.at(total, i, u)
    np.maximum.at(top, i, u)
    return model, [{"x": x, "i": i, "u": u}], [[f32(total), top, f32(total)]]


@case
def ties_pick_first_index():
    """TopK, ArgMax or Hardmax choose the wrong one among equal values."""
    model = build(
        "(float[2,37] x) => (float[2,5] v, int64[2,5] i, int64[2] first, int64[2] last,"
        " float[2,37] hot)",
        """v, i = TopK(x, k)
           first = ArgMax<axis=1, keepdims=0>(x)
           last = ArgMax<axis=1, keepdims=0, select_last_index=1>(x)
           hot = Hardmax(x)""",
        k=i64([5]),
    )
    x = f32([np.arange(37) % 11, np.full(37, -3)])
    order = i64(np.argsort(-x, axis=1, kind="stable")[:, :5])
    first, last = i64([10, 0]), i64([32, 36])
    expected = [np.take_along_axis(x, order, 1), order, first, last, f32(np.eye(37)[first])]
    return model, [{"x": x}], [expected]


# Integers and rounding


@case
def integer_div_mod_signs():
    """Integer Div must truncate while Mod follows the divisor's sign, constant divisors too."""
    model = build(
        "(int64[6] a, int64[6] b) => (int64[6] q, int64[6] r, int64[6] q4, int64[6] r4)",
        "q = Div(a, b)  r = Mod(a, b)  q4 = Div(a, four)  r4 = Mod(a, four)",
        four=i64(4),
    )
    a, b = i64([13, -13, 13, -13, -1, -20]), i64([5, 5, -5, -5, 9, 10])
    expected = [i64(np.trunc(a / b)), a % b, i64(np.trunc(a / 4)), a % 4]
    return model, [{"a": a, "b": b}], [expected]


@case
def round_half_to_even():
    """Round and QuantizeLinear send halves away from zero, or add the zero point first."""
    model = build(
        "(float[21] x) => (float[21] r, int8[21] q)",
        "r = Round(x)  q = QuantizeLinear(x, scale, zero)",
        scale=f32(1),
        zero=np.array(3, np.int8),
    )
    x = f32([*(np.arange(-8, 9) + 0.5), 0.49999997, 8388609, 124.5, -300])
    q = np.clip(np.rint(x) + 3, -128, 127).astype(np.int8)
    return model, [{"x": x}], [[np.rint(x), q]]


@case
def int8_matmul_no_saturation():
    """Pairs of uint8 x int8 products saturate at 16 bits on CPUs without VNNI."""
    w = np.tile(np.array([127, -128, 90, -1], np.int8), (64, 4))
    model = build("(uint8[3,64] x) => (int32[3,16] y)", "y = MatMulInteger(x, w)", w=w)
    x = np.random.default_rng(8).integers(200, 256, (3, 64), np.uint8)
    return model, [{"x": x}], [[x.astype(np.int32) @ w.astype(np.int32)]]


# Floating-point edges


@case
def nan_through_min_max():
    """Max, Min, Relu or Clip swallow a NaN (a convention: the spec text is silent)."""
    model = build(
        "(float[19] x) => (float[19] high, float[19] low, float[19] relu, float[19] clip)",
        "high = Max(x, one)  low = Min(one, x)  relu = Relu(x)  clip = Clip(x, zero, one)",
        zero=f32(0),
        one=f32(1),
    )
    x = 2 * normal(9, 19)
    x[[0, 5, 18]] = np.nan
    expected = [np.maximum(x, 1), np.minimum(x, 1), np.maximum(x, 0), np.clip(x, 0, 1)]
    return model, [{"x": x}], [expected]


@case
def exp_overflow_in_activations():
    """An inner exp overflows although the operator's result is finite."""
    model = build(
        "(float[2,4] x) => (float[2,4] soft, float[2,4] gate, float[2,4] logp, float[2] lse)",
        """soft = Softplus(x)  gate = Sigmoid(x)  logp = LogSoftmax(x)
           lse = ReduceLogSumExp<keepdims=0>(x, axes)""",
        axes=i64([1]),
    )
    x = f32([[95, 300, 299, -20], [-400, -401, -150, -151]])
    wide = x.astype(np.float64)
    lse = np.logaddexp.reduce(wide, axis=1)
    expected = [np.logaddexp(0, wide), 1 / (1 + np.exp(-wide)), wide - lse[:, None], lse]
    return model, [{"x": x}], [[f32(e) for e in expected]]


@case
def layernorm_large_mean():
    """Variance taken as E[x^2] - E[x]^2 cancels when the mean dwarfs the spread."""
    model = build(
        "(float[3,64] x) => (float[3,64] y)",
        "y = LayerNormalization(x, gain)",
        gain=f32(np.ones(64)),
    )
    x = f32(np.random.default_rng(10).integers(-4, 5, (3, 64)) / 4 + [[1000], [-900], [0]])
    centred = x - x.mean(1, keepdims=True, dtype=np.float64)
    return model, [{"x": x}], [[f32(centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5))]]


@case
def attention_masked_rows():
    """Fused attention mishandles rows whose keys are all, or at first all, masked."""
    model = build(
        "(float[4,8] q, float[8,80] k, float[80,8] v, float[4,80] mask) => (float[4,8] y)",
        """scores = MatMul(q, k)  masked = Add(scores, mask)  p = Softmax(masked)
           bad = IsNaN(p)  weights = Where(bad, zero, p)  y = MatMul(weights, v)""",
        zero=f32(0),
    )
    q, k, v, mask = normal(11, 4, 8), normal(12, 8, 80), normal(13, 80, 8), f32(np.zeros((4, 80)))
    mask[0] = -np.inf  # 0/0, then replaced by zeros
    mask[1] = np.finfo(np.float32).min  # absorbs the scores, so weights are uniform
    mask[2, :70] = -np.inf  # a streaming softmax starts on blocks with no finite score
    y = [np.zeros(8), v.mean(0), softmax(q[2] @ k[:, 70:], 0) @ v[70:], softmax(q[3] @ k, 0) @ v]
    return model, [{"q": q, "k": k, "v": v, "mask": mask}], [[f32(y)]]


# Empty and dynamic shapes


@case
def matmul_empty_inner_dim():
    """MatMul over an inner dimension of zero leaves its output unwritten."""
    model = build("(float[3,K] a, float[K,5] b) => (float[3,5] y)", "y = MatMul(a, b)")
    feeds = [{"a": normal(14, 3, k), "b": normal(15, k, 5)} for k in (2, 0)]
    return model, feeds, [[f["a"] @ f["b"]] for f in feeds]


@case
def dynamic_dim_is_one():
    """A dynamic dimension that turns out to be 1 is not broadcast, or beats a 0."""
    model = build(
        "(float[A,B] a, float[C,D] b) => (float[?,?] sum, float[?,?] spread)",
        "sum = Add(a, b)  shape = Shape(b)  spread = Expand(a, shape)",
    )
    shapes = [
        ((3, 9), (3, 9)),
        ((1, 9), (3, 9)),
        ((3, 1), (1, 9)),
        ((3, 9), (1, 1)),
        ((1, 9), (0, 9)),
    ]
    pairs = [(normal(19, *s), normal(20, *t)) for s, t in shapes]
    expected = [[a + b, a + np.zeros_like(b)] for a, b in pairs]
    return model, [{"a": a, "b": b} for a, b in pairs], expected


@case
def reshape_runtime_sentinels():
    """The -1 and 0 of a Reshape target known only at run time are taken literally."""
    model = build("(float[4,3,5] x, int64[2] shape) => (float[?,?] y)", "y = Reshape(x, shape)")
    x = normal(21, 4, 3, 5)
    targets = {(6, -1): (6, 10), (0, -1): (4, 15), (-1, 0): (20, 3)}
    feeds = [{"x": x, "shape": i64(target)} for target in targets]
    return model, feeds, [[x.reshape(shape)] for shape in targets.values()]


# Windows and resampling


@case
def average_pool_ceil_overhang():
    """With ceil_mode, cells beyond the padding are counted in the divisor."""
    model = build(
        "(float[1,2,8,8] x) => (float[1,2,4,4] y)",
        """y = AveragePool<kernel_shape=[4,4], strides=[2,2], pads=[1,1,0,0], ceil_mode=1,
                           count_include_pad=1>(x)""",
        opset=19,
    )
    x = normal(23, 1, 2, 8, 8) + 5
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (1, 0)])
    return model, [{"x": x}], [[pool(padded, np.mean, 4, 2, 4)]]


@case
def resize_coordinate_modes():
    """Resize breaks nearest ties the wrong way or confuses its coordinate modes."""
    model = build(
        "(float[1,1,1,8] x) => (float[1,1,1,4] down, float[1,1,1,4] up, float[1,1,1,13] corners,"
        " float[1,1,1,13] centres)",
        """down = Resize<nearest_mode="round_prefer_floor">(x, "", half)
           up = Resize<nearest_mode="round_prefer_ceil">(x, "", half)
           corners = Resize<mode="linear", coordinate_transformation_mode="align_corners">(
               x, "", "", size)
           centres = Resize<mode="linear">(x, "", "", size)""",
        half=f32([1, 1, 1, 0.5]),
        size=i64([1, 1, 1, 13]),
    )
    x, j = normal(25, 1, 1, 1, 8), np.arange(13)
    sources = [j * 7 / 12, (j + 0.5) * 8 / 13 - 0.5]
    linear = [f32([[[np.interp(s, np.arange(8), x.ravel())]]]) for s in sources]
    return model, [{"x": x}], [[x[..., 0::2], x[..., 1::2], *linear]]


# Rewrites that change the result


@case
def cast_chain_is_lossy():
    """Merging consecutive Casts drops a truncation, a wrap or a collapse to 0 and 1."""
    model = build(
        "(float[5] x) => (float[5] whole, float[5] flag, int32[5] wrapped)",
        """a = Cast<to=6>(x)  whole = Cast<to=1>(a)
           b = Cast<to=7>(x)  c = Cast<to=9>(b)  flag = Cast<to=1>(c)
           d = Cast<to=3>(b)  wrapped = Cast<to=6>(d)""",
    )
    x = f32([0.75, -0.5, -6.25, 200.5, 515])
    wrapped = np.array([0, 0, -6, -56, 3], np.int32)
    return model, [{"x": x}], [[np.trunc(x), f32([0, 0, 1, 1, 1]), wrapped]]


@case
def zero_pad_into_pool():
    """A zero Pad is folded into a pool whose own padding does not count as zeros."""
    model = build(
        "(float[1,1,4,4] x) => (float[1,1,3,3] top, float[1,1,3,3] mean)",
        """a = Pad(x, pads)  top = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
           n = Neg(x)  b = Pad(n, pads)
           mean = AveragePool<kernel_shape=[2,2], strides=[2,2]>(b)""",
        pads=i64([0, 0, 1, 1, 0, 0, 1, 1]),
    )
    x = -1 - np.abs(normal(31, 1, 1, 4, 4))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return model, [{"x": x}], [[pool(padded, np.max, 2, 2, 3), pool(-padded, np.mean, 2, 2, 3)]]


# Graph structure


@case
def outputs_without_own_producer():
    """An output that is also an input, an initializer or a fused intermediate is lost."""
    table = f32([3, -1, 4])
    model = build(
        "(float[3] x) => (float[3] x, float[3] table, float[3] sum, float[3] y, float[3] copy)",
        "sum = Add(x, table)  y = Relu(sum)  copy = Identity(y)",
        table=table,
    )
    xs = [normal(32, 3), -5 * normal(33, 3)]
    expected = [[x, table, x + table, *[np.maximum(x + table, 0)] * 2] for x in xs]
    return model, [{"x": x} for x in xs], expected


@case
def initializer_is_only_a_default():
    """An initializer that is also a graph input is folded, so feeding it has no effect."""
    x, default, other = normal(34, 4), normal(35, 4), normal(36, 4)
    model = build(
        "(float[4] x, float[4] gain) => (float[4] y)",
        "squared = Mul(gain, gain)  y = Mul(x, squared)",
        gain=default,
    )
    feeds = [{"x": x}, {"x": x, "gain": other}, {"x": x}]
    return model, feeds, [[x * gain**2] for gain in (default, other, default)]


@case
def nested_branch_captures():
    """A value read only two subgraphs down is dropped, or a constant branch is mishandled."""
    model = build(
        "(bool outer, bool inner, float[3] x) => (float[3] y)",
        """hidden = Abs(x)
           y = If(outer) <
               then_branch = t () => (float[3] chosen) {
                   local = Neg(x)
                   chosen = If(inner) <
                       then_branch = tt () => (float[3] r) { r = Mul(hidden, local) },
                       else_branch = te () => (float[3] s) { s = Identity(hidden) }>
               },
               else_branch = e () => (float[3] fixed) <float[3] fixed = {7, 8, 9}> {}>""",
    )
    x = normal(39, 3)
    results = {(True, True): -x * abs(x), (False, True): f32([7, 8, 9]), (True, False): abs(x)}
    feeds = [{"outer": np.array(o), "inner": np.array(i), "x": x} for o, i in results]
    return model, feeds, [[y] for y in results.values()]
