"""Each node gives what its definition gives, however it is fused with its neighbours."""

import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.platforms import EMULATED, POCL, REAL, on

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def run(target, model, *inputs):
    return plait.compile(model, target)(*inputs)


@case
def equal_products_cancel(target):
    body = "p = Mul(a, a)  q = Mul(b, b)  d = Sub(p, q)  y = Sqrt(d)"
    a = normal(200)
    assert not run(target, build("float[n] a, float[n] b", body), a, -a).any()


@case
def a_sum_takes_another_nodes_products_rounded(target):
    a, b = normal(40, 1, 1), normal(1, 48, 1)
    a, b = np.concatenate([a, -a], 2), np.concatenate([b, b], 2)
    body = "p = Mul(a, b)  t = Transpose<perm=[1,0,2]>(p)  y = ReduceSum(t, last)"
    assert not run(target, build("float[40,1,2] a, float[1,48,2] b", body, last=[2]), a, b).any()


@case
def every_reader_sees_one_product(target):
    body = "p = Mul(x, k)  top = ReduceMax(p)  d = Sub(p, top)  y = ReduceMax(d)"
    assert run(target, build("float[n] x", body, k=1e9 / 7), normal(300)).item() == 0


@case
def exp_goes_through_the_denormals(target):
    x = np.float32([0, -80, -87.2, -90, -95])
    for first in ("Exp", "Softmax"):
        y = run(target, build("float[5] x", f"e = {first}(x)  y = Log(e)"), x)
        np.testing.assert_allclose(y, x, atol=1e-3)


@case
def an_f16_overflow_is_seen(target):
    body = "s = Mul(x, x)  bad = IsInf(s)  y = Where(bad, top, s)"
    model = build("float16[4] x", body, top=np.float16(60000))
    y = run(target, model, np.float16([3, 200, 260, -400]))
    np.testing.assert_array_equal(y, [9, 40000, 60000, 60000])


