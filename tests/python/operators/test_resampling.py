"""Resizing, sampling and pooling over regions, at sizes and points known only at run time."""

import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import plait
from support.graphs import assert_like_onnxruntime, assert_results, build, normal

IMAGES = [{"h": 4, "w": 5}, {"h": 9, "w": 23}, {"h": 16, "w": 7}]


def from_onnxruntime(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


def assert_like_reference(model, *calls):
    program = plait.compile(model)
    for feeds in calls:
        assert_results(program, feeds, *ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize(
    "how",
    [
        'mode="cubic"',
        'mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1',
        'mode="cubic", coordinate_transformation_mode="align_corners"',
        'mode="cubic", antialias=1, coordinate_transformation_mode="pytorch_half_pixel"',
        'mode="linear", antialias=1, exclude_outside=1',
        'mode="linear", keep_aspect_ratio_policy="not_larger"',
        'mode="linear", antialias=1, keep_aspect_ratio_policy="not_smaller"',
    ],
)
def test_resize_to_a_size(how):
    body = f'y = Resize<axes=[-1, 1], {how}>(x, "", "", size)'
    model = build("float[2, h, w] x", body, size=[6, 7])
    assert_like_reference(model, *[{"x": normal(2, s["h"], s["w"])} for s in IMAGES])


def test_a_result_of_one_element_stays_on_the_first():
    how = 'mode="cubic", coordinate_transformation_mode="pytorch_half_pixel"'
    program = plait.compile(build("float[n] x", f'y = Resize<{how}>(x, "", "", size)', size=[1]))
    assert_results(program, {"x": normal(6)}, normal(6)[:1])


def test_the_coordinate_mode_of_opset_11_alone():
    body = 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, none, scales)'
    model = build("float[2, h, w] x", body, opset=11, none=[], scales=[1, 0.5, 2.0])
    assert_like_onnxruntime(model, *IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_crop_given_at_run_time(mode):
    how = 'coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0'
    body = f'y = Resize<mode="{mode}", {how}>(x, roi, "", size)'
    model = build("float[h, w] x, float[4] roi", body, size=[5, 8])
    crops = [[0.11, 0.23, 0.87, 0.71], [-0.31, 0.93, 1.27, 0.08], [0, 0, 1, 1]]
    assert_like_reference(model, *[{"x": normal(7, 11), "roi": np.float32(c)} for c in crops])


def test_scales_that_follow_from_sizes():
    body = """old = Shape(x)  new = Shape(like)  a = Cast<to=1>(new)  b = Cast<to=1>(old)
              scales = Div(a, b)  y = Resize<mode="linear">(x, "", scales)"""
    sizes = [{"h": 3, "w": 4, "m": 7, "n": 8}, {"h": 6, "w": 10, "m": 4, "n": 13}]
    assert_like_onnxruntime(build("float[h, w] x, float[m, n] like", body), *sizes)


def test_interpolated_integers_round_and_saturate():
    model = build("uint8[n] x", 'y = Resize<mode="cubic">(x, "", scales)', scales=[3.0])
    assert_like_reference(model, {"x": np.uint8([0, 0, 255, 255, 3, 100])})


@pytest.mark.parametrize("scales", [[1, 1, 0.4, 0.75], [1, 1, 1.5, 0.6]])
def test_the_nearest_of_opset_10_rounds_up_on_the_axes_that_shrink(scales):
    model = build("float[1, 2, h, w] x", "y = Resize(x, scales)", opset=10, scales=scales)
    assert_like_onnxruntime(model, *IMAGES)


def test_upsample_rounds_down_even_where_it_shrinks():
    model = build("float[10] x", "y = Upsample(x, scales)", opset=9, scales=[0.4])
    assert_results(plait.compile(model), {"x": normal(10)}, normal(10)[[0, 2, 5, 7]])


@pytest.mark.parametrize(
    ("how", "size", "bad"),
    [
        ('mode="linear", antialias=1', 5, np.nan),
        ('mode="cubic", antialias=1', 7, np.nan),
        ('mode="linear", coordinate_transformation_mode="align_corners"', 24, np.inf),
    ],
)
def test_resize_spreads_a_bad_element_no_further_than_its_filter(how, size, bad):
    model = build("float[1, 1, 16, 16] x", f'y = Resize<{how}>(x, "", "", to)', to=[1, 1, 16, size])
    program = plait.compile(model)
    for column in range(16) if np.isnan(bad) else [15]:
        x = normal(1, 1, 16, 16)
        x[..., column] = bad
        # Its pass along the rows, which it makes although they stay, would spread the element too.
        expected = from_onnxruntime(model, {"x": x})[0][0, 0, -1]
        np.testing.assert_allclose(program(x)[0, 0, -1], expected, 1e-4, 1e-5)


def test_center_crop_pad():
    model = build("float[h, 2, w] x", "y = CenterCropPad<axes=[0, -1]>(x, size)", size=[9, 8])
    assert_like_reference(model, *[{"x": normal(s["h"], 2, s["w"])} for s in IMAGES])


@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "corners", "image"),
    [("linear", 0, (5, 4)), ("cubic", 1, (3, 6)), ("cubic", 0, (7,)), ("nearest", 1, (2, 3, 4))],
)
def test_grid_sample(mode, corners, image, outside):
    rank = len(image)
    inputs = f"float[n, 2, {', '.join('abc'[:rank])}] x, float[n, {'1, ' * (rank - 1)}p, {rank}] g"
    how = f'mode="{mode}", padding_mode="{outside}", align_corners={corners}'
    grid = 2 * normal(2, *[1] * (rank - 1), 19, rank)
    model = build(inputs, f"y = GridSample<{how}>(x, g)")
    assert_like_reference(model, {"x": normal(2, 2, *image), "g": grid})


