"""Operators that only move elements."""

from typing import Any

import numpy as np
import onnx

from bench.speed.operators.expressions import (
    Cases,
    Open,
    floats,
    integers,
    op,
    open_image,
)


def cases(scale: int) -> Cases:
    yield from _joins(scale)
    yield from _images(scale)
    yield "tile-256x8", op.Tile(floats(Open(scale * 256), Open(256, "m")), [8, 8])
    yield "slice-reverse", op.Slice(floats(Open(scale * 1000), 1000), [-1], [-9999], [1], [-1])
    yield "reshape-only-16MB", op.Reshape(floats(Open(scale * 2000), 2000), [-1])
    side = Open(round(2048 * scale**0.5))
    yield "trilu-2048", op.Trilu(floats(side, side))
    yield "transpose-u8-2048", op.Transpose(integers(scale * 2048, 2048, below=255, dtype="u1"))
    windows = floats(Open(scale * 8), 8, 7, 8, 7, 96)
    yield "transpose-6d", op.Transpose(windows, perm=[0, 1, 3, 2, 4, 5])
    steps = Open(scale * 500)
    lengths = integers(32, least=1, below=steps)
    yield "reversesequence", op.ReverseSequence(floats(steps, 32, 128), lengths)
    for dtype in ("uint8", "float16", "float32", "int64"):
        matrix = integers(scale * 2000, 2000, below=99, dtype=dtype)
        yield f"r2-transpose-{dtype}-2000", op.Transpose(matrix)


def _joins(scale: int) -> Cases:
    def joined(count: int, *shape: int, axis: int = 1) -> Any:
        return op.Concat(*(floats(*shape) for _ in range(count)), axis=axis)

    rows = Open(scale * 256)
    yield "concat-200-inputs", joined(200, rows, 16)
    yield "stack-last-3x1M", joined(3, Open(scale * 10**6), 1)
    yield "split-64", op.Split(floats(rows, 4096), axis=1, num_outputs=64, outputs=64)
    for count, width in ((8, 16), (27, 16), (64, 16), (100, 1)):
        yield f"r2-concat-{count}x{width}", joined(count, rows, width)
    yield "r2-concat-200-fixed", joined(200, scale * 256, 16)
    yield "r2-concat-200-axis0", joined(200, scale * 16, 256, axis=0)


def _images(scale: int) -> Cases:
    sides, border = open_image(scale * 256, 256), [0, 0, 4, 4] * 2
    yield "depth2space-48x256", op.DepthToSpace(floats(1, 48, *sides), blocksize=4, mode="CRD")
    yield "space2depth-3x640", op.SpaceToDepth(floats(1, 3, scale * 640, 640), blocksize=2)
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield f"pad-{mode}-32x256", op.Pad(floats(1, 32, *sides), border, mode=mode)
    yield "r2-pad-reflect-fixed", op.Pad(floats(1, 32, scale * 256, 256), border, mode="reflect")
    sound = floats(1, Open(scale * 480000))
    yield "r2-pad-reflect-audio", op.Pad(sound, [0, 200] * 2, mode="reflect")
    image, ends = floats(1, 3, *open_image(scale * 1280, 1280)), [scale * 9999, 9999]
    yield "slice-step2", op.Slice(image, [0, 0], ends, [2, 3], [2, 2])

    sides, white = open_image(scale * 1080, 1920), np.float32(255)
    planes = op.Transpose(integers(1, *sides, 3, below=255, dtype="u1"), perm=[0, 3, 1, 2])
    yield "hwc-u8-to-chw-1080p", op.Div(op.Cast(planes, to=onnx.TensorProto.FLOAT), white)
    planes = floats(1, 3, *sides)
    yield "chw-to-hwc-1080p", op.Transpose(planes, perm=[0, 2, 3, 1])
    levels = op.Cast(
        op.Clip(op.Mul(planes, white), np.float32(0), white), to=onnx.TensorProto.UINT8
    )
    yield "r2-postprocess-chw-to-u8-hwc", op.Transpose(levels, perm=[0, 2, 3, 1])
