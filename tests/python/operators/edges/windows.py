"""The borders of pools, and the coordinates of resampling."""

import numpy as np

from operators.edges.making import build, case, f32, i64, normal


def pool(x, reduce, kernel, stride, count):
    """Reduce count x count square windows of the last two axes; windows stop at the edge."""
    spans = [slice(i * stride, i * stride + kernel) for i in range(count)]
    cells = [[reduce(x[..., r, c], axis=(-2, -1)) for c in spans] for r in spans]
    return np.moveaxis(f32(cells), (0, 1), (-2, -1))


@case
def average_pool_ceil_overhang():
    """With ceil_mode, cells beyond the padding are counted in the divisor."""
    model = build(
        "(float[1,2,8,8] x) => (float[1,2,4,4] y)",
        """y = AveragePool<kernel_shape=[4,4], strides=[2,2], pads=[1,1,0,0], ceil_mode=1,
                           count_include_pad=1>(x)""",
        opset=19,
    )
    x = normal(23, 1, 2, 8, 8) + 5
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (1, 0)])
    return model, [{"x": x}], [[pool(padded, np.mean, 4, 2, 4)]]


@case
def resize_coordinate_modes():
    """Resize breaks nearest ties the wrong way or confuses its coordinate modes."""
    model = build(
        "(float[1,1,1,8] x) => (float[1,1,1,4] down, float[1,1,1,4] up, float[1,1,1,13] corners,"
        " float[1,1,1,13] centres)",
        """down = Resize<nearest_mode="round_prefer_floor">(x, "", half)
           up = Resize<nearest_mode="round_prefer_ceil">(x, "", half)
           corners = Resize<mode="linear", coordinate_transformation_mode="align_corners">(
               x, "", "", size)
           centres = Resize<mode="linear">(x, "", "", size)""",
        half=f32([1, 1, 1, 0.5]),
        size=i64([1, 1, 1, 13]),
    )
    x, j = normal(25, 1, 1, 1, 8), np.arange(13)
    sources = [j * 7 / 12, (j + 0.5) * 8 / 13 - 0.5]
    linear = [f32([[[np.interp(s, np.arange(8), x.ravel())]]]) for s in sources]
    return model, [{"x": x}], [[x[..., 0::2], x[..., 1::2], *linear]]


@case
def zero_pad_into_pool():
    """A zero Pad is folded into a pool whose own padding does not count as zeros."""
    model = build(
        "(float[1,1,4,4] x) => (float[1,1,3,3] top, float[1,1,3,3] mean)",
        """a = Pad(x, pads)  top = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
           n = Neg(x)  b = Pad(n, pads)
           mean = AveragePool<kernel_shape=[2,2], strides=[2,2]>(b)""",
        pads=i64([0, 0, 1, 1, 0, 0, 1, 1]),
    )
    x = -1 - np.abs(normal(31, 1, 1, 4, 4))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return model, [{"x": x}], [[pool(padded, np.max, 2, 2, 3), pool(-padded, np.mean, 2, 2, 3)]]
