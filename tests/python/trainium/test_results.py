"""What Trainium's programs make of extreme values, and of operations that its engines lack."""

import numpy as np
import pytest

import plait
from support.graphs import build, normal
from trainium.cases import MATRIX, SPECIAL

pytestmark = pytest.mark.filterwarnings(
    "ignore::plait.SimulatedWarning", "ignore:.* encountered in:RuntimeWarning"
)

LIMITS = np.finfo(np.float32)
SIZES = np.float32([LIMITS.smallest_subnormal, LIMITS.tiny, 2.0**-46, 1, 41, 2.0**46, LIMITS.max])
EDGES = np.concatenate([np.float32(SPECIAL), SIZES, -SIZES])


def any_floats(count, seed=0):
    """Every exponent is as likely as any other."""
    return np.random.default_rng(seed).integers(2**32, size=count, dtype=np.uint32).view(np.float32)


def on_chip(inputs, body, *arrays, target="nki", **more):
    model = build(inputs, body, **more)
    assert "on the host" not in plait.explain(model, target=target)
    return plait.compile(model, target)(*arrays)


def assert_same(found, expected):
    """Down to the sign of a zero."""
    np.testing.assert_array_equal(found, expected, strict=True)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


def assert_quotients(found, expected):
    """A denormal one is rounded twice."""
    is_denormal = (np.abs(expected) < LIMITS.tiny) & (found != expected)
    assert (np.abs(found - expected)[is_denormal] <= LIMITS.smallest_subnormal).all()
    assert_same(found[~is_denormal], expected[~is_denormal])


def test_quotients_are_rounded_once():
    whole = np.arange(1, 200, dtype=np.float32)
    near_one = (np.float32(1).view(np.int32) + np.arange(-40, 40, dtype=np.int32)).view(np.float32)
    pairs = [
        np.meshgrid(EDGES, EDGES),
        np.meshgrid(near_one, near_one),
        (np.outer(whole, whole), np.tile(whole, len(whole))),
        (any_floats(20_000), any_floats(20_000, seed=1)),
        (normal(20_000), normal(20_000, seed=1)),
    ]
    a, b = (np.concatenate([x.ravel() for x in side]) for side in zip(*pairs, strict=True))
    assert_quotients(on_chip("float[n] a, float[n] b", "y = Div(a, b)", a, b), a / b)


@pytest.mark.parametrize("c", np.float32([41, 0.25, 1e-42, 2.0**-140, 3e38, 0, np.inf]))
def test_quotients_of_and_by_a_constant(c):
    x = np.concatenate([EDGES, any_floats(2000)])
    by, of = on_chip("float[n] x", "y = Div(x, c) \n z = Div(c, x)", x, outputs="y, z", c=c)
    assert_quotients(by, x / c)
    assert_quotients(of, c / x)


def test_means_and_ratios_of_whole_numbers_are_exact():
    body = "m = ReduceMean(x, axes) \n top = ReduceMax(x, axes) \n y = Div(x, top)"
    x = np.tile(np.arange(1, 200, dtype=np.float32)[:, None], 41)
    mean, ratio = on_chip(MATRIX, body, x, outputs="m, y", axes=[1])
    assert_same(mean, x[:, :1])
    assert (ratio == 1).all()


def test_ties_are_quantized_to_the_even_neighbour():
    halves = np.arange(-127, 127, dtype=np.float32) + 0.5
    body = "y = QuantizeLinear(x, scale, zero)"
    codes = on_chip("float[n] x", body, halves * 41, scale=41.0, zero=np.int8(0))
    assert_same(codes, np.rint(halves).astype(np.int8))


@pytest.mark.parametrize(("name", "function"), [("Sin", np.sin), ("Cos", np.cos)])
def test_waves_of_any_argument(name, function):
    quarters = np.float32(np.arange(-500, 500) * np.pi / 2)
    x = np.concatenate([EDGES, quarters, 100 * normal(5000), any_floats(20_000)])
    found = on_chip("float[n] x", f"y = {name}(x)", x)
    np.testing.assert_allclose(found, function(x.astype(np.float64)), rtol=3e-7, atol=2e-10)
    assert_same(found[: len(SPECIAL)], function(np.float32(SPECIAL)))


@pytest.mark.parametrize(
    ("name", "function"), [("Round", np.rint), ("Floor", np.floor), ("Ceil", np.ceil)]
)
def test_rounding_keeps_the_sign_of_a_zero(name, function):
    x = np.concatenate([EDGES, np.arange(-12, 12, dtype=np.float32) / 4, any_floats(5000)])
    assert_same(on_chip("float[n] x", f"y = {name}(x)", x), function(x))


def test_roots_and_logarithms_of_any_argument():
    x = np.concatenate([EDGES, any_floats(5000)])
    root, log = on_chip("float[n] x", "y = Sqrt(x) \n z = Log(x)", x, outputs="y, z")
    np.testing.assert_allclose([root, log], [np.sqrt(x), np.log(x)], rtol=3e-7)
    assert_same(root[: len(SPECIAL)], np.sqrt(np.float32(SPECIAL)))


def test_a_sum_of_many_steps_does_not_drift():
    y = on_chip("float[n] x", "y = ReduceMean(x)", np.full(4_000_000, 0.1, np.float32))
    np.testing.assert_allclose(y, 0.1, rtol=1e-5)


@pytest.mark.parametrize("target", ["nki:trn1", "nki:trn2"])
@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_nan_stays_in_its_row_on_the_way_to_a_product(kind, dtype, target):
    feeds = {"x": normal(161, 140).astype(dtype), "w": normal(140, 70).astype(dtype)}
    feeds["x"][5, 7], feeds["x"][130, 139] = np.nan, np.inf
    inputs = f"{kind}[m, 140] x, {kind}[140, 70] w"
    model = build(inputs, "p = Softmax(x) \n y = MatMul(p, w)")
    assert "nc_transpose" in plait.explain(model, "source", target=target)
    y = plait.compile(model, target).run(feeds)["y"]
    assert np.flatnonzero(np.isnan(y).any(1)).tolist() == [5, 130]
    assert all(result.matches for result in plait.check(model, feeds, target=target))
