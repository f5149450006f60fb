"""Attention under a band of keys, as a model and in NumPy."""

import numpy as np

from support.graphs import build, normal

HEADS = "float[2, 2, n, 24] q, float[2, 2, m, 24] k, float[2, 2, m, 40] v"
# Each query sees the keys from `back` before it to `ahead` after it.
BAND = """
    q_shape = Shape(q)  n = Gather(q_shape, two)  k_shape = Shape(k)  m = Gather(k_shape, two)
    queries = Range(zero, n, one)  rows = Unsqueeze(queries, second)  keys = Range(zero, m, one)
    last = Add(rows, ahead)  first = Sub(rows, back)
    early = LessOrEqual(keys, last)  late = LessOrEqual(first, keys)  seen = And(early, late)
    kt = Transpose<perm = [0, 1, 3, 2]>(k)  scores = MatMul(q, kt)
    masked = Where(seen, scores, hidden)  weights = Softmax(masked)  y = MatMul(weights, v)
"""
MASKED = """
    kt = Transpose<perm = [0, 1, 3, 2]>(k)  scores = MatMul(q, kt)
    masked = Add(scores, mask)  weights = Softmax(masked)  y = MatMul(weights, v)
"""


def banded(back, ahead):
    numbers = {"zero": 0, "one": 1, "two": 2, "second": [1], "hidden": -np.inf}
    return build(HEADS, BAND, back=back, ahead=ahead, **numbers)


def heads(queries, keys):
    return {
        "q": normal(2, 2, queries, 24) / 4,
        "k": normal(2, 2, keys, 24, seed=1),
        "v": normal(2, 2, keys, 40),
    }


def attend(q, k, v, seen, scale=1.0):
    with np.errstate(invalid="ignore"):
        scores = np.where(seen, scale * q.astype("f8") @ k.swapaxes(2, 3), -np.inf)
        powers = np.exp(scores - scores.max(3, keepdims=True))
        return powers / powers.sum(3, keepdims=True) @ v


def band(queries, keys, back, ahead):
    distance = np.arange(keys) - np.arange(queries)[:, None]
    return (distance >= -back) & (distance <= ahead)
