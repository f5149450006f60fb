"""Terms that a mask hides are skipped, and the results are those of the definition."""

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build, normal
from support.masks import HEADS, attend, band, banded, heads

TARGETS = ["cpu", "cpu:x86-64-v3"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("back", "ahead"), [(10**6, 0), (70, 0), (5, 100), (200, -130)])
def test_a_band_of_keys_at_any_lengths(target, back, ahead):
    """Some of the queries see no key at all, and give NaN."""
    program = plait.compile(banded(back, ahead), target, threads=2)
    for lengths in [(1, 1), (1, 300), (3, 129), (130, 130), (333, 517), (700, 65)]:
        feeds = heads(*lengths)
        assert_results(program, feeds, attend(**feeds, seen=band(*lengths, back, ahead)))
    assert program.compilations == 1


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 200, 399])
def test_a_value_that_is_not_finite_reaches_the_queries_that_skip_it(poison, row):
    feeds = heads(400, 400)
    feeds["v"][1, 0, row, 7] = poison
    expected = attend(**feeds, seen=band(400, 400, 50, 0))
    assert np.isnan(expected[1, 0, :, 7]).sum() >= 349
    assert_results(plait.compile(banded(50, 0), threads=2), feeds, expected)


def test_a_hidden_key_does_not_show():
    feeds = heads(400, 400)
    expected = attend(**feeds, seen=band(400, 400, 50, 0))
    feeds["k"][:, :, 100] = np.nan
    expected[:, :, 100:151] = np.nan
    assert_results(plait.compile(banded(50, 0), threads=2), feeds, expected)


@pytest.mark.parametrize("target", TARGETS)
def test_each_sample_has_its_own_count_of_keys(target):
    body = "y = Attention<is_causal = 1>(q, k, v, , , , counts)"
    program = plait.compile(build(HEADS + ", int64[2] counts", body, opset=24), target, threads=2)
    feeds, counts = heads(150, 600), np.array([590, 171])
    seen = np.stack([band(150, 600, 10**6, count - 150) for count in counts])[:, None]
    expected = attend(**feeds, seen=seen, scale=24**-0.5)
    feeds["v"][1, :, 171:] = np.nan
    assert_results(program, feeds | {"counts": counts}, expected)


def test_the_products_of_a_tile_of_queries_stop_at_its_last_key():
    scheduled = plait.explain(banded(10**6, 0), "scheduled", threads=2)
    calls = [line for line in scheduled.splitlines() if line.lstrip().startswith("tile_")]
    assert calls
    assert all("first" in call for call in calls)


def test_a_sum_over_a_triangle():
    text = """plait 1
    kernel main(x: f32[n, n]) -> (y) { y[i < n] = sum(k < n, select(k < i, exp(x[i, k]), 0.0)) }
    """
    program = plait.compile(plait.parse(text), threads=2)
    for size in (0, 1, 15, 500):
        x = normal(size, size)
        assert_results(program, {"x": x}, np.tril(np.exp(x.astype("f8")), -1).sum(1))
