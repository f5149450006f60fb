"""When sessions draw the same random numbers, and when they must not."""

import multiprocessing
import pickle
import re

import numpy as np
import pytest

import plait
import plait.ort
from ort.sessions import (
    open_session,
    parse,
    run_python,
    sides,
)

NOISE = parse("""
    noise (float[8] x) => (float[8] y, float[8] own) {
      y = RandomNormalLike(x)
      own = RandomNormalLike<seed = 3.0>(x)
    }""")


def draw(session):
    return [tuple(y.tolist()) for y in session.run(None, {"x": np.zeros(8, np.float32)})]


@pytest.fixture
def noise(save, monkeypatch):
    """Its path. A seed that the test sets is forgotten afterwards."""
    monkeypatch.setattr(plait.ort._random, "seed", None)
    return str(save(NOISE))


@sides
def test_random_numbers_differ_between_processes_unless_they_are_seeded(ort, noise):
    script = f"""
        import {ort.__name__} as ort
        for seed in (None, 1):
            if seed:
                ort.set_seed(seed)
            for y in ort.InferenceSession({noise!r}).run(None, {{"x": [0.0] * 8}}):
                print(y.tolist(), file=sys.stderr)
    """
    first, second = ([*re.findall(r"^\[.*", run_python(script), re.M)] for _ in range(2))
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, True, True, True]
    assert first[1] == first[3]


def test_cached_unpickled_and_forked_sessions_draw_their_own_numbers(noise, cache):
    original, cached = open_session(plait.ort, noise), open_session(plait.ort, noise)
    assert cached._program.cache_hits == 1
    stored = pickle.dumps(original)
    forking = multiprocessing.get_context("fork")
    drawn = forking.SimpleQueue()
    child = forking.Process(target=lambda: drawn.put(draw(original)))
    child.start()
    child.join()
    assert child.exitcode == 0
    sessions = [original, cached, pickle.loads(stored), pickle.loads(stored)]
    free, own = zip(drawn.get(), *map(draw, sessions), strict=True)
    assert (len(set(free)), len(set(own))) == (5, 1)


def test_a_seed_gives_the_compilers_numbers_without_compiling_again(noise, cache):
    open_session(plait.ort, noise)
    for seed in (0, 2**63 + 1):
        plait.ort.set_seed(seed)
        session = open_session(plait.ort, noise)
        assert session._program.cache_hits == 1
        program = plait.compile(noise, seed=seed)
        for _ in range(2):
            expected = [tuple(y.tolist()) for y in program(np.zeros(8, np.float32))]
            assert draw(pickle.loads(pickle.dumps(session))) == draw(session) == expected
