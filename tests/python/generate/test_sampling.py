"""The distribution that tokens are drawn from."""

import numpy as np
import pytest

import plait
from generate import folders
from plait.generate import Generator
from plait.generate._sampling import Sampler

SHARES = np.array([0.15, 0.5, 0.05, 0.3, 0])
DRAWS = 4000


@pytest.mark.parametrize(
    ("usual", "given", "weights"),
    [
        ({}, {}, SHARES),
        ({}, {"temperature": 0.5}, SHARES**2),
        ({}, {"temperature": 0}, [0, 1, 0, 0, 0]),
        ({}, {"temperature": 1e-320}, [0, 1, 0, 0, 0]),
        ({}, {"top_k": 3}, SHARES * [1, 1, 0, 1, 0]),
        ({}, {"top_k": 99}, SHARES),
        ({}, {"top_p": 0.79}, SHARES * [0, 1, 0, 1, 0]),
        ({}, {"top_p": 0.81}, SHARES * [1, 1, 0, 1, 0]),
        ({}, {"top_p": 0}, [0, 1, 0, 0, 0]),
        ({}, {"top_k": 2, "top_p": 0.6}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, {"temperature": None}, SHARES * [0, 1, 0, 1, 0]),
        ({"top_k": 2}, {"top_k": 0}, SHARES),
        ({"temperature": 0}, {}, [0, 1, 0, 0, 0]),
        ({"temperature": 0}, {"top_k": 2}, SHARES * [0, 1, 0, 1, 0]),
    ],
)
def test_tokens_come_as_often_as_they_should(usual, given, weights):
    sampler = Sampler(usual, given | {"seed": 0})
    with np.errstate(divide="ignore"):
        logits = np.float32(np.log(SHARES) + 500)
    counts = np.bincount([sampler.choose(logits) for _ in range(DRAWS)], minlength=5)
    np.testing.assert_array_equal(counts > 0, np.array(weights) > 0)
    np.testing.assert_allclose(counts / DRAWS, weights / np.sum(weights), atol=0.03)


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_nan_is_an_error_and_not_a_token(temperature):
    with pytest.raises(plait.ModelError, match="largest logit is nan"):
        Sampler({}, {"temperature": temperature}).choose(np.float32([1, np.nan, 2]))


def answer(generator, **sampling):
    return list(generator.tokens([1, 2], max_new_tokens=30, stop_at_end=False, **sampling))


def test_a_seed_repeats_the_draws(generator):
    first, again, other = (answer(generator, temperature=2, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert answer(generator, temperature=2) != answer(generator, temperature=2)


def test_the_folder_gives_the_defaults(generator, tmp_path):
    settings = {"temperature": 3, "top_k": 4, "top_p": 0.9}
    drawing = Generator(folders.genai(tmp_path, do_sample=True, **settings))
    assert answer(drawing, seed=1) == answer(generator, seed=1, **settings) != answer(generator)
    assert answer(drawing, temperature=0) == answer(generator)


def test_a_misspelled_option_is_refused(generator):
    with pytest.raises(TypeError, match="'topk'; sampling takes temperature, top_k"):
        generator.chat("Hello", topk=3)
