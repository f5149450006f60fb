"""Products, convolutions, pools, resizing, normalisations and attention."""

from functools import partial

import torch
from torch.nn import functional

from bench.speed.aten.case import Case, Cases, floats, weights


def cases(scale: int) -> Cases:
    yield from _products(scale)
    yield from _windows(scale)
    yield from _normalisations(scale)


def _products(scale: int) -> Cases:
    tokens, matrix = floats(scale * 128, 768), weights(768, 768)
    yield "mm-64kB", Case(torch.mm, floats(scale * 128, 128), floats(128, 128))
    yield (
        "mm-f64-512kB",
        Case(torch.mm, *(floats(n, 256).to(torch.float64) for n in (scale * 256, 256))),
    )
    yield "linear-2MB", Case(functional.linear, tokens, matrix, weights(768))
    yield "linear-dynamic-2MB", Case(functional.linear, tokens, matrix, dynamic=True)
    narrow = tokens.to(torch.bfloat16), weights(768, 768, dtype=torch.bfloat16)
    yield "linear-bf16-1MB", Case(functional.linear, *narrow)
    yield "mv-16MB", Case(torch.mv, floats(scale * 2048, 2048), floats(2048))
    heads = floats(scale * 12, 256, 64)
    yield "bmm-3MB", Case(lambda q, k: q @ k.mT, heads, heads)
    yield "cdist-1MB", Case(torch.cdist, floats(scale * 512, 64), floats(512, 64))
    heads = floats(scale, 12, 256, 64)
    attend = partial(functional.scaled_dot_product_attention, is_causal=True)
    yield "attention-768kB", Case(attend, heads, heads, heads)


def _windows(scale: int) -> Cases:
    image, filters = floats(scale, 64, 64, 64), weights(64, 64, 3, 3)
    yield "conv-1MB", Case(partial(functional.conv2d, padding=1), image, filters)
    depthwise = partial(functional.conv2d, padding=3, groups=64)
    yield "conv-depthwise-nhwc-1MB", Case(depthwise, image.channels_last(), weights(64, 1, 7, 7))
    doubling = partial(functional.conv_transpose2d, stride=2, padding=1)
    yield "conv-transposed-2MB", Case(doubling, image, weights(64, 32, 4, 4))

    largest = partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1)
    yield "max-pool-nhwc-1MB", Case(largest, image.channels_last())
    yield "avg-pool-1MB", Case(lambda x: functional.avg_pool2d(x, 2), image)
    yield "adaptive-pool-1MB", Case(lambda x: functional.adaptive_avg_pool2d(x, 7), image)
    for mode in ("nearest", "bilinear", "bicubic"):
        resize = partial(functional.interpolate, scale_factor=2, mode=mode)
        yield f"resize-{mode}-4MB", Case(resize, image)
    resize = partial(functional.interpolate, size=(100, 100), mode="bilinear")
    yield "resize-bilinear-nhwc-3MB", Case(resize, image.channels_last())
    sample = partial(functional.grid_sample, align_corners=False)
    yield "grid-sample-1MB", Case(sample, image, floats(scale, 64, 64, 2))


def _normalisations(scale: int) -> Cases:
    tokens, vector = floats(scale * 1024, 1024), weights(1024)
    image, channels = floats(scale, 64, 128, 128), weights(64)

    def layer_norm(x: torch.Tensor, *affine: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, [1024], *affine)

    yield "layer-norm-64kB", Case(layer_norm, floats(scale * 16, 1024), vector, vector)
    yield "layer-norm-dynamic-4MB", Case(layer_norm, tokens, vector, vector, dynamic=True)
    yield "rms-norm-f16-2MB", Case(lambda x: functional.rms_norm(x, [1024]), tokens.to(torch.half))
    yield "group-norm-nhwc-4MB", Case(lambda x: functional.group_norm(x, 8), image.channels_last())
    yield "batch-norm-4MB", Case(functional.batch_norm, image, channels, floats(64, low=0.5))
    yield "softmax-4MB", Case(lambda x: x.softmax(-1), tokens)
    yield "log-softmax-channels-4MB", Case(lambda x: x.log_softmax(1), image)