@pytest.mark.parametrize(("outside", "ends"), [("zeros", [0, 0]), ("border", [1, 3])])
def test_grid_points_at_infinity(outside, ends):
    body = f'y = GridSample<padding_mode="{outside}">(x, g)'
    program = plait.compile(build("float[1, 1, 3] x, float[1, 5, 1] g", body))
    grid = np.float32([-np.inf, np.inf, -1e30, 1e30, np.nan]).reshape(1, 5, 1)
    assert_results(program, {"x": np.float32([[[1, 2, 3]]]), "g": grid}, [[[*ends, *ends, np.nan]]])


@pytest.mark.parametrize("corners", [0, 1])
def test_affine_grid(corners):
    body = f"size = Shape(x)  y = AffineGrid<align_corners={corners}>(theta, size)"
    assert_like_onnxruntime(build("float[2, 2, 3] theta, float[2, 1, h, w] x", body), *IMAGES)


def test_deform_conv():
    how = "group=2, offset_group=3, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1]"
    inputs = "float[n, 6, 7, 6] x, float[n, 36, 3, 5] offset, float[n, 18, 3, 5] mask"
    body = f"y = DeformConv<{how}>(x, w, offset, bias, mask)"
    model = build(inputs, body, w=normal(4, 3, 3, 2), bias=normal(4))
    feeds = {"x": normal(2, 6, 7, 6), "offset": 2 * normal(2, 36, 3, 5)}
    assert_like_reference(model, feeds | {"mask": normal(2, 18, 3, 5)})


BOXES = np.float32(
    [[1, 2, 15.5, 9], [-9, -30, 8, 6], [4, 4, 4.5, 4.5], [12, 3, 90, 40], [50, 50, 60, 60]]
)
ROI_INPUTS = "float[2, 3, h, w] x, float[r, 4] boxes, int64[r] images"


@pytest.mark.parametrize(
    "how",
    [
        'mode="avg"',
        'mode="max"',
        'sampling_ratio=2, coordinate_transformation_mode="output_half_pixel"',
    ],
)
def test_roi_align(how):
    body = f"y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, {how}>"
    model = build(ROI_INPUTS, body + "(x, boxes, images)")
    calls = [
        {"x": normal(2, 3, 6, 9), "boxes": BOXES[:count], "images": np.arange(count) % 2}
        for count in (5, 1, 0)
    ]
    assert_like_reference(model, *calls)


def test_roi_align_samples_a_huge_box_only_on_the_image_and_checks_the_batch():
    program = plait.compile(build(ROI_INPUTS, "y = RoiAlign(x, boxes, images)"))
    feeds = {"x": np.ones((2, 3, 4, 4), np.float32), "boxes": np.float32([[-1e6, 0, 1e6, 4]])}
    for image in (2, -1):
        with pytest.raises(plait.InputError, match=f'RoiAlign "y".*image {image} is out of range'):
            program.run(feeds | {"images": np.int64([image])})
    # Six samples in each row lie within an element of the image.
    expected = np.full((1, 3, 1, 1), 6 / 2e6)
    assert_results(program, feeds | {"images": np.int64([1])}, expected, atol=0)


def test_max_roi_pool():
    body = "y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, rois)"
    model = build("float[2, 3, h, w] x, float[r, 5] rois", body)
    feeds = {"x": normal(2, 3, 6, 9), "rois": np.insert(BOXES, 0, [0, 1, 1, 0, 1], axis=1)}
    assert_results(plait.compile(model), feeds, *from_onnxruntime(model, feeds))
