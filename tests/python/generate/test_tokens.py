"""Tokens from every layout of folder, and what is kept of the cache."""

from itertools import islice

import numpy as np
import pytest

import plait
from generate import folders
from generate.folders import CONTEXT, HEAD, VOCABULARY, reference_logits, some_tokens
from plait.generate import Generator
from plait.generate._cache import Cache
from support.pages import written_pages
from support.platforms import EMULATED, POCL, on

KEYS = "past_key_values.0.key"


def lengths(runs):
    read = [inputs["input_ids"].size for inputs, _ in runs]
    runs.clear()
    return read


def assert_follows(generator, model, prompt, count):
    found = list(generator.tokens(prompt, max_new_tokens=count, stop_at_end=False))
    logits = reference_logits(model, prompt + found)
    assert found == logits[len(prompt) - 1 : -1].argmax(1).tolist()
    np.testing.assert_allclose(generator.logits(prompt + found), logits[-1], 1e-3, 1e-3)
    return prompt + found


@pytest.mark.parametrize("layout", folders.LAYOUTS)
def test_each_layout_gives_what_one_run_over_the_whole_sequence_does(layout, tmp_path):
    write, whole = folders.LAYOUTS[layout]
    generator, model = Generator(write(tmp_path), threads=2), whole()
    tokens = assert_follows(generator, model, some_tokens(1), 5)
    for more in (60, 3, 700):
        tokens = assert_follows(generator, model, tokens + some_tokens(more, seed=more), 5)
    assert_follows(generator, model, tokens[:-20] + some_tokens(2), 5)
    assert_follows(generator, model, some_tokens(9, seed=1), 5)
    assert {program.compilations for program in generator.programs} == {1}


def check_on(target, layout, folder, length):
    """Returns the array that holds the first layer's keys."""
    write, whole = folders.LAYOUTS[layout]
    generator, model = Generator(write(folder), target), whole()
    tokens = assert_follows(generator, model, some_tokens(length), 3)
    assert_follows(generator, model, tokens[:3] + some_tokens(2, seed=1), 1)
    return generator._decoder._cache._inputs[KEYS]


BOTH_CACHES = pytest.mark.parametrize("layout", ["genai", "optimum"])


@on(*EMULATED)
@BOTH_CACHES
def test_on_cuda_and_hip_the_cache_stays_on_the_device(target, layout, tmp_path):
    assert isinstance(check_on(target, layout, tmp_path, 5), plait.DeviceArray)


@on(*POCL)
@BOTH_CACHES
def test_on_opencl(target, layout, tmp_path):
    check_on(target, layout, tmp_path, 5)


@BOTH_CACHES
@pytest.mark.filterwarnings("ignore::plait.SimulatedWarning")
def test_on_trainium(layout, tmp_path):
    check_on("nki", layout, tmp_path, 5)


def test_only_what_differs_from_the_last_sequence_is_read(generator, runs):
    prompt = some_tokens(600, seed=2)
    answer = list(generator.tokens(prompt, max_new_tokens=3, stop_at_end=False))
    assert lengths(runs) == [512, 88, 1, 1]
    generator.logits(prompt + answer + some_tokens(7))
    generator.logits(prompt)
    generator.logits([*prompt[:100], folders.END, 1])
    assert lengths(runs) == [8, 1, 2]


