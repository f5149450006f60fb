"""Convolutions that a CPU takes in ways of their own, at borders, tails and open sizes.

The elements are small whole numbers, so every order of summing gives the same result.
"""

import re

import numpy as np
import onnxruntime
import pytest

import plait
from differential.trial import between_guards
from support.graphs import assert_like_onnxruntime, build

on_each_width = pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])


def whole(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def layer(operator, shape, weights, *, is_channels_last=False, **attributes):
    """`shape` is that of a channels-first image, and a name in it is an open size."""
    listed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    image, body = "x", ""
    if is_channels_last:
        shape = (shape[0], *shape[2:], shape[1])
        image, body = "t", "t = Transpose<perm = [0, 3, 1, 2]>(x)"
    inputs = f"float[{', '.join(map(str, shape))}] x"
    return build(inputs, f"{body}  y = {operator}<{listed}>({image}, w)", w=weights)


def assert_exact(model, target, *sizes):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    program = plait.compile(model, target, threads=2)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    for named in sizes or [{}]:
        x = whole(*(dim.dim_value or named[dim.dim_param] for dim in dims))
        [expected] = session.run(None, {"x": x})
        for at_start in (False, True):
            np.testing.assert_array_equal(program(between_guards(x, at_start=at_start)), expected)


def images(*sides):
    return [{"h": height, "w": width} for height, width in sides]


def optimized(model, target="cpu"):
    return plait.explain(model, "optimized", target=target)


def has_strips(model, target):
    return "let held" in plait.explain(model, "scheduled", target=target, threads=1)


@on_each_width
@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize(
    ("window", "stride", "dilation"),
    [((5, 7), 2, 1), ((4, 5), 1, 3), ((1, 9), 1, 1), ((9, 1), 3, 1)],
)
def test_strips_follow_strides_and_dilations(target, is_channels_last, window, stride, dilation):
    model = layer(
        "Conv",
        (1, 19, "h", "w"),
        whole(19, 1, *window),
        is_channels_last=is_channels_last,
        group=19,
        strides=[stride] * 2,
        dilations=[dilation] * 2,
        pads=[taps // 2 * dilation for taps in window] * 2,
    )
    assert has_strips(model, target)
    assert_exact(model, target, *images((1, 1), (2, 11), (13, 5), (41, 38)))


@on_each_width
@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize(
    ("window", "sides"), [((5, 5), (17, 19)), ((19, 17), (4, 33)), ((37, 35), ("h", "w"))]
)
def test_a_wide_depthwise_window_slides_through_registers(target, is_channels_last, window, sides):
    pads = [window[0] // 2, window[1] // 2] * 2
    weights = whole(19, 1, *window)
    model = layer(
        "Conv", (2, 19, *sides), weights, is_channels_last=is_channels_last, group=19, pads=pads
    )
    assert has_strips(model, target)
    assert_exact(model, target, *images((1, 1), (3, 4), (5, 7), (21, 34)))


@on_each_width
@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize(("outputs", "taps", "dilation"), [(1, 3, 1), (3, 7, 1), (2, 3, 2)])
def test_few_output_channels_take_taps_as_columns(
    target, is_channels_last, outputs, taps, dilation
):
    model = layer(
        "Conv",
        (1, 33, "h", "w"),
        whole(outputs, 33, taps, taps),
        is_channels_last=is_channels_last,
        dilations=[dilation] * 2,
        pads=[taps, taps // 2, 1, taps],
    )
    assert optimized(model, target).count("= sum(") == 2
    assert_exact(model, target, *images((1, 1), (2, 9), (37, 50)))


@on_each_width
@pytest.mark.parametrize(
    ("sides", "pads", "products"),
    [((17, 19), [6] * 4, 9), ((5, 19), [6] * 4, 3), ((14, 13), [7, 0, 9, 6], 9)],
)
def test_a_dilated_tap_is_summed_only_inside_the_image(target, sides, pads, products):
    model = layer("Conv", (2, 70, *sides), whole(21, 70, 3, 3), dilations=[6, 6], pads=pads)
    assert optimized(model, target).count("= sum(") == products
    assert_exact(model, target)


def test_dilated_taps_may_miss_an_image_of_open_size():
    model = layer(
        "Conv", (1, 256, "h", "w"), whole(8, 256, 3, 3), dilations=[24] * 2, pads=[24] * 4
    )
    assert optimized(model).count("= sum(") == 9
    assert_exact(model, "cpu", *images((1, 1), (24, 25), (50, 7), (49, 60)))


@pytest.mark.parametrize("outputs", [3, 16])
def test_an_infinite_weight_still_meets_the_padding(outputs):
    weights = whole(outputs, 64, 3, 3)
    weights[1, 5, 0, 0] = np.inf
    model = layer("Conv", (1, 64, 9, 9), weights, dilations=[4, 4], pads=[4] * 4)
    y = plait.compile(model)(np.ones((1, 64, 9, 9), np.float32))[0]
    assert np.isnan(y[1, :4]).all()
    assert np.isnan(y[1, :, :4]).all()
    assert np.isposinf(y[1, 4:, 4:]).all()
    assert np.isfinite(np.delete(y, 1, axis=0)).all()


@on_each_width
@pytest.mark.parametrize("outputs", [3, 21])
@pytest.mark.parametrize(("taps", "stride", "pad"), [(2, 2, 0), (4, 2, 1), (5, 3, 2)])
def test_the_phases_of_a_transposed_convolution_interleave(target, outputs, taps, stride, pad):
    weights = whole(35, outputs, taps, taps)
    model = layer("ConvTranspose", (2, 35, "h", "w"), weights, strides=[stride] * 2, pads=[pad] * 4)
    assert_exact(model, target, *images((1, 1), (2, 9), (37, 20)))


@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
def test_many_channels_are_sampled_in_vectors(outside):
    body = f'y = GridSample<padding_mode = "{outside}">(x, grid)'
    model = build("float[2, 21, h, w] x, float[2, h, w, 2] grid", body)
    assert "i3 < 21] = x[" in optimized(model)
    assert_like_onnxruntime(model, *images((2, 2), (3, 9), (20, 17)))


@pytest.mark.parametrize("sets", [1, 2])
def test_a_deformable_convolution_samples_its_channels_in_vectors(sets):
    inputs = f"float[1, 38, h, w] x, float[1, {18 * sets}, h, w] offsets"
    body = f"y = DeformConv<pads = [1, 1, 1, 1], offset_group = {sets}>(x, k, offsets)"
    model = build(inputs, body, opset=22, k=whole(5, 38, 3, 3) / 32)
    assert_like_onnxruntime(model, *images((1, 1), (3, 9), (20, 17)))


@on_each_width
@pytest.mark.parametrize(("channels", "copies", "stride"), [(24, 2, 2), (7, 3, 1), (5, 4, 1)])
def test_a_depthwise_convolution_with_copies_fills_vectors(target, channels, copies, stride):
    weights = whole(channels * copies, 1, 5, 3)
    shape = (1, channels, "h", "w")
    model = layer("Conv", shape, weights, group=channels, strides=[stride] * 2, pads=[2, 1, 2, 1])
    assert re.search(rf"< {channels * copies}\b.* = sum", optimized(model, target))
    assert_exact(model, target, *images((1, 1), (9, 20)))


@on_each_width
@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_a_pad_of_any_mode_is_filled_once_and_not_for_each_window(target, mode):
    model = build(
        "float[1,16,h,w] x",
        f'p = Pad<mode="{mode}">(x, pads)  y = Conv(p, w)',
        pads=[0, 0, 2, 2] * 2,
        w=whole(32, 16, 5, 5),
    )
    assert re.search(r"< h \+ 4, i\d < w \+ 4", optimized(model, target))
    assert_exact(model, target, *images((3, 3), (9, 20)))


@pytest.mark.parametrize("side", [12, "n"])
def test_a_group_norm_as_exported_leaves_no_division_in_a_pad(side):
    model = build(
        f"float[1,32,{side},{side}] x",
        """flat = Reshape(x, groups)  normal = InstanceNormalization(flat, ones, ones)
        shape = Shape(x)  image = Reshape(normal, shape)
        pooled = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(image)  y = Sub(pooled, image)""",
        groups=[1, 1, -1],
        ones=np.ones(1, np.float32),
    )
    assert " % " not in optimized(model)
    assert_like_onnxruntime(model, {"n": 1}, {"n": 12})


def test_a_padded_normalisation_stays_channels_last():
    body = """a = Conv<pads = [1, 1, 1, 1]>(x, w)  n = InstanceNormalization(a, ones, ones)
              r = PRelu(n, slope)  y = Conv<pads = [1, 1, 1, 1]>(r, w)"""
    model = build(
        "float[1, 16, 30, 20] x", body, w=whole(16, 16, 3, 3), ones=[1.0] * 16, slope=[0.25]
    )
    assert (
        re.findall(r"\[i0 < (\d+), i1 < \d+, i2 < (\d+)\] = .* if ", optimized(model))
        == [("32", "16")] * 2
    )
