"""Sorts, selections and partitions, at sizes and in orders that reach each way to do them."""

import ml_dtypes
import numpy as np
import pytest

import plait
from support.graphs import assert_results, build
from support.platforms import EMULATED, on

TARGETS = ["cpu", "cpu:x86-64-v3"]
TYPES = {
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
    "u16": np.uint16,
    "i32": np.int32,
    "u32": np.uint32,
    "i64": np.int64,
    "u64": np.uint64,
    "bool": np.bool_,
}


def sorting(name, shape, direction):
    """Sorts along axis 1, and keeps as many as `k` is long."""
    return plait.parse(f"""kernel sort(x: {name}[{shape}], k: bool[keep]) -> (y) {{
        y = argsort(x, 1, keep, {direction})
    }}""")


def sorter(name, shape, direction, target="cpu", threads=1):
    return plait.compile(sorting(name, shape, direction), target, threads=threads)


def check(program, x, direction, *keeps):
    # NumPy, too, has one NaN that is the largest, and one zero.
    _, ranks = np.unique(x.astype("f4") if x.dtype.kind == "V" else x, return_inverse=True)
    ranks = ranks.reshape(x.shape)
    order = np.argsort(ranks if direction == "ascending" else -ranks, 1, "stable")
    for keep in {min(keep, x.shape[1]) for keep in keeps}:
        assert_results(program, {"x": x, "k": np.zeros(keep, bool)}, order[:, :keep])


def lines_of(name, length):
    """Any bits; sorted both ways; few values; and lines that are all, or mostly, one extreme."""
    rng, dtype = np.random.default_rng(length), np.dtype(TYPES[name])
    if name == "bool":
        return rng.random((5, length)) < [[0], [0.002], [0.5], [0.998], [1]]
    noise = rng.integers(0, 256, length * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind in "iu":
        special = np.array([np.iinfo(dtype).min, 0, 1, 2, np.iinfo(dtype).max], dtype)
    else:
        special = np.array([-np.inf, -0.0, 0.0, np.inf, -np.nan, np.nan]).astype(dtype)
    rising = np.sort(rng.uniform(0, 120, length)).astype(dtype)
    extremes = [np.full(length, special[end]) for end in (0, -1)]
    mostly = [np.where(rng.random(length) < 0.01, noise, line) for line in extremes]
    # A bar that is set from every 64th key, or from the others, is a bad one.
    periodic = np.where(np.arange(length) % 64 == 0, rising, special[1])
    few = rng.choice(special, length)
    return np.stack([noise, rising, rising[::-1], few, *extremes, *mostly, periodic])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("target", "direction"), list(zip(TARGETS, ["descending", "ascending"], strict=True))
)
@pytest.mark.parametrize("name", TYPES)
def test_every_type_in_every_order(name, target, direction):
    program = sorter(name, "m, n", direction, target)
    for length in (0, 1, 15, 33, 160, 321, 513, 4100, 20_011):
        keeps = 0, 1, 2, 16, 300, length * 2 // 3, length
        check(program, lines_of(name, length), direction, *keeps)
    for length in (1, 5, 22, 128):
        many = np.concatenate([lines_of(name, length * 4).reshape(-1, length)] * 2)[1:]
        check(program, many, direction, 1, 2, 4, 22)


@pytest.mark.parametrize("direction", ["ascending", "descending"])
@pytest.mark.parametrize("name", ["f32", "i64", "bool"])
def test_a_long_line_is_shared_among_threads(name, direction):
    program = sorter(name, "m, n", direction, threads=3)
    for line in lines_of(name, 200_003)[:5]:
        check(program, line[None], direction, 1, 70, 60_000, 200_003)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["f32", "i8", "bool"])
def test_lines_along_an_inner_axis(name, target):
    program = sorter(name, "m, n, inner", "descending", target)
    for length in (7, 1030):
        x = np.ascontiguousarray(lines_of(name, 5 * length).reshape(-1, 5, length).swapaxes(1, 2))
        check(program, x, "descending", 1, 40, length)


@pytest.mark.parametrize("length", [16, 100, 5000])
def test_lines_of_a_fixed_length(length):
    program = sorter("f32", f"m, {length}", "descending")
    check(program, lines_of("f32", length), "descending", 0, 1, 9, length)


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_top_k_along_each_axis(axis, k):
    model = build("float[a, 300, 20] x", f"y, at = TopK<axis={axis}>(x, k)", "y, at", k=[k])
    x = np.random.default_rng(0).integers(0, 50, (37, 300, 20)).astype("f4")
    at = np.argsort(-x, axis, "stable").take(range(k), axis)
    assert_results(plait.compile(model), {"x": x}, np.take_along_axis(x, at, axis), at)


@on("pocl", *EMULATED)
def test_a_device_partitions_by_a_scan(target):
    kernels = plait.report(sorting("bool", "m, n", "ascending"), target=target).data["kernels"]
    assert "sort" not in {kernel["kind"] for kernel in kernels}
    program = sorter("bool", "m, n, 2", "ascending", target)
    for length in (0, 1, 300):
        x = np.stack([lines_of("bool", length), lines_of("bool", length)[::-1]], -1)
        check(program, x, "ascending", 0, 20, length)
