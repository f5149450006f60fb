"""Resizing, sampling at given points, and folding patches back into images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.speed.operators.expressions import (
    Cases,
    Data,
    Open,
    Shape,
    floats,
    integers,
    op,
    open_image,
    weights,
)


def cases(scale: int) -> Cases:
    yield from _resizes(scale)
    for mode, channels, side in (
        ("linear", 3, 512),
        ("linear", 64, 128),
        ("cubic", 3, 256),
        ("nearest", 3, 512),
    ):
        image, grid = floats(1, channels, scale * side, side), floats(1, scale * side, side, 2)
        yield f"gridsample-{mode}-{channels}x{side}", op.GridSample(image, grid, mode=mode)
    yield "roialign-300-ratio2", _regions(scale * 300, sampling_ratio=2)
    yield "roialign-300-adaptive", _regions(scale * 300, sampling_ratio=0)
    image, offsets = floats(1, 64, scale * 56, 56), floats(1, 18, scale * 56, 56)
    yield "deformconv-64x56", op.DeformConv(image, weights(64, 64, 3, 3), offsets, pads=[1] * 4)

    yield "col2im-k3-32x64", _folded(32, (scale * 64, 64), (3, 3), pads=[1] * 4)
    yield "col2im-k16s8-3x256", _folded(3, (scale * 256, 256), (16, 16), strides=[8, 8])
    video = _folded(40, (scale * 60, 108), (7, 7), strides=[3, 3], pads=[3] * 4)
    yield "r2-col2im-k7s3-40x60x108", video
    samples = 1024 + (scale * 200 - 1) * 256
    yield "r2-col2im-overlap-add-1024", _folded(1, (1, samples), (1, 1024), strides=[1, 256])


def _resizes(scale: int) -> Cases:
    def resized(channels: int, side: int, to: int, is_open: bool, **attributes: object) -> Any:
        sides = open_image(scale * side, side) if is_open else (scale * side, side)
        image = integers(1, channels, *sides, below=255, dtype="f4")
        return op.Resize(image, None, None, [1, channels, scale * to, to], **attributes)

    for mode in ("nearest", "linear", "cubic"):
        yield f"resize-{mode}-up2-64x80", resized(64, 80, 160, is_open=False, mode=mode)
        for side, to in ((2240, 224), (224, 1024)):
            yield f"resize-{mode}-{side}to{to}", resized(3, side, to, is_open=True, mode=mode)
    for mode in ("linear", "cubic"):
        for side in (448, 2240):
            smooth = resized(3, side, 224, is_open=True, mode=mode, antialias=1)
            yield f"resize-{mode}-antialias-{side}to224", smooth
    smooth = resized(3, 2240, 224, is_open=False, mode="linear", antialias=1)
    yield "resize-linear-antialias-fixed-2240to224", smooth
    doubled = op.Resize(
        floats(1, 128, *open_image(scale * 40, 40)),
        None,
        np.array([1, 1, 2, 2], "f4"),
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    yield "resize-nearest-scale2-sym", doubled
    volume, factors = floats(1, 8, scale * 32, 32, 32), np.array([1, 1, 2, 2, 2], "f4")
    yield "resize-trilinear-32to64", op.Resize(volume, None, factors, mode="linear")


def _regions(count: int, sampling_ratio: int) -> Any:
    def boxes(rng: np.random.Generator, _: Shape) -> NDArray[Any]:
        corners, sides = rng.uniform(0, 40, (count, 2)), rng.uniform(2, 22, (count, 2))
        return np.concatenate([corners, corners + sides], 1, dtype="f4")

    return op.RoiAlign(
        floats(1, 256, 64, 64),
        Data((Open(count), 4), boxes),
        integers(Open(count), below=1),
        output_height=7,
        output_width=7,
        sampling_ratio=sampling_ratio,
    )


def _folded(channels: int, image: Shape, patch: Shape, **placing: list[int]) -> Any:
    room = np.add(image, 2 * placing.get("pads", [0])[0]) - patch
    patches = int(np.prod(room // placing.get("strides", 1) + 1))
    return op.Col2Im(floats(1, channels * patch[0] * patch[1], patches), image, patch, **placing)
