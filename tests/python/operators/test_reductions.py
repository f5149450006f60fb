"""Sums and means whose length, parts or values are extreme."""

import math
from fractions import Fraction

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build, normal, outputs_of


def test_a_sum_of_pieces_of_which_only_some_divide():
    body = "at = NonZero(x)  all = Concat<axis = 0>(at, at, more)  y = ReduceSum<keepdims = 0>(all)"
    x, more = normal(24, 3), np.arange(144).reshape(2, 72)
    [y] = outputs_of(build("float[24, n] x, int64[2, m] more", body), x=x, more=more)
    assert y == 2 * np.sum(np.nonzero(x)) + more.sum()


def test_a_sum_of_very_many_short_rows_is_accurate():
    model = build("float[n, m, k] x", "y = ReduceSum<keepdims = 0>(x, axes)", axes=[0, 2])
    [y] = outputs_of(model, x=np.full((50_000, 1, 2), 0.6126, np.float32))
    np.testing.assert_allclose(y, [0.6126 * 100_000], rtol=5e-6)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("length", ["5", "n"])
def test_a_mean_of_integers_is_exact_though_their_sum_overflows(dtype, length):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    rng = np.random.default_rng(0)
    x = np.concatenate(
        [
            np.array([[most] * 5, [least] * 5, [most] * 4 + [least]], dtype),
            rng.integers(least, most, (100, 5), dtype),
            rng.integers(max(least, -9), 9, (100, 5), dtype),
        ]
    )
    model = build(f"{dtype}[m, {length}] x", "y = ReduceMean<keepdims = 0>(x, axes)", axes=[1])
    [y] = outputs_of(model, x=x)
    assert y.dtype == dtype
    assert y.tolist() == [math.trunc(Fraction(sum(row), 5)) for row in x.tolist()]


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
def test_a_few_vectors_meet_a_long_matrix_either_way(rows):
    program = plait.compile(
        build(
            f"float[{rows}, n] p, float[{rows}, 44] q, float[n, 44] m",
            "y = MatMul(p, m)  z = Gemm<transB=1>(q, m)",
            "y, z",
        )
    )
    for length in (0, 1, 31, 32, 301, 70_001):
        p, q, m = abs(normal(rows, length)), normal(rows, 44), abs(normal(length, 44))
        wide = m.astype(np.float64)
        assert_results(program, {"p": p, "q": q, "m": m}, p @ wide, q @ wide.T, rtol=1e-5)
