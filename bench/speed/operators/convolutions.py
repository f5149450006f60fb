"""Convolutions away from the usual: transposed, long, deep, dilated or with few channels."""

from typing import Any

from numpy.typing import DTypeLike

from bench.speed.operators.expressions import (
    Cases,
    Open,
    Shape,
    Value,
    floats,
    op,
    open_image,
    weights,
)


def cases(scale: int) -> Cases:
    def square(side: int) -> Shape:
        return scale * side, side

    def open_square(side: int) -> Shape:
        return open_image(scale * side, side)

    def line(length: int) -> Shape:
        return (Open(scale * length),)

    def cube(side: int) -> Shape:
        return scale * side, side, side

    yield "convT-k2s2-128x64", _transposed(128, 64, square(64), 2, stride=2, pad=0)
    yield "convT-k4s2-256x32", _transposed(256, 128, square(32), 4, stride=2, pad=1)
    yield "convT-k3s2-64x128", _transposed(64, 32, open_square(128), 3, stride=2, pad=1)
    yield "convT-k4s2-to3", _transposed(64, 3, square(128), 4, stride=2, pad=1)
    yield "convT-k16s8-dw21", _transposed(21, 21, square(64), 16, stride=8, pad=4, groups=21)
    yield "convT1d-k16s8", _transposed(256, 128, line(500), 16, stride=8, pad=4)
    yield "convT1d-istft-k1024s256", _transposed(1026, 1, line(200), 1024, stride=256, pad=0)
    yield "convT3d-k2s2", _transposed(64, 32, cube(16), 2, stride=2, pad=0)

    for taps in (101, 1001):
        yield f"conv1d-fir-k{taps}", _conv(1, 1, line(160000), taps)
    yield "conv1d-sinc-80xk251", _conv(1, 80, line(16000), 251)
    yield "conv1d-stft-k1024s256", _conv(1, 1026, line(48000), 1024, stride=256)
    yield "conv1d-w2v-pos-k128g16", _conv(768, 768, line(200), 128, groups=16)
    yield "conv1d-dw-k31", _conv(512, 512, line(1000), 31, groups=512)
    yield "conv1d-dw-k1024", _conv(64, 64, line(2048), 1024, groups=64)
    yield "conv1d-dil-k3d64", _conv(64, 64, line(16000), 3, dilation=64)
    yield "conv3d-32x32^3", _conv(32, 32, cube(32), 3)
    yield "conv3d-1to16-64^3", _conv(1, 16, cube(64), 3)
    yield "conv3d-dw-64", _conv(64, 64, (scale * 16, 28, 28), 3, groups=64)

    for taps in (3, 13, 31):
        yield f"depthwise-k{taps}-128x56", _conv(128, 128, square(56), taps, groups=128)
    yield "blur-k5-3ch-1080", _conv(3, 3, open_square(1080), 5, groups=3)
    yield "blur-k21-1ch-512", _conv(1, 1, open_square(512), 21)
    yield "sobel-1ch-2240", _conv(1, 2, open_square(2240), 3)
    for outputs, taps, side in ((3, 3, 512), (1, 1, 512), (3, 9, 256)):
        yield f"conv-64to{outputs}-k{taps}-{side}", _conv(64, outputs, open_square(side), taps)
    yield "conv-dil12-256x33", _conv(256, 256, square(33), 3, dilation=12)
    yield "conv-k5-64x56", _conv(64, 64, square(56), 5)
    yield "conv-weights-as-input", _conv(256, 256, square(16), 3, is_fed=True)
    yield "conv-xcorr-dw-input", _conv(256, 256, square(29), 5, groups=256, pad=0, is_fed=True)
    yield "conv-f16-64x56", _conv(64, 64, square(56), 3, dtype="f2")
    tiny = floats(1, 64, *square(56), within=1e-39)
    yield "denormal-conv-64x56", op.Conv(tiny, weights(64, 64, 3, 3), pads=[1] * 4)
    for batch, side in ((1, 32), (256, 32), (1, 224), (32, 224), (1, 2240)):
        yield f"cnn-b{batch}-{side}", _network(floats(Open(batch, "b"), 3, *open_square(side)))

    yield "r2-style-reflect-conv-128x56", _reflecting(128, square(56))
    yield "r2-style-reflect-conv-32x256-sym", _reflecting(32, open_square(256))
    for taps, side in ((7, 56), (13, 56), (31, 56), (31, 14)):
        yield f"r2-replk-block-k{taps}-{side}", _large_kernel_block(taps, square(side))
    yield "r2-aspp-dil12-2048x33", _conv(2048, 256, square(33), 3, dilation=12)
    yield "r2-conv-32to3-k9-224", _conv(32, 3, square(224), 9)
    yield "r2-conv-64to3-k7-256", _conv(64, 3, square(256), 7)


def pointwise(x: Value, inputs: int, outputs: int) -> Any:
    return op.Relu(op.Conv(x, weights(outputs, inputs, 1, 1, within=inputs**-0.5)))


def _conv(
    inputs: int,
    outputs: int,
    sides: Shape,
    taps: int,
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
    pad: int | None = None,
    dtype: DTypeLike = "f4",
    is_fed: bool = False,
) -> Any:
    """By default it is padded by half its window."""
    shape = (outputs, inputs // groups, *[taps] * len(sides))
    return op.Conv(
        floats(1, inputs, *sides, dtype=dtype),
        floats(*shape) if is_fed else weights(*shape, dtype=dtype, within=0.1),
        weights(outputs, dtype=dtype),
        group=groups,
        **_window(len(sides), stride, dilation, dilation * (taps // 2) if pad is None else pad),
    )


def _transposed(
    inputs: int, outputs: int, sides: Shape, taps: int, *, stride: int, pad: int, groups: int = 1
) -> Any:
    return op.ConvTranspose(
        floats(1, inputs, *sides),
        weights(inputs, outputs // groups, *[taps] * len(sides), within=0.1),
        weights(outputs),
        group=groups,
        **_window(len(sides), stride, 1, pad),
    )


def _window(rank: int, stride: int, dilation: int, pad: int) -> dict[str, list[int]]:
    return {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": [pad] * 2 * rank}


def _network(x: Value) -> Any:
    for inputs, outputs, stride in ((3, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1)):
        kernel, bias = weights(outputs, inputs, 3, 3, within=0.15), weights(outputs, within=0.1)
        x = op.Relu(op.Conv(x, kernel, bias, strides=[stride] * 2, pads=[1] * 4))
    return op.GlobalAveragePool(x)


def _reflecting(channels: int, sides: Shape) -> Value:
    """Three layers of a network for style transfer."""
    x = floats(1, channels, *sides)
    for _ in range(3):
        x = op.Pad(x, [0, 0, 1, 1] * 2, mode="reflect")
        x = op.Conv(x, weights(channels, channels, 3, 3, within=0.1))
        x = op.Relu(op.InstanceNormalization(x, weights(channels), weights(channels)))
    return x


def _large_kernel_block(taps: int, sides: Shape) -> Any:
    x = pointwise(floats(1, 128, *sides), 128, 128)
    x = op.Relu(op.Conv(x, weights(128, 1, taps, taps), pads=[taps // 2] * 4, group=128))
    return pointwise(x, 128, 128)
