"""Edges of the operators' meanings, and the forms that they had in older opsets."""

import numpy as np
import pytest

import plait
from support.graphs import I64_MAX, I64_MIN, assert_like_onnxruntime, assert_results, build, normal


def f32(values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, 'y = Upsample<scales=[1.0, 1.0, 2.0, 1.5], mode="nearest">(x)'),
        (9, 'y = Upsample<mode="linear">(x, scales)'),
        (10, "y = Resize(x, scales)"),
        (11, "y = Resize(x, nothing, nothing, sizes)"),
        (9, "y = Slice<starts=[1, -3], ends=[100, -1], axes=[1, 3]>(x)"),
        (10, "y = Pad<pads=[0, 1, 0, 2, 0, 0, 1, -1], value=1.5>(x)"),
        (10, "y = Clip<min=-0.5>(x)"),
        (11, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis=2>(x)"),
        (11, "u = Unsqueeze<axes=[0, -1]>(x)  y = Squeeze<axes=[5]>(u)"),
        (11, "u = Unsqueeze<axes=[2]>(x)  y = Squeeze(u)"),
        (11, "a, y = Split<axis=1, split=[1, 3]>(x)"),
        (11, "y = ReduceSum<axes=[1, -1]>(x)"),
        (13, "y = ReduceMax<axes=[0], keepdims=0>(x)"),
        (13, "y = ReduceSum<noop_with_empty_axes=1>(x)"),
        (7, "y = Dropout<ratio=0.5>(x)"),
        (7, "y = BatchNormalization<spatial=1>(x, four, four, four, four)"),
    ],
)
def test_older_opsets(opset, body):
    lists = {"scales": [1, 1, 2.0, 3], "sizes": [2, 4, 6, 3], "four": [1, 2, 3, 0.5]}
    assert_like_onnxruntime(build("float[2, 4, 3, 6] x", body, "y", opset, nothing=[], **lists))


