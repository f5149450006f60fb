"""Files as converters and old exporters leave them, which ONNX Runtime runs."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16

import plait
from support.graphs import assert_like_onnxruntime, assert_results, build, normal, outputs_of
from support.quantized import run_onnxruntime

YES = np.array(True)


def ints(values):
    return np.array(values, np.int64)


# Order and names


def test_nodes_may_come_in_any_order():
    body = """y = If(c) <then_branch = t () => (a) { a = Neg(inner)  inner = Add(late, x) },
                         else_branch = e () => (late) { }>
              c = Greater(total, zero)  late = Relu(x)  total = ReduceSum<keepdims=0>(x)"""
    program = plait.compile(build("float[n] x", body, zero=0.0))
    for x in (normal(9) + 5, normal(9) - 1):
        assert_results(program, {"x": x}, -2 * x if x.sum() > 0 else np.maximum(x, 0))


def test_a_long_chain_may_come_backwards():
    body = " ".join(f"t{n} = Identity(t{n + 1})" for n in range(50000))
    (y,) = outputs_of(build("float[2] t50000", body, "t0"), t50000=normal(2))
    np.testing.assert_array_equal(y, normal(2))


def test_the_nodes_of_a_function_may_come_in_any_order():
    model = build("float[n] x", "y = my.F(x)")
    text = '<domain: "my", opset_import: ["": 21]> F(p) => (q) { q = Neg(r)  r = Relu(p) }'
    model.functions.append(onnx.parser.parse_function(text))
    assert_results(plait.compile(model), {"x": normal(5)}, -np.maximum(normal(5), 0))


def test_nodes_in_a_circle_are_an_error():
    with pytest.raises(plait.ModelError, match=r'"y" is not defined.*must not depend on itself'):
        plait.compile(build("float[2] x", "y = Add(x, z)  z = Neg(y)"))


@pytest.mark.parametrize("nodes", ["", "k = Constant<value_float=7.0>() " * 2])
def test_the_last_of_repeated_constants_counts(nodes):
    model = build("float[5] x", f"{nodes} y = Mul(x, k)", k=2.0)
    model.graph.initializer.append(numpy_helper.from_array(np.float32(3), "k"))
    assert_results(plait.compile(model), {"x": normal(5)}, normal(5) * (7 if nodes else 3))


@pytest.mark.parametrize("inputs", ["{}, float[2] k = {{2, 3}}", "float[2] k = {{2, 3}}, {}"])
def test_a_body_may_list_its_initializers_as_inputs(inputs):
    inputs = inputs.format("int64 i, bool c, float[2] s")
    body = f"y = Loop(n, go, x) <body = b ({inputs}) => (c, o) {{ o = Mul(s, k) }}>"
    program = plait.compile(build("float[2] x, int64 n", body, opset=8, go=YES))
    assert_results(program, {"x": normal(2), "n": ints(3)}, normal(2) * [8, 27])


@pytest.mark.parametrize("keeps_types", [False, True])
def test_what_the_f16_converter_writes(keeps_types):
    body = """c = Conv<pads=[1, 1, 1, 1]>(x, w)  big = Resize(c, "", scales)  s = Softmax(big)
        top, at = TopK(s, two)  sums = CumSum(big, last)  r = Range(from, to, step)
        m = Mul(sums, r)
        y = Loop(trips, "", m) <body = b (int64 i, bool on, float[n, 2, 6, 6] v)
            => (bool still, float[n, 2, 6, 6] o) {
            still = Identity(on)  u = Add(v, big)  o = Tanh(u) }>"""
    stored = {"scales": [1.0, 1.0, 2.0, 2.0], "from": 0.0, "to": 6.0, "step": 1.0}
    model = build(
        "float[n, 3, 3, 3] x", body, "y, top", 18,
        w=normal(2, 3, 3, 3) / 5, two=[2], last=-1, trips=2, **stored,
    )  # fmt: skip
    for output, last in zip(model.graph.output, (6, 2), strict=True):
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(1, ["n", 2, 6, last]))
    x = normal(2, 3, 3, 3)
    expected = run_onnxruntime(model, {"x": x})
    converted = convert_float_to_float16(model, keep_io_types=keeps_types)
    feeds = {"x": x if keeps_types else x.astype(np.float16)}
    assert_results(plait.compile(converted), feeds, *expected, rtol=2e-2, atol=2e-2)


# Lists that are made inside loops


def test_the_bounds_of_a_slice_may_be_slices():
    body = """y = Loop(n, go) <body = b (int64 i, bool c) => (c, o) {
        j = Unsqueeze(i, zero)  next = Add(j, one)  first = Slice(which, j, next)
        last = Add(first, one)  r = Slice(images, first, last, zero)  o = Squeeze(r, zero) }>"""
    inputs = "float[b, 4] images, int64[k] which, int64 n"
    program = plait.compile(build(inputs, body, go=YES, zero=[0], one=[1]))
    feeds = {"images": normal(3, 4), "which": ints([2, 0, 0, 1]), "n": ints(4)}
    assert_results(program, feeds, normal(3, 4)[[2, 0, 0, 1]])
    with pytest.raises(plait.InputError, match=r'Slice "r".*length of .*"first".* must be 1'):
        program.run(feeds | {"n": ints(5)})
    assert program.compilations == 1


def test_a_shape_may_be_made_of_slices():
    body = """y = Loop(n, go, none) <body = b (int64 i, bool c, s) => (c, t) {
        j = Unsqueeze(i, zero)  next = Add(j, one)  row = Slice(order, j, next)
        after = Add(row, one)  height = Slice(sizes, row, after)  width = Slice(sizes, j, next)
        shape = Concat<axis=0>(height, width, row)  ones = Expand(unit, shape)
        total = ReduceSum<keepdims=0>(ones)  t = Add(s, total) }>"""
    stored = {"go": YES, "zero": [0], "one": [1], "none": 0.0, "unit": 1.0}
    program = plait.compile(build("int64[k] order, int64[m] sizes, int64 n", body, **stored))
    order, sizes = ints([2, 1, 3]), ints([2, 3, 5, 7])
    feeds = {"order": order, "sizes": sizes, "n": ints(3)}
    assert_results(program, feeds, (sizes[order] * sizes[:3] * order).sum())
    with pytest.raises(plait.InputError, match="must not run past the end"):
        program.run(feeds | {"order": ints([2, 4, 3])})
    assert program.compilations == 1


@pytest.mark.parametrize("axis", [0, 1])
def test_repeat_interleave(axis):
    shape = ["times, three", "three, times"][axis]
    body = f"""n = Shape(counts)  ones = ConstantOfShape<value = int64[1] {{1}}>(n)
        trips = Size(counts)  each = SplitToSequence(counts, ones)
        parts = SplitToSequence<axis={axis}>(x, ones)  none = SequenceEmpty()
        all = Loop(trips, go, none) <body = b (i, c, s) => (c, t) {{
            times = SequenceAt(each, i)  part = SequenceAt(parts, i)
            shape = Concat<axis=0>({shape})  many = Expand(part, shape)
            t = SequenceInsert(s, many) }}>
        y = ConcatFromSequence<axis={axis}>(all)"""
    inputs = f"float[{['t, 3', '3, t'][axis]}] x, int64[t] counts"
    program = plait.compile(build(inputs, body, go=YES, three=[3]))
    for counts in ([2, 1, 4, 3], [3], [0, 2]):
        x = np.moveaxis(normal(len(counts), 3), 0, axis)
        assert_results(program, {"x": x, "counts": ints(counts)}, x.repeat(counts, axis))
    assert program.compilations == 1


# Operands of unusual shapes


def test_compress_takes_a_condition_of_any_shape():
    model = build("float[n, 6] x", "keep = Greater(x, zero)  y = Compress(x, keep)", zero=0.0)
    x = normal(4, 6)
    assert_results(plait.compile(model), {"x": x}, x[x > 0])


def test_an_empty_part_need_not_match_the_others():
    program = plait.compile(build("float[a, b] p, float[c, d] q", "y = Concat<axis=0>(p, q)"))
    for p, q in [((1, 4), (2, 4)), ((0, 4), (2, 4))]:
        assert_results(program, {"p": normal(*p), "q": normal(*q)}, np.r_[normal(*p), normal(*q)])
    assert program.compilations == 1
    assert_results(program, {"p": normal(0, 0), "q": normal(2, 4)}, normal(2, 4))
    assert_results(program, {"p": normal(2, 4), "q": normal(0, 7)}, normal(2, 4))
    with pytest.raises(plait.InputError, match='Concat "y": a part must have the shape'):
        program(normal(1, 3), normal(2, 4))


def test_an_empty_vector_joins_parts_of_any_rank():
    model = build("float[n, 3] x", "y = Concat<axis=1>(none, x, x)", none=normal(0))
    assert_results(plait.compile(model), {"x": normal(2, 3)}, np.tile(normal(2, 3), 2))


def test_a_loop_may_start_from_an_empty_part_of_other_sizes():
    body = "y = Loop(n, go, start) <body = b (i, c, s) => (c, t) { t = Concat<axis=0>(s, x) }>"
    program = plait.compile(build("float[a, b] start, float[k, 3] x, int64 n", body, go=YES))
    for start in (normal(0, 0), normal(1, 3)):
        expected = np.r_[start.reshape(-1, 3), np.tile(normal(2, 3), (4, 1))]
        assert_results(program, {"start": start, "x": normal(2, 3), "n": ints(4)}, expected)
    with pytest.raises(plait.InputError, match=r'Concat "t": a part must'):
        program(normal(1, 2), normal(2, 3), ints(4))


def test_parts_that_a_run_finds_empty_have_the_sizes_of_the_first():
    body = "rows = Compress<axis=0>(x, keep)  y = Concat<axis=0>(start, rows)"
    program = plait.compile(build("float[a, b] start, float[n, 3] x, bool[n] keep", body))
    feeds = {"start": normal(0, 4), "x": normal(2, 3)}
    assert_results(program, feeds | {"keep": np.ones(2, bool)}, normal(2, 3))
    assert_results(program, feeds | {"keep": np.zeros(2, bool)}, normal(0, 4))


@pytest.mark.parametrize("pool", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "])
@pytest.mark.parametrize("pads", ["[0, 0]", "[1, 0]"])
def test_a_pool_may_be_longer_than_its_input(pool, pads):
    body = f"y = {pool}kernel_shape=[6], strides=[3], pads={pads}>(x)"
    assert_like_onnxruntime(build("float[1, 2, t] x", body), *({"t": t} for t in range(1, 10)))


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_with_ceil_mode_a_long_pool_has_no_more_positions(pool):
    body = f"y = {pool}<kernel_shape=[6], strides=[3], ceil_mode=1>(x)"
    assert_like_onnxruntime(build("float[1, 2, t] x", body), *({"t": t} for t in range(1, 8)))


def test_a_large_window_may_have_no_position():
    model = build("float[1, 2, t] x", "y = MaxPool<kernel_shape=[40], strides=[30]>(x)")
    assert_like_onnxruntime(model, {"t": 11}, {"t": 10}, {"t": 1})


# Old operators


@pytest.mark.parametrize(
    "node",
    [
        "ImageScaler<scale=0.5, bias=[1.0, 2.0, 3.0]>(x)",
        "Affine<alpha=2.0, beta=-1.0>(x)",
        "Scale<scale=3.0>(x)",
        "ScaledTanh<alpha=1.5, beta=0.5>(x)",
        "ParametricSoftplus<alpha=1.5, beta=0.5>(x)",
        "ThresholdedRelu<alpha=0.3>(x)",
        "Crop<border=[1, 2, 0, 1]>(x)",
        "Crop<border=[2, 1, 0, 0], scale=[3, 2]>(x)",
        "DynamicSlice(x, starts, ends, axes)",
        "MeanVarianceNormalization<across_channels=0, normalize_variance=1>(x)",
        "MeanVarianceNormalization<across_channels=1, normalize_variance=0>(x)",
    ],
)
def test_experimental_operators(node):
    bounds = {"starts": [1, -3], "ends": [99, -1], "axes": [1, 3]}
    model = build("float[n, 3, h, 6] x", f"y = {node}", opset=8, **bounds)
    assert_like_onnxruntime(model, {"n": 2, "h": 5})


def test_a_crop_must_lie_within_the_image():
    with pytest.raises(plait.ModelError, match="the crop must lie within axis 3"):
        plait.compile(build("float[1, 1, 4, 4] x", "y = Crop<border=[3, 0, 2, 0]>(x)", opset=8))


X, V = normal(2, 3, 3), abs(normal(3))
COLUMN = V[:, None]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Add<broadcast=1, axis=1>(x, v)", X + COLUMN),
        ("y = Mul<broadcast=1>(x, v)", X * V),
        ("y = Less(x, x)", np.zeros(X.shape, bool)),
        ("y = PRelu(x, v)", np.where(X < 0, X * COLUMN, X)),
        ("y = Dropout<is_test=1, ratio=0.5>(x)", X),
        ("y = Concat(x, x)", np.concatenate([X, X], 1)),
        (
            "m = Reshape<shape=[-1, 3]>(x)  y = Gemm<broadcast=1>(m, w, v)",
            X.reshape(6, 3) @ X[0] + V,
        ),
        (
            "y = BatchNormalization<is_test=1, epsilon=0.0, consumed_inputs=[0]>(x, v, v, v, v)",
            (X - COLUMN) * np.sqrt(COLUMN) + COLUMN,
        ),
    ],
)
def test_operators_in_their_first_forms(body, expected):
    model = build("float[n, 3, 3] x", body, opset=1, v=V, w=X[0])
    assert_results(plait.compile(model), {"x": X}, expected)