@case
def narrow_floats_are_rounded_for_sharp_readers(target):
    body = """s = Mul(x, k)  r = Reshape(s, flat)  whole = Floor(r)  part = Sub(s, whole)
        same = Equal(s, t)  rest = Mod<fmod=1>(s, k)  even = Round(s)"""
    x, k = np.arange(1, 600).astype(np.float16), np.float16(0.1)
    model = build(
        "float16[n] x, float16[n] t", body, "whole, part, same, rest, even", k=k, flat=[-1]
    )
    s = x * k
    expected = [np.floor(s), s - np.floor(s), s == s, np.fmod(s, k), np.round(s)]
    for found, wanted in zip(run(target, model, x, s), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@case
def narrow_floats_that_round_alike_are_ties(target):
    x = np.float16([0, 1e-4, 3e-4, 2e-4])
    for body in ("y = ArgMax(s)", "top, y = TopK(s, first)"):
        model = build("float16[4] x", f"s = Add(x, one)  {body}", one=np.float16(1), first=[1])
        assert run(target, model, x).tolist() == [0]


@case
def a_nodes_own_tests_do_not_round_its_steps(target):
    x = (normal(300, 5) * 4).astype(np.float16)
    for operator, feed in [
        ("Softplus", x - 9),
        ("LogSoftmax", x),
        ("LpNormalization", x * 0 + 5e4),
    ]:
        narrow, wide = (
            run(target, build(f"{kind}[300,5] x", f"y = {operator}(x)"), feed.astype(dtype))
            for kind, dtype in [("float16", np.float16), ("float", np.float32)]
        )
        np.testing.assert_array_equal(narrow, wide.astype(np.float16))


@case
def a_sharp_reader_rounds_only_the_result_of_a_node(target):
    x = normal(300, 3).astype(np.float16)
    alone = run(target, build("float16[300,3] x", "y = LpNormalization(x)"), x)
    read = build("float16[300,3] x", "y = LpNormalization(x)  z = Floor(y)", "y, z")
    np.testing.assert_array_equal(run(target, read, x)[0], alone)


@case
def sigmoid_goes_through_the_denormals(target):
    x = np.float32([*np.linspace(-110, 110, 999), -np.inf, np.inf, np.nan])
    y = run(target, build("float[n] x", "y = Sigmoid(x)"), x)
    np.testing.assert_allclose(y, 1 / (1 + np.exp(-x.astype(np.float64))), 5e-7, 3e-45)


@case
def mish_goes_through_the_denormals(target):
    x = np.float32([*np.linspace(-110, 30, 999), 3e38, np.inf])
    expected = x * np.tanh(np.logaddexp(0, x.astype(np.float64)))
    np.testing.assert_allclose(
        run(target, build("float[n] x", "y = Mish(x)"), x), expected, 1e-6, 3e-45
    )


@case
def a_key_that_is_hidden_does_not_show(target):
    inputs = ", ".join(f"float[1,2,20,16] {name}" for name in "qkv")
    program = plait.compile(build(inputs, "y = Attention<is_causal=1>(q, k, v)", opset=23), target)
    q, k, v = (normal(1, 2, 20, 16, seed=seed) for seed in range(3))
    clean = program(q, k, v)
    k[:, 0, 19], k[:, 1, 19] = np.nan, np.inf
    np.testing.assert_allclose(program(q, k, v)[:, :, :19], clean[:, :, :19], atol=1e-6)


@case
def a_weighted_mean_of_huge_values_is_finite(target):
    inputs = "float[m,16] q, float[16,n] k, float[n,16] v"
    for scores in ("MatMul(q, k)", "Expand(zero, shape)"):
        body = f"s = {scores}  p = Softmax(s)  y = MatMul(p, v)"
        program = plait.compile(build(inputs, body, zero=0.0, shape=[20, 300]), target)
        y = program(normal(20, 16) / 99, normal(16, 300), np.full((300, 16), 3e38, np.float32))
        np.testing.assert_allclose(y, np.full((20, 16), 3e38), 1e-5)


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize("name", CASES)
def test_on_a_cpu(target, name):
    CASES[name](target)


@pytest.mark.parametrize("name", CASES)
@on(*POCL, *EMULATED, *REAL)
def test_on_a_device(target, name):
    CASES[name](target)


@pytest.mark.parametrize("channels", [3, 64])
def test_a_nan_stays_in_its_windows_when_taps_are_taken_in_pairs(channels):
    w = normal(64, channels, 3, 3)
    model = build(f"float[1, {channels}, h, w] x", "y = Conv<pads = [1, 1, 1, 1]>(x, k)", k=w)
    x = normal(1, channels, 9, 9)
    x[0, 1, 4, 6] = np.nan
    expected = np.zeros((1, 64, 9, 9), bool)
    expected[:, :, 3:6, 5:8] = True
    np.testing.assert_array_equal(np.isnan(plait.compile(model, precision="bf16")(x)), expected)


def test_a_single_padded_element_is_rounded_for_a_product():
    taps = np.arange(8, dtype="f4").reshape(4, 1, 1, 2)
    model = build("float[1, 1, 1, 1] x", "y = Conv<pads = [0, 1, 0, 1]>(x, taps)", taps=taps)
    y = plait.compile(model, precision="bf16")(np.full((1, 1, 1, 1), 3, "f4"))
    np.testing.assert_array_equal(y[0, :, 0], 3 * taps[:, 0, 0, ::-1])


@pytest.mark.parametrize("reader", ["Cast<to = 1>", "Floor"])
def test_folding_a_few_elements_of_a_large_constant_rounds_as_a_run_does(reader):
    a, b = np.full((100, 2), 1023, "f2"), np.float16([0.8, 0.9])
    body = f"s = Add(a, b)  r = {reader}(s)  y = Slice(r, first, last)"
    assert plait.compile(build("", body, a=a, b=b, first=[0], last=[1]))().tolist() == [[1024] * 2]
