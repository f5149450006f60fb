"""A mask that arrives as numbers skips the keys that it hides, and no result changes."""

import functools
import re

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build
from support.masks import HEADS, MASKED, band, heads

LOWEST = np.finfo(np.float32).min
LENGTH = 300


@functools.cache
def program(target="cpu"):
    compiled = build(HEADS + ", float[2, 1, n, m] mask", MASKED)
    return plait.compile(compiled, target, threads=2)


def mask_of(seen, hidden):
    return np.broadcast_to(np.where(seen, 0, hidden), (2, 1, *seen.shape[-2:])).astype("f4")


def causal(hidden):
    return heads(LENGTH, LENGTH) | {"mask": mask_of(band(LENGTH, LENGTH, LENGTH, 0), hidden)}


def attend(q, k, v, mask):
    """The scores are rounded to f32, as the model's are."""
    with np.errstate(invalid="ignore", over="ignore"):
        scores = ((q.astype("f8") @ k.swapaxes(2, 3)).astype("f4") + mask).astype("f8")
        powers = np.exp(scores - scores.max(3, keepdims=True))
        return powers / powers.sum(3, keepdims=True) @ v


def assert_right(feeds, target="cpu"):
    assert_results(program(target), feeds, attend(**feeds))


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize("hidden", [-np.inf, LOWEST, -1e9, -1e4, -3.0])
def test_any_band_and_any_number_that_hides(target, hidden):
    for queries, keys, back, ahead in [
        (300, 300, 300, 0),
        (333, 517, 70, 184),
        (400, 400, 5, 100),
        (250, 250, 250, 250),
        (1, 300, 0, 200),
        (40, 40, 40, 0),
    ]:
        mask = mask_of(band(queries, keys, back, ahead), hidden)
        assert_right(heads(queries, keys) | {"mask": mask}, target)


@pytest.mark.parametrize("hidden", [-np.inf, LOWEST])
def test_a_padded_sample_has_queries_that_see_nothing(hidden):
    """Those give NaN under minus infinity, and the mean of all the values under a finite number."""
    feeds = causal(hidden)
    feeds["mask"][1, :, :, :40] = hidden
    assert_right(feeds)


def test_one_key_far_from_the_band_is_seen():
    feeds = causal(-np.inf)
    feeds["mask"][0, 0, 3, 290] = 5
    assert_right(feeds)


def test_a_score_that_outweighs_the_mask_shows():
    feeds = causal(-1e4)
    feeds["q"][1, 0, 2] = feeds["k"][1, 0, 280] = 30
    feeds["k"][1, 0, :280] = 0
    np.testing.assert_allclose(attend(**feeds)[1, 0, 2], feeds["v"][1, 0, 280])
    assert_right(feeds)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("hidden", [-np.inf, LOWEST])
@pytest.mark.parametrize("name", ["k", "v", "mask"])
def test_what_is_not_finite_shows_from_behind_the_mask(name, hidden, poison):
    feeds = causal(hidden)
    feeds[name][(1, 0, 5, 290) if name == "mask" else (1, 0, 290, 5)] = poison
    assert np.isnan(attend(**feeds)[1, 0, :100]).any()
    assert_right(feeds)


@pytest.mark.parametrize(
    ("mask", "exact", "is_banded"),
    [("n, m", False, True), ("n, m", True, False), ("2, 2, n, m", False, False)],
)
def test_only_a_mask_that_heads_share_bounds_the_products(mask, exact, is_banded):
    model = build(f"{HEADS}, float[{mask}] mask", MASKED)
    scheduled = plait.explain(model, "scheduled", threads=2, exact=exact)
    calls = [line for line in scheduled.splitlines() if line.lstrip().startswith("tile_")]
    assert calls
    assert all("first" in call for call in calls) == is_banded


def test_pytorchs_causal_mask_is_not_stored():
    body = """
        q_shape = Shape<start = 2, end = 3>(q)  k_shape = Shape<start = 2, end = 3>(k)
        shape = Concat<axis = 0>(q_shape, k_shape)  ones = Expand(one, shape)
        triangle = Trilu<upper = 0>(ones)  is_hidden = Equal(triangle, zero)
        mask = Where(is_hidden, hidden, zero)
    """
    model = build(HEADS, body + MASKED, one=1.0, zero=0.0, hidden=-np.inf)
    assert not re.search(r"%t\d+\[i0 < n, i1 < m\] =", plait.explain(model, "optimized"))
    feeds = causal(-np.inf)
    expected = attend(**feeds)
    del feeds["mask"]
    assert_results(plait.compile(model, threads=2), feeds, expected)
