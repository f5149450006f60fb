"""Negative, repeated and tied indices."""

import numpy as np

from operators.edges.making import build, case, f32, i64, normal
from support.graphs import I64_MAX


@case
def negative_indices():
    """Negative run-time indices are not wrapped by the gather family."""
    model = build(
        "(float[4,6] x, int64[3] i, int64[4,2] e, int64[2,2] n)"
        " => (float[4,3] a, float[4,2] b, float[2] c)",
        "a = Gather<axis=1>(x, i)  b = GatherElements<axis=1>(x, e)  c = GatherND(x, n)",
    )
    x, i, n = normal(1, 4, 6), i64([-6, 2, -1]), i64([[-4, -1], [3, -6]])
    e = i64([[-1, 0], [-6, 5], [-2, -3], [1, -4]])
    expected = [x[:, i], np.take_along_axis(x, e, 1), x[n[:, 0], n[:, 1]]]
    return model, [{"x": x, "i": i, "e": e, "n": n}], [expected]


@case
def slice_backwards_to_int64_max():
    """A backward Slice ending at INT64_MAX is empty, where exporters mean the rest of the axis."""
    model = build(
        "(float[6] x, int64[1] end) => (float[?] y)",
        "y = Slice(x, start, end, axis, step)",
        start=i64([4]),
        axis=i64([0]),
        step=i64([-1]),
    )
    x = normal(3, 6)
    return model, [{"x": x, "end": i64([I64_MAX])}], [[x[4::-1]]]


@case
def scatter_duplicate_indices():
    """A reducing scatter overwrites or races when indices repeat."""
    model = build(
        "(float[5] x, int64[300] i, float[300] u) => (float[5] total, float[5] top, float[5] nd)",
        """total = ScatterElements<reduction="add">(x, i, u)
           top = ScatterElements<reduction="max">(x, i, u)
           column = Unsqueeze(i, one)  nd = ScatterND<reduction="add">(x, column, u)""",
        one=i64([1]),
    )
    x, u, i = normal(4, 5), normal(5, 300), i64(np.arange(300) % 7 // 2)
    total, top = x.astype(np.float64), x.copy()
    np.add.at(total, i, u)
    np.maximum.at(top, i, u)
    return model, [{"x": x, "i": i, "u": u}], [[f32(total), top, f32(total)]]


@case
def ties_pick_first_index():
    """TopK, ArgMax or Hardmax choose the wrong one among equal values."""
    model = build(
        "(float[2,37] x) => (float[2,5] v, int64[2,5] i, int64[2] first, int64[2] last,"
        " float[2,37] hot)",
        """v, i = TopK(x, k)
           first = ArgMax<axis=1, keepdims=0>(x)
           last = ArgMax<axis=1, keepdims=0, select_last_index=1>(x)
           hot = Hardmax(x)""",
        k=i64([5]),
    )
    x = f32([np.arange(37) % 11, np.full(37, -3)])
    order = i64(np.argsort(-x, axis=1, kind="stable")[:, :5])
    first, last = i64([10, 0]), i64([32, 36])
    expected = [np.take_along_axis(x, order, 1), order, first, last, f32(np.eye(37)[first])]
    return model, [{"x": x}], [expected]
