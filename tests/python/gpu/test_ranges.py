"""Attention skips the tiles of keys that a mask hides."""

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build, normal
from support.masks import HEADS, attend, band, banded, heads
from support.platforms import EMULATED, REAL, Mock, on


@pytest.mark.parametrize(("back", "ahead"), [(10**6, 0), (70, 0), (200, -130)])
@on("pocl", "emulated-cuda", *REAL)
def test_a_band_of_keys_at_any_lengths(target, back, ahead):
    """Some of the queries see no key at all, and give NaN."""
    program = plait.compile(banded(back, ahead), target)
    for lengths in [(1, 1), (3, 600), (70, 70), (520, 530)]:
        feeds = heads(*lengths)
        assert_results(program, feeds, attend(**feeds, seen=band(*lengths, back, ahead)))


@on("pocl", "emulated-hip", *REAL)
def test_a_value_that_is_not_finite_reaches_the_queries_that_skip_it(target):
    feeds = heads(130, 520)
    feeds["v"][1, 0, 500, 7], feeds["v"][0, 1, 0, 3] = np.nan, np.inf
    expected = attend(**feeds, seen=band(130, 520, 50, 0))
    assert np.isnan(expected[1, 0, :, 7]).all()
    assert_results(plait.compile(banded(50, 0), target, dims={"n": 130, "m": 520}), feeds, expected)


@on("pocl", *EMULATED, *REAL)
def test_each_sample_has_its_own_count_of_keys(target):
    body = "y = Attention<is_causal = 1>(q, k, v, , , , counts)"
    program = plait.compile(build(HEADS + ", int64[2] counts", body, opset=24), target)
    counts = np.array([390, 71])
    for queries in (1, 40):
        feeds = heads(queries, 400)
        seen = np.stack([band(queries, 400, 10**6, count - queries) for count in counts])[:, None]
        expected = attend(**feeds, seen=seen, scale=24**-0.5)
        feeds["v"][1, :, 71:] = np.nan
        assert_results(program, feeds | {"counts": counts}, expected)


@on("emulated-cuda", *REAL)
def test_heads_that_share_keys_share_tiles(target):
    """A tile's rows may be the last queries of one head, and the first of the next."""
    inputs = "float[1, 3, 200, 16] q, float[1, 1, 200, 16] k, float[1, 1, 200, 16] v"
    model = build(inputs, "y = Attention<is_causal = 1>(q, k, v)", opset=23)
    feeds = {"q": normal(1, 3, 200, 16), "k": normal(1, 1, 200, 16), "v": normal(1, 1, 200, 16) + 1}
    expected = attend(**feeds, seen=band(200, 200, 10**6, 0), scale=0.25)
    assert_results(plait.compile(model, target), feeds, expected)


def steps_taken(target, model, *inputs):
    program, mock = plait.compile(model, target), Mock(target)
    before = mock["barriers"]
    program(*inputs)
    return mock["barriers"] - before


@on("emulated-cuda")
def test_a_causal_mask_halves_the_steps(target):
    inputs = ", ".join(f"float16[1, 1, 1024, 16] {name}" for name in "qkv")
    x = normal(1, 1, 1024, 16).astype(np.float16)
    unmasked, causal = (
        steps_taken(target, build(inputs, f"y = Attention{how}(q, k, v)", opset=23), x, x, x)
        for how in ("", "<is_causal = 1>")
    )
    assert causal < 0.6 * unmasked


@on("emulated-cuda")
def test_the_unused_rows_of_a_cache_take_no_steps(target):
    def steps(capacity):
        cache = f"float[1, 1, {capacity}, 16]"
        inputs = f"float[1, 1, 32, 16] q, {cache} k, {cache} v, int64[1] counts"
        model = build(inputs, "y = Attention(q, k, v, , , , counts)", opset=24)
        rows = normal(1, 1, capacity, 16)
        return steps_taken(target, model, normal(1, 1, 32, 16), rows, rows, np.array([200]))

    assert steps(8192) == steps(256)
