"""Faults that plait once had, each in its smallest form and then in the rest of its kind."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest

import plait
from differential.trial import between_guards
from support.graphs import I64_MAX, I64_MIN, build, normal


def run(model, **feeds):
    return list(plait.compile(model).run(feeds).values())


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


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("s = Reshape(x, signal)  y = STFT(s, step, a)", "y"),
        (
            "y, mean, variance = BatchNormalization<training_mode=1>(x, a, b, b, a)",
            "y, mean, variance",
        ),
        ("y, mean, inverse = LayerNormalization(x, a, b)", "y, mean, inverse"),
        ("y, inverse = SimplifiedLayerNormalization(x, a)", "y, inverse"),
    ],
)
def test_an_f16_operator_rounds_only_its_results(body, outputs):
    x, a, b = (array.astype(np.float16) for array in (normal(16, 8) + 3, abs(normal(8)), normal(8)))
    lists = {"signal": [1, -1, 1], "step": 4}
    found = run(build("float16[16, 8] x", body, outputs, a=a, b=b, **lists), x=x)
    x, a, b = (array.astype(np.float32) for array in (x, a, b))
    wide = run(build("float[16, 8] x", body, outputs, a=a, b=b, **lists), x=x)
    for narrow, exact in zip(found, wide, strict=True):
        half_a_step = np.spacing(abs(narrow)).astype(np.float32) / 2
        assert (abs(narrow - exact) <= half_a_step + 1e-6 * abs(exact).max()).all()


def test_f32_statistics_are_not_rounded_to_an_f16_input():
    """In f16 the first variance is infinite, and the second mean is 1000."""
    statistics = {"one": [1.0, 1], "zero": [0.0, 0], "mean": [0, 1000.2], "variance": [1e6, 1]}
    body = "y = BatchNormalization<epsilon=0.0>(x, one, zero, mean, variance)"
    [y] = run(build("float16[1, 2] x", body, **statistics), x=np.float16([[2000, 1000]]))
    np.testing.assert_allclose(y, [[2, -0.2]], 1e-3)


@pytest.mark.parametrize(
    ("steps", "formula"),
    [
        ("a = Mul(i, k)  h = Mul(a, k)", lambda i, k: i * k * k),
        (
            "a = Mul(i, k)  b = Add(a, k)  c = Mul(b, k)  h = Mul(c, k)",
            lambda i, k: (i * k + k) * k * k,
        ),
        ("a = Mul(i, i)  b = Mul(a, a)  c = Mul(b, b)  h = Mul(c, c)", lambda i, k: i**16),
        ("a = Mul(n, k)  b = Mul(a, k)  h = Add(b, i)", lambda i, k: np.int64([20]) * k * k + i),
    ],
)
def test_a_hash_of_positions_wraps(steps, formula):
    body = f"n = Size(x)  i = Range(zero, n, one)  {steps}  y = Mod(h, m)"
    model = build("float[size] x", body, zero=0, one=1, k=1103515245, m=1000)
    np.testing.assert_array_equal(
        run(model, x=normal(20))[0], formula(np.arange(20), 1103515245) % 1000
    )


def test_a_tile_of_2_to_the_40_stops_at_the_end_of_its_tensor():
    """Four sizes of unknown value are priced as large, and a proof about that tile overflowed."""
    body = "p = Pad(x, pads)  f = Reshape(p, all)  y = Concat<axis=0>(z, f)"
    model = build("float[1, 1, 1, 1] x, int64[8] pads, float[n] z", body, all=[-1])
    x, z = normal(1, 1, 1, 1), normal(3)
    y = plait.compile(model, threads=1)(x, np.array([2, 0, 0, 0, 2, 0, 0, 0]), z)
    np.testing.assert_array_equal(y, [*z, 0, 0, x.item(), 0, 0])


@pytest.mark.parametrize(
    "bounds", [(2**60, 2**60 + 3, 1), (0, 2**62 + 1, 2**61), (I64_MAX, I64_MIN, -(2**62))]
)
def test_a_constant_range_of_large_integers_has_its_exact_length(bounds):
    start, stop, step = bounds
    [y] = run(build("", "y = Range(start, stop, step)", start=start, stop=stop, step=step))
    assert y.tolist() == list(range(*bounds))


@pytest.mark.parametrize("extreme", [I64_MIN, I64_MAX])
@pytest.mark.parametrize(
    ("op", "formula", "other"),
    [("Equal", np.equal, I64_MAX), ("Less", np.less, -5), ("Min", np.minimum, I64_MAX - 1)],
)
def test_a_choice_between_a_position_and_an_extreme_is_compared_exactly(
    op, formula, other, extreme
):
    body = "n = Size(x)  i = Range(zero, n, one)  late = Greater(i, one)"
    body += f"  w = Where(late, extreme, i)  y = {op}(w, other)"
    model = build("float[size] x", body, zero=0, one=1, other=other, extreme=extreme)
    [y] = run(model, x=normal(4))
    np.testing.assert_array_equal(y, formula([0, 1, extreme, extreme], other))


def test_the_evaluator_takes_an_output_that_is_listed_twice():
    model = build("float[2] x", "z = Neg(x)  y = Relu(z)", "y, x, y")
    found = plait.evaluate(model, {"x": np.float32([-1, 2])}, extra_outputs=["z", "y", "z"])
    np.testing.assert_equal(found, {"y": [1, 0], "x": [-1, 2], "z": [1, -2]})


def test_a_transposed_band_is_not_cut_by_a_condition_on_its_own_rows():
    body = "t = Transpose<perm = [1, 2, 0]>(x)  two = SequenceConstruct(t, t)"
    body += "  three = SequenceInsert(two, t, i)  rest = SequenceErase(three, j)"
    body += "  one = SequenceAt(rest, k)  y = Transpose<perm = [1, 0, 2]>(one)"
    x = normal(35, 3, 18)
    model = build("float[a, b, c] x, int64 i, int64 j, int64 k", body)
    [y] = run(model, x=x, i=np.array(-2), j=np.array(0), k=np.array(-1))
    np.testing.assert_array_equal(y, x.transpose(2, 1, 0))


@pytest.mark.parametrize("width", [0, 1, 7])
def test_a_border_of_one_byte_is_stored_under_a_mask(width):
    body = "left, right = Split<axis = 1>(x, sizes)  y = Pad(left, pads)"
    x = normal(2, 7) > 0
    model = build("bool[2, 7] x, int64[2] sizes", body, pads=[1, 1, 0, 1])
    [y] = run(model, x=x, sizes=np.array([width, 7 - width]))
    np.testing.assert_array_equal(y, np.pad(x[:, :width], [(1, 0), (1, 1)]))


def test_a_sum_of_pieces_of_which_only_some_divide():
    body = "at = NonZero(x)  all = Concat<axis = 0>(at, at, more)  y = ReduceSum<keepdims = 0>(all)"
    x, more = normal(24, 3), np.arange(144).reshape(2, 72)
    [y] = run(build("float[24, n] x, int64[2, m] more", body), x=x, more=more)
    assert y == 2 * np.sum(np.nonzero(x)) + more.sum()


def test_a_sum_of_very_many_short_rows_is_accurate():
    model = build("float[n, m, k] x", "y = ReduceSum<keepdims = 0>(x, axes)", axes=[0, 2])
    [y] = run(model, x=np.full((50_000, 1, 2), 0.6126, np.float32))
    np.testing.assert_allclose(y, [0.6126 * 100_000], rtol=5e-6)


def test_a_small_call_does_not_need_the_scratch_of_a_huge_one():
    body = "t = Tile(x, repeats)  d = SpaceToDepth<blocksize = 2>(t)"
    body += "  s = Sign(d)  c = CumSum<exclusive = 1, reverse = 1>(s, axis)  y = MatMul(c, w)"
    inputs = "bfloat16[1, 97, 11, 4] x, int64[4] repeats, bfloat16[1, 388, 4, 11] w"
    model = build(inputs, body, axis=0)
    lowered = plait.explain(model, "lowered", threads=1)
    lines = [
        int(n) for line in re.findall(r"let lines.*", lowered) for n in re.findall(r"\d+", line)
    ]
    assert 64 * max(lines) < 2**28


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("length", ["5", "n"])
def test_a_mean_of_integers_is_exact_though_their_sum_overflows(dtype, length):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    rng = np.random.default_rng(0)
    x = np.concatenate(
        [
            np.array([[most] * 5, [least] * 5, [most] * 4 + [least]], dtype),
            rng.integers(least, most, (100, 5), dtype),
            rng.integers(max(least, -9), 9, (100, 5), dtype),
        ]
    )
    model = build(f"{dtype}[m, {length}] x", "y = ReduceMean<keepdims = 0>(x, axes)", axes=[1])
    [y] = run(model, x=x)
    assert y.dtype == dtype
    assert y.tolist() == [math.trunc(Fraction(sum(row), 5)) for row in x.tolist()]


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize(("name", "dtype"), [("double", "f8"), ("float", "f4")])
@pytest.mark.parametrize("between", ["Identity", "Relu"])
@pytest.mark.parametrize(("rows", "width", "depth"), [(2, 31, 2), (6, 20, 8), (8, 50, 100)])
def test_a_product_reads_another_through_a_reshape(
    target, name, dtype, between, rows, width, depth
):
    x, v, w = (normal(*shape).astype(dtype) for shape in [(rows, 3), (3, width), (depth, 97)])
    body = f"p = MatMul(x, v)  q = {between}(p)  r = Reshape(q, shape)  y = MatMul(r, w)"
    model = build(f"{name}[{rows}, 3] x", body, v=v, w=w, shape=[-1, depth])
    first = np.maximum(x @ v, 0) if between == "Relu" else x @ v
    y = plait.compile(model, target, threads=1)(x)
    np.testing.assert_allclose(y, first.reshape(-1, depth) @ w, rtol=1e-4, atol=1e-4)


def test_half_of_a_wide_masked_load_stays_masked_with_avx2():
    body = "top, y = MaxPool<kernel_shape = [3, 3], pads = [0, 2, 2, 1]>(x)"
    model, x = build("double[1, 2, 2, 3] x", body), normal(1, 2, 2, 3).astype("f8")
    y = plait.compile(model, "cpu:x86-64-v3", threads=1)(between_guards(x, at_start=False))
    np.testing.assert_array_equal(y, plait.evaluate(model, {"x": x})["y"])
