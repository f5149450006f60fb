"""Random operators. Seeds are fixed, so each statistical test has one outcome."""

import math

import numpy as np
import pytest

import plait
from support.graphs import build

COUNT = 100_003


def threefry(key, counter):
    """Threefry-2x32 with 20 rounds, on 64-bit numbers whose low half is the first word."""
    mask = 2**32 - 1
    keys = [key & mask, key >> 32, (key ^ key >> 32 ^ 0x1BD11BDA) & mask]
    a, b = counter & mask, counter >> 32
    for n in range(6):
        a, b = a + keys[n % 3] & mask, b + keys[(n + 1) % 3] + n & mask
        for turn in [(13, 15, 26, 6), (17, 29, 16, 24)][n % 2] if n < 5 else ():
            a = a + b & mask
            b = (b << turn | b >> 32 - turn) & mask ^ a
    return a | b << 32


def assert_distributed(samples, cdf):
    """Kolmogorov and Smirnov's test, at a level of 0.1%."""
    levels = cdf(np.sort(samples.ravel().astype(np.float64)))
    gap = np.abs(levels - (np.arange(samples.size) + 0.5) / samples.size).max()
    assert gap < 1.95 / math.sqrt(samples.size)


def assert_unrelated(*streams):
    correlations = np.corrcoef([stream.ravel() for stream in streams]) - np.eye(len(streams))
    assert np.abs(correlations).max() < 4 / math.sqrt(streams[0].size)


def test_the_generator_is_threefry():
    assert threefry(0, 0) == 0x99BA4EFE_6B200159  # The published answer.
    seed = 2**63 + 5
    program = plait.compile(build("", "y = RandomUniform<shape=[37], dtype=11>()"), seed=seed)
    for run in range(2):
        key = threefry(threefry(threefry(0, seed), 0), run)
        assert program().tolist() == [(threefry(key, n) >> 11) / 2**53 for n in range(37)]


@pytest.mark.parametrize(("code", "dtype"), [(1, np.float32), (11, np.float64)])
def test_uniform_and_normal(code, dtype):
    body = f"""y = RandomUniformLike<low=-2.0, high=6.0, dtype={code}>(x)
               z = RandomNormalLike<mean=1.0, scale=3.0, dtype={code}>(x)"""
    program = plait.compile(build("uint8[n, 1] x", body, "y, z"))
    y, z = program(np.zeros((COUNT, 1), np.uint8))
    assert y.dtype == z.dtype == dtype
    assert -2 <= y.min() <= y.max() < 6
    assert_distributed(y, lambda t: (t + 2) / 8)
    assert_distributed(z, lambda t: (1 + np.vectorize(math.erf)((t - 1) / 3 / 2**0.5)) / 2)
    assert_unrelated(y[1:], y[:-1], z[1:], z[:-1])
    assert [a.shape for a in program(np.zeros((0, 1), np.uint8))] == [(0, 1)] * 2


def test_nodes_runs_and_seeds_differ_but_programs_repeat():
    body = f"y = RandomNormal<shape=[{COUNT}]>()  z = RandomNormal<shape=[{COUNT}]>()"
    model = build("", body + f" own = RandomNormal<shape=[{COUNT}], seed=3.0>()", "y, z, own")
    program = plait.compile(model, threads=2)
    first, second = program(), program()
    other = plait.compile(model, seed=1)()
    assert_unrelated(*first, *second, *other[:2])
    np.testing.assert_array_equal(other[2], first[2])
    again = plait.compile(model, threads=1)
    np.testing.assert_array_equal([again(), again()], [first, second])


@pytest.mark.parametrize("inputs", ["", "int64 trips"], ids=["unrolled", "run"])
def test_iterations_differ(inputs):
    body = f"""y = Loop(trips, "") <body = step (int64 i, bool go) => (bool on, float[{COUNT}] r) {{
                   on = Identity(go)  r = RandomUniform<shape=[{COUNT}]>() }}>"""
    program = plait.compile(build(inputs, body, **({} if inputs else {"trips": 3})))
    y = program(np.array(3)) if inputs else program()
    assert y.shape == (3, COUNT)
    assert_unrelated(*y)


def test_bernoulli():
    chances = np.float32([0, 0.01, 0.5, 0.9, 1])
    program = plait.compile(build("float[n, 5] x", "y = Bernoulli<dtype=9>(x)"))
    y = program(np.tile(chances, (COUNT, 1)))
    assert y.dtype == bool
    assert np.all(np.abs(y.mean(0) - chances) <= 4 * np.sqrt(chances * (1 - chances) / COUNT))


def test_multinomial():
    chances = np.array([[0.1, 0, 0.2, 0.7], [0, 0.5, 0.5, 0]])
    logits = np.log(chances + 1e-30) + np.array([[500], [-500]])
    logits = np.float32(np.where(chances > 0, logits, -np.inf))
    y = plait.compile(build("float[n, c] x", f"y = Multinomial<sample_size={COUNT}>(x)"))(logits)
    assert y.dtype == np.int32
    shares = np.array([np.bincount(row, minlength=4) for row in y]) / COUNT
    assert np.all(np.abs(shares - chances) <= 4 * np.sqrt(chances * (1 - chances) / COUNT))


def test_single_draws():
    chances = np.array([0.1, 0, 0.2, 0.7])
    with np.errstate(divide="ignore"):
        logits = np.tile(np.float32(np.log(chances)), (COUNT, 1))
    y = plait.compile(build("float[n, c] x", "y = Multinomial(x)"))(logits)
    shares = np.bincount(y[:, 0], minlength=4) / COUNT
    assert np.all(np.abs(shares - chances) <= 4 * np.sqrt(chances * (1 - chances) / COUNT))


@pytest.mark.parametrize("draws", [0, 1, 30])
def test_a_certain_class_is_drawn(draws):
    program = plait.compile(build("float[n, c] x", f"y = Multinomial<sample_size={draws}>(x)"))
    for classes in (1, 2, 7, 64, 1000):
        for certain, others in [(0, -np.inf), (np.inf, 5), (np.nan, 5)]:
            y = program(np.where(np.eye(classes), certain, others).astype(np.float32))
            np.testing.assert_array_equal(y, np.tile(np.arange(classes)[:, None], draws))
    assert program(np.zeros((0, 3), np.float32)).shape == (0, draws)


def test_only_floats_are_drawn():
    with pytest.raises(plait.ModelError, match="`dtype` must be a float, but is i32"):
        plait.compile(build("int32[3] x", "y = RandomNormalLike(x)"))


def test_a_draw_needs_a_class():
    with pytest.raises(plait.ModelError, match=r"f32\[2, 0\] must have a class"):
        plait.compile(build("float[2, 0] x", "y = Multinomial(x)"))
