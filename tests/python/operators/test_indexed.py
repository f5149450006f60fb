"""Scatters, scans, sorts and sizes that depend on data, at sizes that reach each schedule."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import plait
from support.graphs import I64_MAX, I64_MIN, assert_like_onnxruntime, assert_results, build, normal
from support.pages import before_a_hole

UFUNCS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
NAN, INF = np.nan, np.inf


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng([1, *shape]).integers(low, high, shape).astype(dtype)


def type_name(dtype):
    number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.TensorProto.DataType.Name(number).lower()


def assert_exactly(program, feeds, *expected):
    for result, wanted in zip(program.run(feeds).values(), expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        wide = np.float64 if result.dtype == ml_dtypes.bfloat16 else result.dtype
        np.testing.assert_array_equal(result.astype(wide), wanted.astype(wide))


# Scatters

# (rows, width, updates). In turn: one task, a small base, a large one, wide rows, and no work.
SCATTERS = [(7, 3, 20), (5, 1, 140_001), (11, 19, 9001), (90_001, 1, 140_001), (3001, 5, 9001)]
SCATTERS += [(9, 2501, 61), (9, 601, 301), (4, 2, 0), (4, 0, 3), (0, 2, 0)]


def scatter_rows(dtype, reduction, threads):
    name = type_name(dtype)
    inputs = f"{name}[n, w] x, int64[m, 1] i, {name}[m, w] u"
    body = f'y = ScatterND<reduction="{reduction}">(x, i, u)'
    return plait.compile(build(inputs, body, opset=29), threads=threads)


@pytest.mark.parametrize("threads", [1, 3, 8])
@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [
        (np.float32, "none"),
        (np.float32, "add"),
        (np.float32, "max"),
        (np.int8, "min"),
        (np.int64, "mul"),
        (np.uint16, "add"),
        (np.bool_, "mul"),
    ],
)
def test_scatter_with_repeated_and_negative_indices(dtype, reduction, threads):
    program = scatter_rows(dtype, reduction, threads)
    for n, w, m in SCATTERS:
        x, u = (integers(-20, 20, rows, w) for rows in (n, m))
        x, u = (array.astype(dtype) for array in (x, u | 1 if dtype == np.int64 else u))
        i = integers(-n, max(n, 1), m, 1)
        expected, before = x.copy(), x.copy()
        if reduction == "none":
            last = np.full(n, -1)
            np.maximum.at(last, i[:, 0], np.arange(m))
            expected[last >= 0] = u[last[last >= 0]]
        else:
            UFUNCS[reduction].at(expected, i[:, 0], u)
        assert_exactly(program, {"x": x, "i": i, "u": u}, expected)
        np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize("reduction", ["add", "min"])
def test_a_float_scatter_gives_the_same_bits_on_every_run(reduction):
    program = scatter_rows(np.float32, reduction, threads=8)
    for n in (5, 30_001):
        x, i, u = normal(n, 1), integers(0, n, 140_001, 1), normal(140_001, 1)
        u[[5, 100_000]], i[[5, 100_000]] = [[NAN], [-NAN]], 3
        expected = x.astype(np.float64)
        with np.errstate(invalid="ignore"):
            UFUNCS[reduction].at(expected, i[:, 0], u)
        feeds = {"x": x, "i": i, "u": u}
        assert_results(program, feeds, expected, atol=1e-2 if n == 5 else 1e-5)
        assert len({program(**feeds).tobytes() for _ in range(5)}) == 1


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scatter_elements_with_fewer_indices_than_elements(axis):
    body = f'y = ScatterElements<axis={axis}, reduction="add">(x, i, u)'
    program = plait.compile(build("float[a, b, 5] x, int32[c, d, 4] i, float[c, d, 4] u", body))
    for outer, inner in [((3, 6), (2, 5)), ((1, 1), (1, 1)), ((2, 2), (0, 2))]:
        x, u = normal(*outer, 5), normal(*inner, 4)
        i = integers(-x.shape[axis], x.shape[axis], *u.shape, dtype=np.int32)
        place = list(np.indices(u.shape))
        place[axis] = i
        expected = x.copy()
        np.add.at(expected, tuple(place), u)
        assert_results(program, {"x": x, "i": i, "u": u}, expected)


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        (np.int64, [I64_MAX, I64_MAX, I64_MAX - 1], I64_MAX - 1),
        (np.int64, [I64_MIN, I64_MIN, I64_MIN + 1], I64_MIN),
        (np.uint64, [2**64 - 1, 2**64 - 1, 2**64 - 4], 2**64 - 2),
        (np.int8, [-1, 0, 0], -1),
        (np.float32, [3e38, 3e38, 3e38], 3e38),
        (np.float64, [1.5 * 2.0**1023] * 3, 1.5 * 2.0**1023),
        (np.float64, [1, INF, -INF], NAN),
    ],
)
def test_a_scattered_mean_does_not_overflow(dtype, values, expected):
    x, u = np.array([[values[0]], [7]], dtype), np.array(values[1:], dtype)[:, None]
    feeds = {"x": x, "i": np.zeros((2, 1), np.int64), "u": u}
    assert_exactly(scatter_rows(dtype, "mean", 1), feeds, np.array([[expected], [7]], dtype))


def test_a_scatter_leaves_a_base_that_is_used_again():
    body = "a = Neg(x)  y = ScatterElements(a, i, u)  z = Add(a, y)"
    program = plait.compile(build("float[3] x, float[1] u", body, "y, z", i=[1]))
    x = np.float32([1, 2, 3])
    assert_results(program, {"x": x, "u": np.float32([9])}, [-1, 9, -3], [-2, 7, -6])


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(mode):
    inputs = "float[b, 3, n, 5] x, float[b, 3, s, 5] u, int64[b] at"
    program = plait.compile(build(inputs, f'y = TensorScatter<mode="{mode}">(x, u, at)', opset=24))
    starts = [0, 4] if mode == "linear" else [I64_MAX, -2]
    for s in (0, 1, 3):
        x, u = normal(2, 3, 7, 5), normal(2, 3, s, 5)
        expected = x.copy()
        for sample, start in enumerate(starts):
            expected[sample][:, [(start + k) % 7 for k in range(s)]] = u[sample]
        assert_results(program, {"x": x, "u": u, "at": np.array(starts)}, expected)


def test_max_unpool_undoes_max_pool():
    window = "<kernel_shape=[3, 2], strides=[3, 2]>"
    body = f"top, at = MaxPool{window}(x)  y = MaxUnpool{window}(top, at)"
    sizes = [{"n": 1, "h": 3, "w": 2}, {"n": 2, "h": 9, "w": 38}]
    assert_like_onnxruntime(build("float[n, 3, h, w] x", body), *sizes)


@pytest.mark.parametrize(
    ("body", "x", "i", "u", "bad"),
    [
        ("ScatterElements(x, i, u)", [4], [2], [2], [4, -5, I64_MIN]),
        ("ScatterElements(x, i, u)", [1], [2], [2], [1]),
        ('ScatterElements<reduction="mean">(x, i, u)', [4], [2], [2], [I64_MAX]),
        ("ScatterND(x, i, u)", [3, 3], [2, 2], [2], [3, -4]),
        ("TensorScatter<axis=1>(x, u, i)", [2, 5], [2], [2, 2], [4, -1, I64_MAX]),
        ("MaxUnpool<kernel_shape=[2]>(u, i)", [1], [1, 1, 2], [1, 1, 2], [3, -1]),
        ("ReverseSequence(x, i)", [3, 2], [2], [1], [4, -1]),
        ("ReverseSequence(x, i)", [1, 2], [2], [1], [2]),
    ],
)
def test_an_index_out_of_range_names_the_node_and_the_program_lives_on(body, x, i, u, bad):
    model = build(f"float{x} x, int64{i} i, float{u} u", f"y = {body}", opset=29)
    program = plait.compile(model)
    feeds = {"x": normal(*x), "i": np.zeros(i, np.int64), "u": normal(*u)}
    good = program(**feeds)
    for index in bad:
        indices = feeds["i"].copy()
        indices.flat[-1] = index
        with pytest.raises(plait.InputError, match=f'{model.graph.node[0].op_type} "y".* {index}'):
            program.run(feeds | {"i": indices})
    np.testing.assert_array_equal(program(**feeds), good)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize("rows", ["n", "m"], ids=["for every row", "for the first rows"])
def test_a_scatter_along_rows_keeps_the_order_within_each(rows, reduction, threads):
    inputs = f"float[n, w] x, int64[{rows}, k] i, float[{rows}, k] u"
    model = build(inputs, f'y = ScatterElements<axis=1, reduction="{reduction}">(x, i, u)')
    program = plait.compile(model, threads=threads)
    for height, width, count in [(301, 50, 400), (2, 90_001, 70_000), (1, 5, 9), (4, 3, 0)]:
        used = height if rows == "n" else (height + 1) // 2
        x, u = normal(height, width), normal(used, count)
        i = integers(-width, width, used, count)
        expected, places = x.copy(), (np.arange(used)[:, None], i)
        if reduction == "add":
            np.add.at(expected, places, u)
        else:
            expected[places] = u
        [found] = program.run({"x": x, "i": i, "u": u}).values()
        np.testing.assert_allclose(found, expected, atol=1e-5)


# Scans

LINES = [(2, 9, 3), (1, 1, 1), (3, 5, 150), (1, 70_001, 1), (2, 9001, 19), (700, 51, 1)]
LINES += [(0, 3, 2), (2, 0, 2), (2, 3, 0)]


@pytest.mark.parametrize(
    ("threads", "exclusive", "reverse"), [(1, 0, 0), (2, 1, 0), (3, 0, 1), (8, 1, 1)]
)
def test_cumulative_sums_and_products(threads, exclusive, reverse):
    flags = f"<exclusive={exclusive}, reverse={reverse}>"
    body = f"sum = CumSum{flags}(x, axis)  product = CumProd{flags}(x, axis)"
    model = build("int32[a, n, b] x", body, "sum, product", opset=26, axis=-2)
    program = plait.compile(model, threads=threads)
    for shape in LINES:
        x = integers(-99, 99, *shape, dtype=np.int32) | 1
        expected = []
        for ufunc in (np.add, np.multiply):
            start = np.full((shape[0], 1, shape[2]), ufunc.identity)
            terms = np.concatenate([start, x[:, :: 1 - 2 * reverse]], axis=1)
            totals = ufunc.accumulate(terms, axis=1, dtype=np.int32)
            expected.append((totals[:, :-1] if exclusive else totals[:, 1:])[:, :: 1 - 2 * reverse])
        assert_exactly(program, {"x": x}, *expected)


def test_a_short_cumulative_sum_of_sizes_is_a_shape():
    body = "s = Shape(x)  t = CumSum(s, axis)  y = ConstantOfShape(t)"
    program = plait.compile(build("float[a, b] x", body, axis=0))
    assert_results(program, {"x": normal(2, 3)}, np.zeros((2, 5)))
    assert len(program.kernels) == 1


def test_half_precision_sums_do_not_stall():
    program = plait.compile(build("float16[n] x", "y = CumSum(x, axis)", axis=0))
    assert_exactly(program, {"x": np.ones(5000, np.float16)}, np.arange(1, 5001).astype(np.float16))


def test_log_cum_sum_exp_neither_overflows_nor_invents_nan():
    model = build("float[a, n] x", "y = LogCumSumExp<axis=1>(x)", opset=29)
    program = plait.compile(model, threads=3)
    edges = [[-INF, -INF, -400, 300, 299], [1, INF, INF, -INF, 2], [1, NAN, INF, 2, 3]]
    for x in (np.float32(edges), 30 * normal(1, 50_001), normal(2, 0)):
        with np.errstate(invalid="ignore"):
            expected = np.logaddexp.accumulate(x.astype(np.float64), axis=1)
        assert_results(program, {"x": x}, expected)


# Sorts


def stable_order(x, axis, largest):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, axis, kind="stable")


def top_k(dtype, largest, threads):
    body = f"v, i = TopK<axis=1, largest={largest}>(x, k)"
    model = build(f"{type_name(dtype)}[a, n, b] x, int64[1] k", body, "v, i", opset=24)
    return plait.compile(model, threads=threads)


@pytest.mark.parametrize(("threads", "largest"), [(1, 1), (2, 0), (5, 1)])
def test_top_k_is_stable_for_any_k(threads, largest):
    program = top_k(np.float32, largest, threads)
    for a, n, b in [(2, 37, 3), (1, 1, 1), (900, 8, 1), (1, 50_257, 1), (1, 16_385, 2), (0, 4, 2)]:
        rising = np.arange(a * n * b, dtype=np.float32).reshape(a, n, b)
        for x in (np.round(20 * normal(a, n, b)), rising):
            order = stable_order(x, 1, largest)
            for k in {0, 1, min(n, 50), n // 3, n}:
                expected = np.take_along_axis(x, order[:, :k], 1), order[:, :k]
                assert_exactly(program, {"x": x, "k": np.array([k])}, *expected)
    for k in (-1, 4):
        with pytest.raises(plait.InputError, match='TopK "v"'):
            program.run({"x": normal(1, 3, 1), "k": np.array([k])})


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    "dtype", [np.float16, np.float32, np.float64, np.int8, np.uint8, np.uint32, np.int64, np.uint64]
)
def test_top_k_orders_extreme_keys(dtype, largest):
    if np.issubdtype(dtype, np.floating):
        keys = [0.0, NAN, -0.0, INF, -1, -NAN, 0.0, -INF, np.finfo(dtype).smallest_subnormal, -2]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        keys = [high, 0, low, high - 1, 1, low + 1, high, low]
    x = np.array(keys * 9, dtype).reshape(1, -1, 1)
    order, program = stable_order(x, 1, largest), top_k(dtype, largest, 1)
    for k in (3, x.size):
        expected = np.take_along_axis(x, order[:, :k], 1), order[:, :k]
        assert_exactly(program, {"x": x, "k": np.array([k])}, *expected)


# Sizes that depend on data


def test_nonzero_and_what_follows_it():
    body = "at = NonZero(x)  pairs = Transpose(at)  y = GatherND(x, pairs)"
    program = plait.compile(build("float[a, b] x", body, "at, y"), threads=2)
    odd = np.float32([[NAN, -0.0, 1e-45]])
    for x in (np.round(normal(5, 7)), odd, 0 * normal(2, 3), normal(0, 3), normal(301, 203) // 2):
        assert_exactly(program, {"x": x}, np.array(np.nonzero(x)), x[np.nonzero(x)])


def test_nonzero_of_a_scalar_has_no_rows():
    program = plait.compile(build("bool x", "y = NonZero(x)"))
    for flag in (False, True):
        assert program(np.array(flag)).shape == (0, flag)


def test_nonzero_of_ones_is_a_range():
    body = "n = Shape(x)  ones = ConstantOfShape<value=int64[1] {1}>(n)  y = NonZero(ones)"
    program = plait.compile(build("float[n] x", body))
    assert_exactly(program, {"x": normal(5)}, np.arange(5)[None])
    assert len(program.kernels) == 1


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_compress(axis):
    attributes = "" if axis is None else f"<axis={axis}>"
    program = plait.compile(build("float[a, b] x, bool[n] c", f"y = Compress{attributes}(x, c)"))
    x = normal(5, 5)
    for flags in ([1, 0, 1, 1, 0], [0, 1], [0, 0], [], [1] + [0] * 30):
        c = np.array(flags, bool)
        assert_exactly(program, {"x": x, "c": c}, np.compress(c, x, axis))
    with pytest.raises(plait.InputError, match=r'Compress "y".*index 30 is out of range'):
        program.run({"x": x, "c": np.arange(31) == 30})


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, -2])
def test_unique(axis, is_sorted):
    attributes = f"sorted={is_sorted}" + ("" if axis is None else f", axis={axis}")
    model = build("float[a, b, c] x", f"y, i, j, n = Unique<{attributes}>(x)", "y, i, j, n")
    program = plait.compile(model, threads=2)
    cases = [(40, 2, 2), (2, 40, 1), (1, 1, 1), (0, 3, 2), (3, 0, 2), (130, 129, 1)]
    arrays = [integers(-1, 2, *shape, dtype=np.float32) for shape in cases]
    if axis is None:
        arrays.append(np.float32([[[NAN, 1, -0.0, NAN, 0, -INF]]]))
    for x in arrays:
        y, first, inverse, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(first)) if is_sorted else np.argsort(first)
        inverse = np.argsort(order)[inverse.ravel()]
        expected = np.take(y, order, axis or 0), first[order], inverse, counts[order]
        assert_exactly(program, {"x": x}, *expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.bool_, np.uint64])
def test_unique_of_other_types(dtype):
    program = plait.compile(build(f"{type_name(dtype)}[6] x", "y = Unique(x)", opset=28))
    x = np.array([3, 0, 3, 1, 0, 7]).astype(dtype)
    assert_exactly(program, {"x": x}, np.unique(x.astype(np.float64)).astype(dtype))


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    inputs = (
        "float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] iou, float[1] bar"
    )
    body = f"y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, iou, bar)"
    model = build(inputs, body)
    program = plait.compile(model, threads=2)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for b, c, n in [(2, 3, 41), (1, 1, 1), (1, 2, 3001), (1, 2, 0)]:
        boxes = integers(0, 30, b, n, 4, dtype=np.float32)
        scores = np.round(10 * normal(b, c, n))
        for most, iou, bar in [(I64_MAX, 0.4, -99), (5, 0.5, 3), (0, 0, 0), (9, 0, 0), (9, 1, 99)]:
            feeds = {"boxes": boxes, "scores": scores, "most": np.array([most])}
            feeds |= {"iou": np.float32([iou]), "bar": np.float32([bar])}
            assert_exactly(program, feeds, *session.run(None, feeds))


@pytest.mark.parametrize("shape", [(1, 70_001), (3, 20_001), (20_001, 3), (1, 1)])
def test_fixed_sizes_choose_their_schedules_when_compiling(shape):
    body = """total = CumSum(x, long)  v, i = TopK<axis=1>(x, k)
              sum = ScatterElements<axis=1, reduction="add">(x, at, x)
              top = ScatterElements<axis=1, reduction="max">(v, zeros, x)"""
    x, at = integers(-99, 99, *shape), integers(0, shape[1], *shape)
    long, k = int(np.argmax(shape)), min(shape[1], 5)
    inputs = ", ".join(f"int64{list(shape)} {name}" for name in ("x", "at", "zeros"))
    model = build(inputs, body, "total, i, sum, top", long=long, k=[k])
    order, sums = stable_order(x, 1, largest=True)[:, :k], x.copy()
    np.add.at(sums, (np.arange(shape[0])[:, None], at), x)
    expected = np.cumsum(x, long), order, sums, np.take_along_axis(x, order, 1)
    feeds = {"x": x, "at": at, "zeros": 0 * at}
    assert_exactly(plait.compile(model, threads=4), feeds, *expected)


# The rest


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax_picks_the_first_of_equals(opset):
    program = plait.compile(build("float[a, b, 3] x", "y = Hardmax<axis=1>(x)", opset=opset))
    x = np.round(normal(2, 37, 3))
    lines = x.reshape(2, -1, 1) if opset < 13 else x
    hot = np.arange(lines.shape[1])[:, None] == lines.argmax(1, keepdims=True)
    assert_results(program, {"x": x}, hot.reshape(x.shape))
    assert_results(program, {"x": normal(2, 0, 3)}, normal(2, 0, 3))


@pytest.mark.parametrize("opset", [9, 11])
def test_one_hot_of_negative_and_excessive_indices(opset):
    model = build("int64[n] i, float d", "y = OneHot<axis=0>(i, d, v)", opset=opset, v=[2.0, 5.0])
    program = plait.compile(model)
    i = np.array([0, 2, -1, -3, 3, -4, I64_MIN, I64_MAX])
    for depth in (3, 20, 0):
        wrapped = np.where((i < 0) & (opset >= 11), i + depth, i)
        expected = np.where(np.arange(depth)[:, None] == wrapped, 5, 2)
        assert_results(program, {"i": i, "d": np.array(depth + 0.5, np.float32)}, expected)


@pytest.mark.parametrize("k", [0, -2, 3, I64_MIN])
def test_eye_like(k):
    program = plait.compile(build("float[a, b] x", f"y = EyeLike<k={k}, dtype=6>(x)"))
    for a, b in [(3, 21), (4, 1), (0, 2)]:
        assert_exactly(program, {"x": normal(a, b)}, np.eye(a, b, max(k, -99), np.int32))


def test_reverse_sequence():
    body = "y = ReverseSequence<batch_axis=0, time_axis=1>(x, n)"
    program = plait.compile(build("float[b, t, 3] x, int64[b] n", body))
    x, lengths = normal(4, 19, 3), np.array([0, 1, 7, 19])
    expected = [np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x, lengths, strict=True)]
    assert_results(program, {"x": x, "n": lengths}, np.array(expected))


def test_det_pivots():
    program = plait.compile(build("float[b, n, n] x", "y = Det(x)"))
    swaps = np.eye(4, dtype=np.float32)[[[1, 0, 2, 3], [3, 0, 1, 2], [1, 0, 3, 2], [0, 0, 1, 2]]]
    extreme = np.diag(np.float32([1e30, 1e30, 1e-30, 1e-30]))[None]
    sizes = [(3, 1), (2, 2), (5, 19), (0, 3), (2, 0)]
    for x in [swaps, extreme, *(normal(b, n, n) for b, n in sizes)]:
        assert_results(program, {"x": x}, np.linalg.det(x.astype(np.float64)))


@pytest.mark.parametrize("side", ["n", 16, 17, 48, 75])
def test_det_of_several_panels(side):
    program = plait.compile(build(f"double[b, {side}, {side}] x", "y = Det(x)"))
    for n in [15, 32, 33, 130] if side == "n" else [side]:
        x = normal(5, n, n).astype(np.float64)
        x[1] = np.eye(n)[np.random.default_rng(n).permutation(n)]
        x[2, -1] = x[2, 1]
        x[3, :, 2] = 0
        expected = np.linalg.det(x) * [1, 1, 0, 0, NAN]
        x[4, -1, -2] = NAN
        assert_results(program, {"x": x}, expected, rtol=1e-10, atol=0)


@pytest.mark.parametrize(
    ("inputs", "body", "message"),
    [
        ("float[4] x, int64[2] i, float[3] u", "ScatterElements(x, i, u)", "the updates must have"),
        ("float[4] x, int64[2] i, int32[2] u", "ScatterElements(x, i, u)", "one element type"),
        ("float[4] x, int64[2, 2] i, float[2] u", "ScatterND(x, i, u)", "must be at most 1"),
        ("float[1, 2, 3] x, float[1, 4, 3] u", "TensorScatter(x, u)", "no longer than"),
        ("float[1, 2] x, float[1, 2] u", "TensorScatter(x, u)", "is the batch axis"),
        ("float[1, 1, 2] x, int64[1, 1, 2] i", "MaxUnpool<kernel_shape=[0]>(x, i)", "from 1 to"),
        ("float[3] x", "TopK(x, four)", r"k \(4\) must be from 0"),
        ("float[2, 3] x", "Det(x)", "must have one size"),
        ("float[1, 5, 3] x, float[1, 1, 5] s", "NonMaxSuppression(x, s)", "the boxes must have"),
        ("float[2, 2] x, int64[2] n", "ReverseSequence<batch_axis=0>(x, n)", "twice"),
    ],
)
def test_operands_that_do_not_suit(inputs, body, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.compile(build(inputs, f"y = {body}", opset=24, four=[4]))


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("y = Gather(x, i)", (1, 3)),
        ("y = GatherElements(x, i)", (1, 3)),
        ("y = GatherND(x, i)", (1, 3)),
        ("y = GroupedMatMul(row, x, i)", (1, 3, 2)),
        ("f = Reshape(i, all)  y = NegativeLogLikelihoodLoss(x, f)", (1, 1)),
        ("f = Reshape(i, all)  y = RoiAlign(x, box, f)", (1, 1, 2, 2)),
        ("y = ScatterElements(x, i, one)", (1, 1)),
    ],
)
@pytest.mark.parametrize("is_weight", [False, True])
def test_an_index_into_an_axis_of_size_1_is_checked(body, shape, is_weight):
    x = normal(*shape)
    constants = {"row": normal(1, 3), "all": [-1], "box": [[0.0, 0, 1, 1]], "one": [[1.0]]}
    inputs = "int64[1, 1] i" + ("" if is_weight else f", float{list(shape)} x")
    feeds = {} if is_weight else {"x": x}
    program = plait.compile(
        build(inputs, body, opset=29, **constants | ({"x": x} if is_weight else {}))
    )
    program(np.array([[0]]), **feeds)
    with pytest.raises(plait.InputError, match="5 is out of range"):
        program(np.array([[5]]), **feeds)


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
def test_the_first_bad_index_of_a_vector_is_the_one_named(target):
    program = plait.compile(build("float[n] x, int64[m] i", "y = Gather(x, i)"), target)
    x, good = np.arange(9, dtype="f4"), np.arange(45) % 18 - 9
    assert_exactly(program, {"x": x, "i": good}, x[good])
    for place in (0, 5, 15, 16, 43):
        i = good.copy()
        i[place : place + 2] = -10, 77
        with pytest.raises(plait.InputError, match="index -10 is out of range"):
            program(x, i)


def test_lanes_beyond_the_end_fail_no_check():
    text = "kernel test(x: f32[n], k: i64[m]) -> (y) { y[i] = x[k[i] - 5] }"
    x, k = np.arange(3, dtype="f4"), np.arange(21) % 3 + 5
    assert_exactly(plait.compile(plait.parse(text)), {"x": x, "k": k}, x[k - 5])


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize("length", [2, 8, 17, 33, 64, 97, 256, 257])
def test_gathers_from_short_rows(length, target):
    """Such a row is loaded whole and permuted, and the last one ends where its memory does."""
    body = "y = GatherElements<axis=1>(x, i)"
    program = plait.compile(build(f"float[n, {length}] x, int64[n, m] i", body), target)
    x = before_a_hole(normal(3, length))
    i = np.random.default_rng(0).permutation(3 * 300).reshape(3, 300) % (2 * length) - length
    np.testing.assert_array_equal(program(x, i), np.take_along_axis(x, i, 1))
