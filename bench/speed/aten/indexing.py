"""Reading and writing at subscripts that come from tensors."""

import torch
from torch.nn import functional

from bench.speed.aten.case import Case, Cases, bools, floats, integers, weights


def cases(scale: int) -> Cases:
    rows = scale * 1024
    x, mask = floats(rows, 1024), bools(rows, 1024)
    some_rows, some_columns = integers(rows, below=rows), integers(1024, below=1024)
    places = integers(rows, 1024, below=1024)
    tokens = integers(rows, below=8000)
    yield "embedding-24MB", Case(functional.embedding, tokens, weights(8000, 768))
    yield "index-rows-4MB", Case(lambda x, i: x[i], x, some_rows)
    yield "index-select-columns-4MB", Case(lambda x, i: x.index_select(1, i), x, some_columns)
    yield "index-points-8MB", Case(lambda x, i, j: x[i, j], x, places, places)
    yield "gather-8MB", Case(lambda x, i: x.gather(1, i), x, places)
    yield "scatter-add-8MB", Case(lambda x, i, y: x.scatter_add(1, i, y), x, places, x)
    yield "index-add-4MB", Case(lambda x, i, y: x.index_add(0, i, y), x, some_rows, x)
    yield "masked-fill-4MB", Case(lambda x, mask: x.masked_fill(mask, 0), x, mask)
    yield "masked-scatter-4MB", Case(torch.masked_scatter, x, mask, x)
    yield "one-hot-8MB", Case(lambda i: functional.one_hot(i, 1024), integers(rows, below=1024))
    edges = floats(256).then(lambda x: x.sort().values)
    yield "bucketize-1MB", Case(torch.bucketize, floats(256 * rows), edges)
    yield "cross-entropy-4MB", Case(functional.cross_entropy, x, integers(rows, below=1024))
