"""ConvTranspose and Col2Im, against a sum of shifted copies."""

import numpy as np
import pytest

import plait
from support.graphs import assert_like_onnxruntime, assert_results, build, normal


def attributes(**values):
    return ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in values.items())


def spread(x, w, strides, dilations, pads, output_padding, group):
    rank = x.ndim - 2
    lengths, taps = np.array(x.shape[2:]), np.array(w.shape[2:])
    span = (lengths - 1) * strides + (taps - 1) * dilations + 1 + output_padding
    y = np.zeros((len(x), group, w.shape[1], *span))
    x = x.reshape(len(x), group, len(w) // group, *lengths)
    w = w.reshape(group, -1, *w.shape[1:])
    for tap in np.ndindex(*taps):
        starts = np.multiply(tap, dilations)
        cells = map(slice, starts, starts + (lengths - 1) * strides + 1, strides)
        y[..., *cells] += np.einsum("ngc...,gcm->ngm...", x, w[..., *tap])
    kept = map(slice, pads[:rank], span - pads[rank:])
    return y.reshape(len(x), group * w.shape[2], *span)[..., *kept]


@pytest.mark.parametrize(
    ("taps", "strides", "dilations", "pads", "extra", "group"),
    [
        ([16], [8], [1], [4, 4], [0], 1),
        ([5], [3], [2], [1, 0], [2], 2),
        ([4], [6], [4], [0, 1], [1], 1),
        ([2], [5], [3], [0, 0], [0], 6),
        ([2, 2], [2, 2], [1, 1], [0, 0, 0, 0], [0, 0], 1),
        ([3, 3], [2, 2], [1, 1], [1, 1, 1, 1], [1, 1], 3),
        ([3, 1, 2], [1, 2, 2], [2, 1, 2], [1, 0, 0, 2, 0, 1], [0, 1, 0], 1),
    ],
)
@pytest.mark.parametrize("last_weight", [0.5, np.inf, np.nan])
def test_conv_transpose(taps, strides, dilations, pads, extra, group, last_weight):
    window = {"strides": strides, "dilations": dilations, "pads": pads}
    window |= {"output_padding": extra, "group": group}
    w, bias = normal(6, 5, *taps), normal(5 * group)
    w.flat[-1] = last_weight
    sizes = ", ".join("abc"[: len(taps)])
    body = f"y = ConvTranspose<{attributes(**window)}>(x, w, bias)"
    program = plait.compile(build(f"float[n, 6, {sizes}] x", body, w=w, bias=bias))
    for n, lengths in [(1, (1, 1, 1)), (2, (11, 4, 3)), (0, (2, 2, 2))]:
        x = normal(n, 6, *lengths[: len(taps)])
        y = spread(x, w, **window) + bias.reshape(-1, *[1] * len(taps))
        assert_results(program, {"x": x}, y)


@pytest.mark.parametrize(
    "fit",
    [
        'auto_pad="SAME_UPPER"',
        'auto_pad="SAME_LOWER"',
        'auto_pad="VALID"',
        "output_shape=[8, 12]",
        'output_shape=[8, 12], auto_pad="SAME_UPPER"',
    ],
)
def test_automatic_pads(fit):
    body = f"y = ConvTranspose<strides=[2, 2], {fit}>(x, w)"
    assert_like_onnxruntime(build("float[2, 3, 4, 6] x, float[3, 2, 3, 5] w", body))


def test_an_infinity_reaches_only_its_own_window():
    body = "y = ConvTranspose<strides=[2]>(x, w)"
    program = plait.compile(build("float[1, 1, 3] x", body, w=[[[1.0, 2.0, 3.0]]]))
    x = np.array([[[1, np.inf, 1]]], np.float32)
    assert_results(program, {"x": x}, [[[1, 2, np.inf, np.inf, np.inf, 2, 3]]])


WEIGHTS = {
    "stored": "w = Identity(stored)",
    "converted": "w = Cast<to=1>(halves)",
    "dequantized": "w = DequantizeLinear(codes, scale)",
}


def with_weights(source, scale):
    """The weights are 1, 2 and 100 times the scale."""
    codes = np.int8([[[1, 2, 100]]])
    with np.errstate(over="ignore"):
        stored = codes * np.float32(scale)
        lists = {"stored": stored, "halves": np.float16(stored), "codes": codes, "scale": scale}
    return build("float[1, 1, 3] x", f"{source}  y = ConvTranspose(x, w)", **lists)


@pytest.mark.parametrize(
    ("kind", "scale"), [("stored", 1e37), ("converted", 1e3), ("dequantized", 1e37)]
)
def test_a_weight_that_overflows_reaches_only_its_own_cells(kind, scale):
    program = plait.compile(with_weights(WEIGHTS[kind], scale))
    x = np.ones((1, 1, 3), np.float32)
    assert_results(program, {"x": x}, [[[scale, 3 * scale, np.inf, np.inf, np.inf]]])


def test_a_weight_that_precision_makes_infinite():
    program = plait.compile(with_weights(WEIGHTS["stored"], 1000.0), precision="f16")
    y = program(np.ones((1, 1, 3), np.float32))
    assert y[0, 0, :2].tolist() == [1000, 3000]


def test_an_infinite_weight_given_at_run_time():
    program = plait.compile(build("float[1, 1, 3] x, float[1, 1, 3] w", "y = ConvTranspose(x, w)"))
    feeds = {"x": np.ones((1, 1, 3), np.float32), "w": np.float32([[[1, 2, np.inf]]])}
    assert_results(program, feeds, [[[1, 3, np.inf, np.inf, np.inf]]])


@pytest.mark.parametrize("kind", WEIGHTS)
def test_finite_weights_need_no_second_sum_over_the_taps(kind):
    assert plait.explain(with_weights(WEIGHTS[kind], 0.5), "graph").count("sum(") == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("group=2", "must be a multiple of 2"),
        ("pads=[4, 4]", "negative size"),
        ("output_padding=[0, 0]", "must have 1 entries"),
        ("strides=[0]", "strides and dilations must be from 1"),
    ],
)
def test_bad_windows(given, message):
    model = build("float[1, 3, 4] x, float[3, 2, 3] w", f"y = ConvTranspose<{given}>(x, w)")
    with pytest.raises(plait.ModelError, match=message):
        plait.compile(model)


def test_col2im():
    body = "y = Col2Im<strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 2]>(x, image, block)"
    model = build("float[n, 18, 24] x", body, image=[7, 6], block=[3, 2])
    assert_like_onnxruntime(model, {"n": 1}, {"n": 3})
    with pytest.raises(plait.ModelError, match="the blocks must have the shape"):
        plait.compile(build("float[n, 18, 25] x", body, image=[7, 6], block=[3, 2]))
