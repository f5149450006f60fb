"""Selecting, sorting, gathering and scattering."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.speed.operators.expressions import (
    Cases,
    Data,
    Open,
    Shape,
    distinct,
    floats,
    integers,
    op,
    weights,
)

ALL = 2**63 - 1


def cases(scale: int) -> Cases:
    yield from _sorts(scale)
    yield from _suppressions(scale)
    yield from _scans(scale)
    yield from _look_ups(scale)


def _sorts(scale: int) -> Cases:
    for rows, length, k in (
        (1, 1000, 5),
        (1, 50000, 1),
        (1, 50000, 50),
        (32, 50000, 50),
        (1, 1000000, 100),
        (1, 1000000, 10000),
        (1, 50000, 50000),
        (1, 1000000, 1000000),
        (4096, 64, 8),
        (2048, 2048, 20),
        (1, 8400, 300),
    ):
        x, kept = distinct(Open(rows, "b"), scale * length), scale * k if k == length else k
        yield f"topk-{rows}x{length}-k{k}", op.TopK(x, [kept], outputs=2)
    rising = Data((1, scale * 10**6), lambda _, shape: np.arange(shape[1], dtype="f4")[None])
    yield "topk-ascending-input-1M-k100", op.TopK(rising, [100], outputs=2)
    for count in (10000, 1000000):
        few = integers(Open(scale * count), below=100)
        yield f"unique-{count}-100vals", op.Unique(few, outputs=4)
    many = integers(Open(scale * 100000), below=10**9)
    yield "unique-100000-distinct", op.Unique(many, outputs=4)
    yield "argmax-1x150k", op.ArgMax(floats(Open(1), scale * 150000), axis=1)
    yield "argmax-chan-21x512x512", op.ArgMax(floats(1, 21, scale * 512, 512), axis=1)
    yield "argmax-last-100kx10", op.ArgMax(floats(Open(scale * 100000), 10), axis=1)


def _suppressions(scale: int) -> Cases:
    def suppression(boxes: int, classes: int, most: int, least_score: float) -> Any:
        count = Open(scale * boxes)
        limits = [most], np.array([0.5], "f4"), np.array([least_score], "f4")
        return op.NonMaxSuppression(
            Data((1, count, 4), _boxes), distinct(1, classes, count), *limits
        )

    for boxes in (1000, 10000, 100000):
        yield f"nms-{boxes}-max200", suppression(boxes, 1, 200, 0)
    for boxes in (1000, 10000):
        yield f"nms-{boxes}-nomax", suppression(boxes, 1, ALL, 0)
    yield "nms-100000-thr.99", suppression(100000, 1, ALL, 0.99)
    yield "nms-8400x80-thr.999", suppression(8400, 80, 100, 0.999)
    yield "nms-25200x80-thr.9999", suppression(25200, 80, 100, 0.9999)
    yield "r2-nms-8400x80-thr.25-max100", suppression(8400, 80, 100, 0.25)
    yield "r2-nms-1917x90-ssd", suppression(1917, 90, 100, 0)


def _boxes(rng: np.random.Generator, shape: Shape) -> NDArray[Any]:
    corners, sides = (rng.uniform(*span, (*shape[:-1], 2)) for span in ((0, 640), (15, 75)))
    return np.concatenate([corners, corners + sides], -1, dtype="f4")


def _scans(scale: int) -> Cases:
    for count in (10000, 1000000):
        length = Open(scale * count)
        table = integers(Open(length // 100), 100, below=2, dtype=bool)
        yield f"nonzero-{count}", op.NonZero(table)
        yield f"cumsum-{count}", op.CumSum(integers(length, below=2, dtype="f4"), 0)
        kept = integers(length, below=2, dtype=bool)
        yield f"compress-{count}", op.Compress(floats(length), kept, axis=0)
    sparse = Data((Open(scale * 2000), 2000), lambda rng, shape: rng.random(shape) < 0.001)
    yield "nonzero-sparse-4M", op.NonZero(sparse)
    for axis in (0, 1):
        yield f"cumsum-1000x1000-ax{axis}", op.CumSum(floats(Open(scale * 1000), 1000), axis)


def _look_ups(scale: int) -> Cases:
    for rows, changed in ((1000, 100), (100000, 10), (100000, 50000)):
        yield f"scatternd-{rows}x64-u{changed}", _row_updates(scale * rows, scale * changed)
    nodes, edges = Open(scale * 10000), Open(scale * 100000, "e")
    ends = op.Expand(integers(edges, 1, below=nodes), [1, 64])
    sums = op.ScatterElements(floats(nodes, 64), ends, floats(edges, 64), reduction="add")
    yield "scatter-add-gnn-100k", sums

    def embedded(table: Data, count: int, *more: int) -> Any:
        return op.Gather(table, integers(Open(scale * count), *more, below=table.shape[0]))

    for count in (16, 8192):
        yield f"gather-embed-250kx128-{count}", embedded(weights(250000, 128), count)
    yield "gather-embed-f16-250kx128-512", embedded(weights(250000, 128, dtype="f2"), 512)
    yield "embedding-bag-256x50", op.ReduceSum(embedded(weights(250000, 64), 256, 50), [1])

    rows = Open(scale * 1000)
    x, columns = floats(rows, 1000), integers(rows, 1000, below=1000)
    yield "gather-axis1-1000x1000", op.Gather(x, integers(1000, below=1000), axis=1)
    yield "gather-elements-1000x1000", op.GatherElements(x, columns, axis=1)
    points = integers(Open(scale * 100000), 2, below=500)
    yield "gathernd-100k", op.GatherND(floats(500, 500, 8), points)
    yield "onehot-1000x5000", op.OneHot(integers(rows, below=5000), 5000, np.array([0, 1], "f4"))
    for pool in (1000, 50000):
        yield f"tfidf-pool{pool}", _term_counts(scale * pool, scale * 500)
    for tables in (26, 100):
        yield f"r2-recommender-{tables}-tables-b256", _recommender(tables, scale * 256)


def _row_updates(rows: int, changed: int) -> Any:
    count = Open(changed, "u")
    at = Data((count, 1), lambda rng, shape: rng.choice(rows, shape, replace=False))
    return op.ScatterND(floats(Open(rows), 64), at, floats(count, 64))


def _term_counts(pool: int, length: int) -> Any:
    return op.TfIdfVectorizer(
        integers(Open(8), Open(length, "l"), below=pool),
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=range(pool),
        pool_int64s=range(pool),
    )


def _recommender(tables: int, batch: int) -> Any:
    ids = integers(Open(batch), tables, below=1000)
    found = (op.Gather(weights(1000, 16), op.Gather(ids, n, axis=1)) for n in range(tables))
    hidden = op.Relu(op.MatMul(op.Concat(*found, axis=1), weights(16 * tables, 256)))
    return op.MatMul(hidden, weights(256, 1))