def test_group_normalization_scaled_whole_groups_in_opset_18():
    body = "y = GroupNormalization<num_groups=2>(x, g, b)"
    x, g, b = normal(3, 6, 5), f32([[2], [-1]]), f32([[0.5], [3]])
    groups = x.reshape(3, 2, 15)
    y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    program = plait.compile(build("float[3, 6, 5] x", body, opset=18, g=g[:, 0], b=b[:, 0]))
    assert_results(program, {"x": x}, (y * g + b).reshape(x.shape))


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "Sign": np.sign,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(0, x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("element", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_functions_keep_their_relative_accuracy(name, element, dtype):
    sizes = [*np.geomspace(1e-20, 1e30, 200), *np.linspace(0, 3, 97), 0.9999, 1.0001, 89, np.inf]
    x = np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(np.longdouble)).astype(dtype)
    program = plait.compile(build(f"{element}[n] x", f"y = {name}(x)", opset=29))
    limits = np.finfo(dtype)
    assert_results(program, {"x": x}, expected, rtol=16 * limits.eps, atol=limits.tiny)


@pytest.mark.parametrize("name", ["Asin", "Asinh", "Atan", "Atanh", "Sin", "Sinh", "Tan", "Tanh"])
def test_odd_functions_keep_the_sign_of_zero(name):
    y = plait.compile(build("float[2] x", f"y = {name}(x)"))(f32([0.0, -0.0]))
    assert y.tolist() == [0, 0]
    assert np.signbit(y).tolist() == [False, True]


@pytest.mark.parametrize("exponent", [0.0, 1.0, 2.0, 3.0, 7.0, -1.0, -2.0, 0.5, -0.5, 1.7, 11.0])
def test_constant_powers(exponent):
    x = f32([0, 0.25, -0.75, 1, -1, 3, -20, np.inf, np.nan])
    with np.errstate(all="ignore"):
        expected = x.astype(np.float64) ** exponent
    program = plait.compile(build("float[9] x", "y = Pow(x, e)", e=exponent))
    assert_results(program, {"x": x}, expected, atol=0)


@pytest.mark.parametrize("exponent", [0.5, -0.5, 2.0, 3.0, -1.0, -2.0, -3.0, -8.0])
@pytest.mark.parametrize(("element", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_constant_powers_at_the_ends_of_the_range(exponent, element, dtype):
    limits = np.finfo(dtype)
    results = np.longdouble([limits.tiny / 64, limits.tiny, limits.max / 1.1])
    with np.errstate(all="ignore"):
        sizes = [0, np.inf, limits.max, limits.smallest_subnormal, *results ** (1 / exponent)]
        x = np.array(sizes).astype(dtype)
        x = np.concatenate([x, -x])
        # With an array of exponents, NumPy takes no square root in place of the power.
        expected = np.power(np.longdouble(x), np.full(len(x), exponent)).astype(dtype)
    y = plait.compile(build(f"{element}[n] x", "y = Pow(x, e)", e=exponent))(x)
    np.testing.assert_allclose(y, expected, 4 * limits.eps, limits.smallest_subnormal)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(y[is_number]), np.signbit(expected[is_number]))


def test_integer_powers_are_exact():
    a, b = np.array([3, -7, 2, -1, -1, 0, 5, -1]), np.array([39, 21, 62, 1001, 64, 0, -1, -3])
    expected = np.array([3**39, -(7**21), 2**62, -1, 1, 1, 0, -1])
    program = plait.compile(build("int64[8] a, int64[8] b", "y = Pow(a, b)"))
    assert_results(program, {"a": a, "b": b}, expected)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_powers_wrap(dtype):
    a, b = np.array([31, 31, 2, -3, 6], dtype), np.array([64, 100, 64, 2**30 + 1, 1000], dtype)
    program = plait.compile(build(f"{dtype}[5] a, {dtype}[5] b", "y = Pow(a, b)"))
    assert_results(program, {"a": a, "b": b}, a**b)


def test_div_truncates_and_mod_follows_the_divisor():
    body = "q = Div(a, b)  r = Mod(a, b)  q8 = Div(a, eight)  r8 = Mod(a, eight)"
    a, b = np.array([17, -17, 17, -17, -3, -24]), np.array([3, 3, -3, -3, 7, 6])
    program = plait.compile(build("int64[6] a, int64[6] b", body, "q, r, q8, r8", eight=8))
    assert_results(program, {"a": a, "b": b}, np.int64(a / b), a % b, np.int64(a / 8), a % 8)


def test_casts_in_a_row_each_lose_what_they_lose():
    body = """i = Cast<to=7>(x)  whole = Cast<to=1>(i)  b = Cast<to=9>(i)  flag = Cast<to=1>(b)
              small = Cast<to=3>(i)  wrapped = Cast<to=7>(small)"""
    x = f32([0.9, -0.9, -2.5, 130.5, 1025])
    program = plait.compile(build("float[5] x", body, "whole, flag, wrapped"))
    assert_results(program, {"x": x}, np.trunc(x), [0, 0, 1, 1, 1], np.array([0, 0, -2, -126, 1]))


def test_nan_survives_comparisons():
    body = "a = Max(x, one)  b = Relu(x)  c = Clip(x, one)  d = ReduceMin(x)  e = ArgMax(x)"
    x = normal(21)
    x[[4, 20]] = np.nan
    program = plait.compile(build("float[21] x", body, "a, b, c, d, e", one=1.0))
    high = np.maximum(x, 1)
    assert_results(program, {"x": x}, high, np.maximum(x, 0), high, [np.nan], np.array([4]))


def test_ties_between_extremes():
    body = "a = ArgMax<axis=1>(x)  b = ArgMax<axis=1, select_last_index=1>(x)"
    x = f32([np.arange(41) % 9, np.full(41, -np.inf)])
    program = plait.compile(build("float[2, 41] x", body, "a, b"))
    assert_results(program, {"x": x}, np.array([[8], [0]]), np.array([[35], [40]]))


def test_inner_exponentials_do_not_overflow():
    body = "a = LogSoftmax(x)  b = Softmax(x)  c = ReduceLogSumExp(x, last)"
    x = f32([[500, 499, -30], [-700, -701, -np.inf]])
    total = np.logaddexp.reduce(x.astype(np.float64), axis=1, keepdims=True)
    program = plait.compile(build("float[2, 3] x", body, "a, b, c", last=[1]))
    assert_results(program, {"x": x}, x - total, np.exp(x - total), total)


def test_layer_norm_with_a_mean_that_dwarfs_the_spread():
    spread = np.arange(32) % 5 / 2
    x = f32([spread + 2000, spread - 4000])
    program = plait.compile(build("float[2, 32] x", "y = LayerNormalization(x, g)", g=[1.0] * 32))
    y = (spread - spread.mean()) / np.sqrt(spread.var() + 1e-5)
    assert_results(program, {"x": x}, [y, y])


def test_attention_with_rows_that_are_masked_wholly_or_at_first():
    inputs = "float[1, 1, 3, 4] q, float[1, 1, 90, 4] k, float[1, 1, 90, 4] v, bool[3, 90] mask"
    program = plait.compile(build(inputs, "y = Attention(q, k, v, mask)", opset=23))
    q, k, v = normal(1, 1, 3, 4), normal(1, 1, 90, 4), normal(1, 1, 90, 4, seed=1)
    mask = np.arange(90) >= np.array([[90], [75], [0]])
    weights = np.exp(q @ k.swapaxes(2, 3) / 2) * mask
    y = weights @ v / np.maximum(weights.sum(3, keepdims=True), 1e-30)
    assert_results(program, {"q": q, "k": k, "v": v, "mask": mask}, y)


def test_explicit_zeros_are_not_a_pools_own_padding():
    body = "p = Pad(x, pads)  y = MaxPool<kernel_shape=[2], strides=[2]>(p)"
    program = plait.compile(build("float[1, 1, 4] x", body, pads=[0, 0, 1, 0, 0, 1]))
    assert_results(program, {"x": f32([[[-1, -2, -3, -4]]])}, [[[0, -2, 0]]])


def test_cells_beyond_the_padding_are_never_counted():
    pool = (
        "AveragePool<kernel_shape=[4], strides=[2], pads=[1, 0], ceil_mode=1, count_include_pad=1>"
    )
    program = plait.compile(build("float[1, 1, 6] x", f"y = {pool}(x)"))
    assert_results(program, {"x": f32([[[1, 2, 3, 4, 5, 6]]])}, [[[6 / 4, 14 / 4, 15 / 3]]])


def test_a_scale_means_the_ratio_that_it_approximates():
    resize = 'Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">'
    body = f'a = {resize}(x, "", third)  b = {resize}(x, "", most)'
    program = plait.compile(build("float[n] x", body, "a, b", third=[1 / 3], most=[0.7]))
    x = normal(30)
    assert_results(program, {"x": x}, x[::3], x[np.arange(21) * 10 // 7])


GATHERS = ["Gather(x, i)", "GatherElements(x, j)", "GatherND(x, j)"]


def gather(call):
    body = f"j = Unsqueeze(i, one)  z = {call}  y = Flatten<axis=0>(z)"
    return build("float[n, 1] x, int64[m] i", body, one=[1])


@pytest.mark.parametrize("call", GATHERS)
def test_negative_indices_count_from_the_end(call):
    x, i = normal(5, 1), np.array([-5, 4, -1, 0, -2])
    assert_results(plait.compile(gather(call)), {"x": x, "i": i}, x[i].T)


@pytest.mark.parametrize("call", GATHERS)
@pytest.mark.parametrize("pinned", [False, True])
def test_an_index_out_of_range_is_reported_as_it_was_given(call, pinned):
    for n in (1, 5):
        program = plait.compile(gather(call), dims={"n": n} if pinned else {})
        for bad in (n, -n - 1, I64_MAX, I64_MIN):
            message = f'"z": index {bad} is out of range for axis 0, which has {n} elements'
            with pytest.raises(plait.InputError, match=message):
                program.run({"x": normal(n, 1), "i": np.array([0, bad, 0])})


def test_an_empty_axis_takes_only_no_indices():
    program = plait.compile(gather("Gather(x, i)"))
    assert_results(program, {"x": normal(0, 1), "i": np.zeros(0, np.int64)}, np.zeros((1, 0)))
    with pytest.raises(plait.InputError, match="is empty"):
        program.run({"x": normal(0, 1), "i": np.array([0])})


def test_outputs_that_no_node_computes():
    model = build("float[3] x", "y = Relu(x)  copy = Identity(y)", "x, t, y, copy", t=[4.0, 5])
    x = f32([1, -2, 3])
    assert_results(plait.compile(model), {"x": x}, x, [4, 5], [1, 0, 3], [1, 0, 3])


def test_the_log_of_a_sum_of_exponentials_keeps_small_terms_and_special_values():
    body = "e = Exp(x)  s = ReduceSum(e, last)  y = Log(s)"
    program = plait.compile(build("float[m, n] x", body, last=[1]))
    inf, nan = np.inf, np.nan
    x = np.float32([[0, -20], [0, 0], [-50, -51], [3, 0], [0, 200], [-inf, -inf], [0, nan]])
    expected = [np.exp(-20), np.log(2), np.logaddexp(-50, -51), np.logaddexp(3, 0), inf, -inf, nan]
    assert_results(program, {"x": x}, np.array(expected)[:, None], atol=0)
    assert_results(program, {"x": x[:, :0]}, np.full((len(x), 1), -inf))
