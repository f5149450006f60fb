"""Writes to an argument. Each can be repeated without its numbers becoming huge or tiny."""

import torch

from bench.speed.aten.case import Case, Cases, bools, distinct, floats


def cases(scale: int) -> Cases:
    rows = scale * 1024
    x, small = floats(rows, 1024), floats(scale * 16, 1024)
    yield "inplace-add-64kB", Case(lambda x, y: x.add_(y), small, small)
    yield "inplace-add-4MB", Case(lambda x, y: x.add_(y), x, x)
    yield "inplace-relu-sliced-4MB", Case(lambda x: x.relu_(), x.then(lambda x: x[:, :512]))
    yield "inplace-masked-fill-4MB", Case(lambda x, m: x.masked_fill_(m, 0), x, bools(rows, 1024))
    yield "inplace-half-4MB", Case(lambda x, y: x[:, :512].copy_(y), x, floats(rows, 512))
    yield "inplace-average-4MB", Case(lambda mean, x: mean.lerp_(x, 0.1), x, x)

    def update(cache: torch.Tensor, positions: torch.Tensor, keys: torch.Tensor) -> None:
        cache.index_copy_(2, positions, keys)

    step = floats(scale, 32, 2048, 128), distinct(16), floats(scale, 32, 16, 128)
    yield "inplace-cache-32MB", Case(update, *step)
    yield "inplace-cache-dynamic-32MB", Case(update, *step, dynamic=True)
