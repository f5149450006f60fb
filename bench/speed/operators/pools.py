"""Pools and normalisations of images."""

from typing import Any

from bench.speed.operators.convolutions import pointwise
from bench.speed.operators.expressions import (
    Cases,
    Data,
    Open,
    Value,
    apply,
    floats,
    op,
    open_image,
    weights,
)


def cases(scale: int) -> Cases:
    def images(channels: int, side: int) -> Data:
        return floats(1, channels, scale * side, side)

    def open_images(channels: int, side: int) -> Data:
        return floats(1, channels, *open_image(scale * side, side))

    for pool in ("MaxPool", "AveragePool"):
        name = pool.lower()
        yield f"{name}-k2s2-64x112", _pool(pool, images(64, 112), 2, stride=2)
        yield f"{name}-k3s2-64x112", _pool(pool, images(64, 112), 3, stride=2, pad=1)
        yield f"{name}-k13s1-512x20", _pool(pool, images(512, 20), 13, pad=6)
        yield f"{name}-k31s1-1x512", _pool(pool, open_images(1, 512), 31, pad=15)
        yield f"{name}-k32s32-64x256", _pool(pool, images(64, 256), 32, stride=32)
        yield f"{name}1d-k501s1", _pool(pool, floats(1, 4, Open(scale * 50000)), 501)
        yield f"{name}3d-k2s2", _pool(pool, floats(1, 32, scale * 32, 32, 32), 2, stride=2)
    with_indices = _pool("MaxPool", images(64, 112), 2, stride=2, outputs=2)
    yield "maxpool-indices-64x112", with_indices
    yield "maxunpool-64x112", op.MaxUnpool(*with_indices, kernel_shape=[2, 2], strides=[2, 2])
    yield "globalavg-2048x7", op.GlobalAveragePool(floats(Open(scale * 8), 2048, 7, 7))
    yield "globalmax-64x256", op.GlobalMaxPool(open_images(64, 256))

    by_instance = op.InstanceNormalization(open_images(64, 256), weights(64), weights(64))
    yield "instancenorm-64x256", by_instance
    by_group = op.GroupNormalization(images(320, 64), weights(320), weights(320), num_groups=32)
    yield "groupnorm-320x64", by_group
    yield "lrn-96x55", op.LRN(images(96, 55), size=5)

    x = pointwise(images(512, 20), 512, 256)
    pyramid = op.Concat(x, *(_greatest_around(x, taps) for taps in (5, 9, 13)), axis=1)
    yield "r2-yolo-spp-5-9-13", pointwise(pyramid, 1024, 512)
    scores = floats(1, 1, *open_image(scale * 480, 640))
    yield "r2-superpoint-nms-k9-480x640", op.Equal(scores, _greatest_around(scores, 9))
    scores = images(80, 128)
    yield "r2-centernet-nms-k3-80x128", op.Equal(scores, _greatest_around(scores, 3))


def _pool(pool: str, x: Data, taps: int, *, stride: int = 1, pad: int = 0, outputs: int = 1) -> Any:
    rank = len(x.shape) - 2
    return apply(
        pool,
        x,
        kernel_shape=[taps] * rank,
        strides=[stride] * rank,
        pads=[pad] * 2 * rank,
        outputs=outputs,
    )


def _greatest_around(x: Value, taps: int) -> Any:
    return op.MaxPool(x, kernel_shape=[taps, taps], pads=[taps // 2] * 4)
