"""Sizes that turn out to be 0 or 1, and shapes that are known only at run time."""

import numpy as np

from operators.edges.making import build, case, i64, normal


@case
def matmul_empty_inner_dim():
    """MatMul over an inner dimension of zero leaves its output unwritten."""
    model = build("(float[3,K] a, float[K,5] b) => (float[3,5] y)", "y = MatMul(a, b)")
    feeds = [{"a": normal(14, 3, k), "b": normal(15, k, 5)} for k in (2, 0)]
    return model, feeds, [[f["a"] @ f["b"]] for f in feeds]


@case
def dynamic_dim_is_one():
    """A dynamic dimension that turns out to be 1 is not broadcast, or beats a 0."""
    model = build(
        "(float[A,B] a, float[C,D] b) => (float[?,?] sum, float[?,?] spread)",
        "sum = Add(a, b)  shape = Shape(b)  spread = Expand(a, shape)",
    )
    shapes = [
        ((3, 9), (3, 9)),
        ((1, 9), (3, 9)),
        ((3, 1), (1, 9)),
        ((3, 9), (1, 1)),
        ((1, 9), (0, 9)),
    ]
    pairs = [(normal(19, *s), normal(20, *t)) for s, t in shapes]
    expected = [[a + b, a + np.zeros_like(b)] for a, b in pairs]
    return model, [{"a": a, "b": b} for a, b in pairs], expected


@case
def reshape_runtime_sentinels():
    """The -1 and 0 of a Reshape target known only at run time are taken literally."""
    model = build("(float[4,3,5] x, int64[2] shape) => (float[?,?] y)", "y = Reshape(x, shape)")
    x = normal(21, 4, 3, 5)
    targets = {(6, -1): (6, 10), (0, -1): (4, 15), (-1, 0): (20, 3)}
    feeds = [{"x": x, "shape": i64(target)} for target in targets]
    return model, feeds, [[x.reshape(shape)] for shape in targets.values()]
