"""Guarded shortcuts: whatever computes a sum, nothing but its order may show."""

import json

import numpy as np
import onnx
import pytest

import plait
from compiler.convolutions import (
    assert_like_the_plain_sum,
    convolution,
    has_shortcut,
    in_double,
    normal,
)

TARGETS = ["cpu", "cpu:x86-64-v3"]
CHANNELS = 64
WEIGHTS = normal(CHANNELS, CHANNELS, 3, 3) / 24


def plain_share(model, inputs):
    kernels = plait.report(model, inputs, profile=True).data["kernels"]
    return sum(k["plain_terms"] for k in kernels) / sum(k["guarded_terms"] for k in kernels)


def one_pixel(value, channels=slice(None)):
    def spoil(x):
        x[:, channels, 9, 14] = x[:, channels, 0, -1] = value
        return x

    return spoil


def where(kept):
    return lambda x: x * kept(*np.indices(x.shape[1:]))


def scattered(x, shape):
    return np.random.default_rng(1).random([x.shape[0], *shape])


FEEDS = {
    "NaN": one_pixel(np.nan, 3),
    "infinity": one_pixel(-np.inf, 5),
    "no data": one_pixel(-1e9),
    "one hot channel of a pixel": one_pixel(3e3, 7),
    "an outlier that is not far out": one_pixel(30),
    "a patch of zeros": where(lambda _, y, x: (y < 6) | (x > 10)),
    "one term in each window": where(lambda c, y, x: (c == 0) & (y % 3 == 0) & (x % 3 == 0)),
    "a sparse mask": lambda x: np.ones_like(x) * (scattered(x, (1, *x.shape[2:])) < 0.05),
    "few terms": lambda x: x * (scattered(x, x.shape[1:]) < 0.01),
    "unlike pixels": lambda x: x * 1e-6 ** scattered(x, (1, *x.shape[2:])),
    "unlike channels": lambda x: x * 1e-12 ** scattered(x, (CHANNELS, 1, 1)),
    "huge": lambda x: x * 3e37,
    "tiny, with zeros": lambda x: where(lambda _, y, __: y < 6)(x) * 1e-30,
}


@pytest.fixture(
    scope="module", params=[(t, s) for t in TARGETS for s in ("2,64,22,19", "n,64,h,w")]
)
def winograd(request):
    target, shape = request.param
    model = convolution(shape, WEIGHTS, 1)
    assert has_shortcut(model, target=target)
    return plait.compile(model, target)


@pytest.mark.parametrize("feed", FEEDS)
def test_a_convolution_heeds_only_its_own_windows(winograd, feed):
    x = FEEDS[feed](normal(2, CHANNELS, 22, 19)).astype(np.float32)
    assert_like_the_plain_sum(winograd(x), x, WEIGHTS)


def test_a_single_term_is_exact(winograd):
    x = FEEDS["one term in each window"](np.ones((2, CHANNELS, 22, 19), np.float32))
    np.testing.assert_array_equal(winograd(x), in_double(x, WEIGHTS, 1))


