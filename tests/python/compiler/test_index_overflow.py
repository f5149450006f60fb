"""Index arithmetic that would overflow is an error, or wraps as values do. It misleads no proof."""

import numpy as np
import pytest

import plait
from support.graphs import I64_MAX, I64_MIN, assert_results, build, normal, outputs_of


def kernel(inputs, body):
    return plait.compile(plait.parse(f"kernel k({inputs}) -> (y) {{\n {body}\n}}"))


def of_length(length):
    """An array that has a long axis and takes no memory."""
    return np.empty((0, length), np.float32)


@pytest.mark.parametrize("at", ["index(p[i]) + 1000000", "fits(index(p[i]) + 1000000)"])
def test_a_guard_on_an_index_from_data_holds_where_the_sum_wraps(at):
    program = kernel("x: f32[n], p: i64[m]", f"y[i] = x[{at}] if 0 <= {at} and {at} < n else 0")
    p = np.array([-999_999, I64_MAX, I64_MAX - 999_999, I64_MIN])
    np.testing.assert_array_equal(program(normal(4), p), [normal(4)[1], 0, 0, 0])

    program = kernel(
        "x: f32[n], p: i64[m]", f"y[i] = x[{at}] if index(p[i]) >= 0 and {at} < n else 0"
    )
    with pytest.raises(plait.InputError, match="out of range"):
        program(normal(4), np.array([I64_MAX]))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("p[i] < n - 5", lambda p: p < -2),
        ("p[i] > n + 5", lambda p: p > 8),
        ("p[i] + i > i", lambda p: p + np.arange(3) > np.arange(3)),
        ("p[i] * n // n", lambda p: p * 3 // 3),
        ("index(i64(n) << 61) < 0x5000000000000000 and p[i] != 1", lambda p: np.zeros(3, bool)),
    ],
)
def test_extreme_elements_beside_sizes(formula, expected):
    p = np.array([I64_MIN, I64_MAX, 0])
    np.testing.assert_array_equal(kernel("p: i64[n]", f"y[i] = {formula}")(p), expected(p))


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("y[i < a] = x[i * a * a * a // 1000]", 55_200),
        ("require a * a * a * a < n\n y[i < a] = x[i * a * a * a]", 2**16),
        ("require a * 0x10000000000 < 0x20000000000\n y[i < 2] = x[i] if a < 2 else 0", 2**24),
        ("y[i < 2] = x[i] if a < 0x4000000000000 else 0", 2**55),
    ],
    ids=["subscript", "requirement", "range-from-a-requirement", "size"],
)
def test_sizes_at_which_an_index_overflows_are_refused(body, length):
    program = kernel("x: f32[n], e: f32[0, a]", body)
    with pytest.raises(plait.InputError, match="would overflow 64 bits"):
        program(normal(4), of_length(length))
    assert program(normal(4), of_length(1))[0] == normal(4)[0]


def test_a_reshape_to_2_to_the_64_elements_is_not_one_to_none():
    body = """s = Shape<start=1>(e)  t = Concat<axis=0>(s, s, s, s)  r = Reshape(x, t)
              y = Slice(r, starts, ends)"""
    model = build("float[n] x, float[0, a] e", body, starts=[0, 0, 1, 0], ends=[1, 1, 2, 2])
    program = plait.compile(model)
    with pytest.raises(plait.InputError, match="would overflow 64 bits"):
        program(normal(0), of_length(2**16))
    assert_results(program, {"x": normal(16), "e": of_length(2)}, [[[normal(16)[2:4]]]])


def test_a_product_of_sizes_that_was_taken_to_fit_is_checked():
    body = "s = Shape<start=1>(e)  t = Mul(s, s)  y = GreaterOrEqual(t, zero)"
    program = plait.compile(build("float[0, a] e", body, zero=0))
    assert program(of_length(2**30))
    with pytest.raises(plait.InputError, match=r"Mul .*a \* a must be within 2\^62"):
        program(of_length(3 * 2**30))


def test_a_product_of_positions_and_sizes_wraps():
    body = """s = Shape<start=1>(e)  n = Size(x)  i = Range(zero, n, one)
              t = Mul(i, s)  u = Mul(t, s)  y = Less(u, zero)"""
    program = plait.compile(build("float[100] x, float[0, a] e", body, zero=0, one=1))
    assert_results(program, {"x": normal(100), "e": of_length(2**30)}, np.arange(100) << 60 < 0)


def test_the_largest_integer_over_a_size():
    body = "s = Shape(x)  t = Add(s, one)  y = Div(largest, t)"
    program = plait.compile(build("float[n] x", body, one=1, largest=I64_MAX))
    assert_results(program, {"x": normal(4)}, [I64_MAX // 5])


def test_a_slice_to_a_size_or_else_to_the_largest_integer():
    body = """s = Shape(x)  short = Less(s, four)  end = Where(short, largest, four)
              y = Slice(x, zero, end)"""
    program = plait.compile(build("float[n] x", body, zero=[0], four=[4], largest=[I64_MAX]))
    for x in (normal(3), normal(9)):
        assert_results(program, {"x": x}, x[:4])


def test_positions_in_a_flattened_tensor_need_no_check():
    """As transformers' exported masks are gathered."""
    body = """b = Shape<end=1>(x)  s = Shape<start=1>(x)  flat = Reshape(x, all)
              rows = Squeeze(b)  columns = Squeeze(s)
              i = Range(zero, rows, one)  j = Range(zero, columns, one)  down = Unsqueeze(i, all)
              first = Mul(down, s)  at = Add(first, j)  y = Gather(flat, at)"""
    model = build("float[b, s] x", body, zero=0, one=1, all=[-1])
    assert "checked<" not in plait.explain(model, "optimized")
    assert_results(plait.compile(model), {"x": normal(3, 5)}, normal(3, 5))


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
        outputs_of(model, x=normal(20))[0], formula(np.arange(20), 1103515245) % 1000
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
    [y] = outputs_of(build("", "y = Range(start, stop, step)", start=start, stop=stop, step=step))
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
    [y] = outputs_of(model, x=normal(4))
    np.testing.assert_array_equal(y, formula([0, 1, extreme, extreme], other))
