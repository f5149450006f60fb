"""Tensors, sums and graphs far larger than any other test's. `make test-large` runs them all."""

import os

import numpy as np
import pytest

import plait
from bench.speed import chain
from support.graphs import build

large = pytest.mark.skipif("PLAIT_LARGE_TESTS" not in os.environ, reason="for make test-large")

ROWS, COLUMNS = 2**16 + 3, 2**15 + 5
# On either side of element 2^31, and at the very end.
MARKS = {
    (0, 1): 3,
    divmod(2**31 - 1, COLUMNS): 5,
    divmod(2**31, COLUMNS): 9,
    (ROWS - 1, COLUMNS - 1): 7,
}


@pytest.fixture(scope="module")
def marked():
    """Its untouched pages take no memory."""
    x = np.zeros((ROWS, COLUMNS), np.uint8)
    for place, mark in MARKS.items():
        x[place] = mark
    return x


@large
@pytest.mark.parametrize("shape", ["rows, columns", f"{ROWS}, {COLUMNS}"])
def test_more_than_2_to_the_31_elements_are_read(marked, shape):
    body = """flat = Reshape(x, all)  at = ArgMax<keepdims=0>(flat)  picked = Gather(flat, places)
              by_row = ReduceMax<keepdims=0>(x, one)  by_column = ReduceMax<keepdims=0>(x, zero)
              tail = Slice(flat, all, end)"""
    lists = {"all": [-1], "zero": [0], "one": [1], "end": [2**62]}
    outputs = "at, picked, by_row, by_column, tail"
    program = plait.compile(build(f"uint8[{shape}] x, int64[3] places", body, outputs, **lists))
    at, picked, by_row, by_column, tail = program(marked, np.array([2**31 - 1, 2**31, -1]))
    assert (at, picked.tolist(), tail.tolist()) == (2**31, [5, 9, 7], [7])
    np.testing.assert_array_equal(by_row, marked.max(1))
    np.testing.assert_array_equal(by_column, marked.max(0))


@large
def test_more_than_2_to_the_31_elements_are_written(marked):
    body = "turned = Slice(x, last, first, zero, last)  y = Add(turned, one)"
    lists = {"last": [-1], "first": [-(2**62)], "zero": [0], "one": np.array(1, np.uint8)}
    y = plait.compile(build("uint8[rows, columns] x", body, **lists))(marked)
    assert {(row, column): y[-1 - row, column] - 1 for row, column in MARKS} == MARKS
    for row, column in MARKS:
        y[-1 - row, column] = 1
    assert (y.shape, y.min(), y.max()) == (marked.shape, 1, 1)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_sum_of_100_million(threads):
    """Added one by one in f32, the total would stall near 2^24."""
    part = np.random.default_rng(0).random(10**6, np.float32)
    program = plait.compile(build("float[n] x", "y = ReduceSum<keepdims=0>(x)"), threads=threads)
    assert program(np.tile(part, 100)) == pytest.approx(100 * part.sum(dtype=np.float64), rel=1e-5)


@pytest.mark.parametrize("nodes", [2000, pytest.param(50_000, marks=large)])
def test_a_long_chain_compiles_on_a_small_stack(nodes):
    _, _, kernels = chain.measure(nodes)
    assert kernels <= nodes / 50


@pytest.mark.parametrize("n", [2**16 - 1, 2**16])
def test_a_temporary_whose_size_overflows_is_refused(n):
    """In 64 bits, the bytes of n^4 elements come out as a negative number, or as 0."""
    body = """a = Unsqueeze(x, one)  b = Unsqueeze(a, one)  c = Unsqueeze(b, one)
              s = Sum(x, a, b, c)  t = CumSum(s, zero)  y = Slice(t, starts, ends)"""
    model = build("float[n] x", body, one=[1], zero=0, starts=[0] * 4, ends=[1] * 4)
    program = plait.compile(model)
    with pytest.raises(plait.InputError, match="larger than any memory"):
        program(np.ones(n, np.float32))
    assert program(np.ones(3, np.float32)).item() == 4
