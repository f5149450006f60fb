"""Reductions, running totals and sorting."""

import torch

from bench.speed.aten.case import Case, Cases, bools, distinct, floats, integers


def cases(scale: int) -> Cases:
    rows = scale * 1024
    x = floats(rows, 1024, low=0)
    yield "sum-rows-64kB", Case(lambda x: x.sum(1), floats(scale * 16, 1024))
    yield "sum-all-16MB", Case(torch.sum, floats(rows, 4096, low=0))
    yield "sum-columns-4MB", Case(lambda x: x.sum(0), x)
    yield "sum-rows-dynamic-4MB", Case(lambda x: x.sum(1), x, dynamic=True)
    yield "sum-triples-3MB", Case(lambda x: x.sum(1), floats(256 * rows, 3))
    yield "sum-bool-1MB", Case(torch.sum, bools(rows, 1024))
    yield "mean-bf16-2MB", Case(lambda x: x.mean(1), x.to(torch.bfloat16))
    yield "any-rows-1MB", Case(lambda x: x.any(1), bools(rows, 1024))
    yield "amax-transposed-4MB", Case(lambda x: x.amax(1), x.then(torch.t))
    yield "max-with-index-4MB", Case(lambda x: x.max(1), x)
    yield "argmax-all-4MB", Case(torch.argmax, x)
    yield "var-mean-4MB", Case(lambda x: torch.var_mean(x, 1), x)
    yield "norm-f64-8MB", Case(lambda x: x.norm(dim=1), x.to(torch.float64))
    yield "logsumexp-4MB", Case(lambda x: x.logsumexp(1), x)

    yield "cumsum-rows-4MB", Case(lambda x: x.cumsum(1), x)
    yield "cumsum-i64-8MB", Case(lambda x: x.cumsum(0), integers(1024 * rows, below=100))
    scores = distinct(scale * 8, 32768).to(torch.float32)
    yield "topk-50-1MB", Case(lambda x: x.topk(50), scores)
    yield "sort-long-rows-1MB", Case(torch.sort, scores)
    yield "sort-short-rows-1MB", Case(torch.sort, distinct(8 * rows, 16))