def test_a_bad_pixel_stays_in_its_windows_through_a_chain():
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18]>
        main (float[1,64,28,28] x) => (float[?,?,?,?] y) <int64[8] pads = {0,0,1,1,0,0,1,1}> {
            a = Conv<pads=[1,1,1,1]>(x, w)  b = Relu(a)
            c = Pad<mode="reflect">(b, pads)  d = Conv(c, w)  y = Add(d, x)
        }"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    assert plait.explain(model, stage="optimized").count("guarded(") == 2
    x = FEEDS["NaN"](normal(1, CHANNELS, 28, 28))
    y = plait.compile(model)(x)
    assert np.isnan(y).sum() == (25 + 9) * CHANNELS
    np.testing.assert_allclose(y, plait.compile(model, exact=True)(x), atol=2e-5)


def with_column(values):
    weights = WEIGHTS.copy()
    weights[17] = values
    return weights


CENTRE = np.pad([[1]], 1)
UNFIT_WEIGHTS = {
    "whole numbers": np.round(WEIGHTS * 2400),
    "large whole numbers": np.round(WEIGHTS * 240000),
    "sixteenths": np.round(WEIGHTS * 2400) / 16,
    "one column of ones": with_column(1),
    "half zeros": WEIGHTS * (normal(64, 64, 9).reshape(WEIGHTS.shape) > 0),
    "a row of taps that is nearly zero": WEIGHTS * np.array([[1e-4], [1], [1]]),
    "the identity and some noise": WEIGHTS / 100 + np.eye(CHANNELS)[..., None, None] * CENTRE,
    "an infinity": with_column(np.inf),
    "a NaN": with_column(np.nan),
    "huge": WEIGHTS * 1e30,
}


@pytest.mark.parametrize("name", UNFIT_WEIGHTS)
def test_unfit_weights_get_no_shortcut(name):
    assert not has_shortcut(convolution("1,64,28,28", UNFIT_WEIGHTS[name].astype(np.float32), 1))


def test_scales_of_whole_columns_and_channels_do_no_harm():
    scales = np.geomspace(1e-5, 1e4, CHANNELS, dtype=np.float32)[:, None, None]
    weights = WEIGHTS * scales * scales[::-1, None]
    weights[3] = weights[:, 5] = 0
    model = convolution("1,64,28,28", weights, 1)
    x = normal(1, CHANNELS, 28, 28) / scales
    assert plain_share(model, {"x": x}) == 0
    program = plait.compile(model)
    for feed in (x, x * scales, FEEDS["a patch of zeros"](x), one_pixel(1e38, 5)(x.copy())):
        assert_like_the_plain_sum(program(feed), feed, weights)


def test_a_window_at_the_border_may_hold_only_weak_taps():
    weights = WEIGHTS * np.float32([0.09, 0.09, 1])
    model = convolution("8,64,22,19", weights, 2)
    assert has_shortcut(model)
    x = normal(8, CHANNELS, 22, 19) * (normal(8, CHANNELS, 418).reshape(8, -1, 22, 19) > 0.7)
    assert_like_the_plain_sum(plait.compile(model)(x), x, weights, 2)


def test_the_profile_counts_the_plain_form(save, command, tmp_path):
    model = convolution("1,64,28,28", WEIGHTS, 1)
    x = np.maximum(normal(1, CHANNELS, 28, 28), 0)
    assert plain_share(model, {"x": x}) == plain_share(model, {"x": 0 * x}) == 0
    assert 0 < plain_share(model, {"x": FEEDS["NaN"](x)}) < 0.2

    np.save(tmp_path / "x.npy", x * np.nan)
    line = ["bench", save(model), "--input", "x=x.npy", "--runs", 1, "--profile"]
    assert "100.00% of their terms took the plain form" in command(*line).stdout
    kernels = json.loads(command(*line, "--json").stdout)["profile"]
    assert sum(kernel["plain_terms"] for kernel in kernels) >= 28 * 28 * WEIGHTS.size


def attention(queries, keys, weights="w = Identity(p)"):
    return onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 18]>
        main (float[3,{queries},16] q, float[3,16,{keys}] k, float[3,{keys},40] v)
            => (float[?,?,?] y) <float zero = {{0}}>
            {{ s = MatMul(q, k)  p = Softmax(s)  {weights}  y = MatMul(w, v) }}"""
    )


def attend(q, k, v):
    with np.errstate(invalid="ignore"):
        scores = q.astype(np.float64) @ k
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        weights = (powers / powers.sum(-1, keepdims=True)).astype(np.float32)
        return (weights[..., None] * v[:, None].astype(np.float64)).sum(-2)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("sizes", "queries"), [((1, 70), 1), ((33, 70), 33), ("mn", 2), ("mn", 33)]
)
def test_attention_overflows_only_where_the_model_does(target, sizes, queries):
    model = attention(*sizes)
    assert has_shortcut(model, target=target)
    q, k, v = normal(3, queries, 16) / 20, normal(3, 16, 70), normal(3, 70, 40)
    v[0, :, 7] = 3e38
    v[1, 9, 30] = np.inf
    q[2, 0, 0] = np.nan
    y = plait.compile(model, target)(q, k, v)
    np.testing.assert_allclose(y, attend(q, k, v), rtol=1e-5, atol=1e-6)


def test_weights_that_drop_their_nan_still_meet_the_values():
    model = attention(9, 70, "bad = IsNaN(p)  w = Where(bad, zero, p)")
    q, k, v = normal(3, 9, 16), normal(3, 16, 70), normal(3, 70, 40)
    assert plain_share(model, {"q": q, "k": k, "v": v}) == 0
    q[:, 4] = np.nan
    v[0, 2, 5] = np.inf
    row = plait.compile(model)(q, k, v)[:, 4]
    np.testing.assert_array_equal(row, np.where(np.isinf(v).any(1), np.nan, 0))