def test_a_shared_cache_is_written_in_place_and_takes_memory_for_its_tokens_alone(tmp_path, runs):
    config = folders.genai_config()
    config["model"]["context_length"] = 2**40
    generator = Generator(folders.write(folders.genai(tmp_path), {"genai_config.json": config}))
    list(generator.tokens(some_tokens(200), max_new_tokens=20, stop_at_end=False))
    keys = runs[0][0][KEYS]
    assert all(inputs[KEYS] is out["present.0.key"] is keys for inputs, out in runs)
    assert keys.shape == (1, 1, 400, HEAD)
    assert written_pages(keys) == -(-219 * HEAD * 4 // 4096)


def test_logits_are_computed_for_the_last_position_alone(generator):
    assert generator.programs[0].outputs[0].shape == (1, 1, VOCABULARY)


def test_two_answers_may_be_read_in_turns(generator):
    def answer(seed):
        return generator.tokens(some_tokens(8, seed), max_new_tokens=6, stop_at_end=False)

    apart = list(zip(list(answer(1)), list(answer(2)), strict=True))
    assert list(zip(answer(1), answer(2), strict=True)) == apart


def test_an_interrupted_step_leaves_nothing_that_the_next_call_trusts(generator, monkeypatch):
    def interrupted(cache, *_):
        for array in cache._out.values():
            array[...] = np.nan
        raise KeyboardInterrupt

    prompt = some_tokens(12, seed=3)
    expected = generator.logits(prompt)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Cache, "run", interrupted)
        generator.logits([*prompt, 1])
    np.testing.assert_allclose(generator.logits(prompt), expected, 1e-4, 1e-4)


def test_it_stops_before_any_of_the_end_tokens(generator, tmp_path):
    prompt = some_tokens(4)
    endless = list(islice(generator.tokens(prompt, stop_at_end=False), 6))
    ending = Generator(folders.genai(tmp_path, end=[folders.END, endless[4]]))
    assert list(ending.tokens(prompt)) == endless[: endless.index(endless[4])]
    assert list(ending.tokens(prompt, max_new_tokens=6, stop_at_end=False)) == endless
    assert list(ending.tokens(prompt, max_new_tokens=0)) == []


def test_it_stops_when_the_context_is_full(generator):
    prompt = np.array(some_tokens(CONTEXT - 3))
    assert len(list(generator.tokens(prompt, max_new_tokens=9, stop_at_end=False))) == 3


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "the prompt is empty"),
        ("text", {}, "must be a list of token ids, but is 'text'"),
        ([1.5], {}, "must be a list of token ids"),
        ([1, -1], {}, "the token -1; ids go from 0 to 257"),
        ([VOCABULARY], {}, "the token 258"),
        ([1] * CONTEXT, {}, "has 1200 tokens, and the model's context holds 1200 .* shorten"),
        ([1], {"max_new_tokens": -1}, "max_new_tokens must be"),
        ([1], {"temperature": float("nan")}, "temperature must be a finite number"),
        ([1], {"top_k": 0.5}, "top_k must be a whole number"),
        ([1], {"top_p": 2}, "top_p must be a number from 0 to 1, but is 2"),
        ([1], {"seed": -1}, "seed must be"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_iterated(generator, prompt, options, message):
    with pytest.raises(plait.InputError, match=message):
        generator.tokens(prompt, **options)


@pytest.mark.parametrize("layout", ["genai", "merged"])
def test_a_second_start_compiles_nothing(layout, cache, tmp_path):
    folder = folders.LAYOUTS[layout][0](tmp_path / "model")
    generators = [Generator(folder), Generator(folder), Generator(folder, cache=False)]
    assert [{p.cache_hits for p in one.programs} for one in generators] == [{0}, {1}, {0}]


def test_a_single_token_has_a_program_of_its_own(generator):
    lengths = [program.inputs[0].shape[-1] for program in generator.programs]
    assert [isinstance(length, str) for length in lengths] == [True, False]


@pytest.mark.parametrize("layout", folders.LAYOUTS)
@pytest.mark.parametrize(("precision", "error"), [("f16", 1e-2), ("bf16", 8e-2)])
def test_with_less_precision_keys_and_values_take_16_bits(layout, precision, error, tmp_path):
    write, whole = folders.LAYOUTS[layout]
    generator, tokens = Generator(write(tmp_path), precision=precision), some_tokens(600)
    expected = reference_logits(whole(), tokens)
    for length in (20, 21, 598, 599, 600):
        difference = generator.logits(tokens[:length]) - expected[length - 1]
        assert np.linalg.norm(difference) < error * np.linalg.norm(expected[length - 1])
    keys = [array for name, array in generator._decoder._cache._inputs.items() if "key" in name]
    assert {array.itemsize for array in keys if array.ndim == 4} <= {2}
