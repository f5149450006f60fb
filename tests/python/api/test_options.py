"""The options of a compile, which each interface and the pickle take from one list."""

import inspect
import pickle

import pytest

import plait
from support.small_models import parse

NEGATE = "r (float[n] x) => (float[n] y) { y = Neg(x) }"


def test_help_shows_each_keyword_with_its_default_and_meaning():
    _, target, *keywords = inspect.signature(plait.compile).parameters.values()
    assert (target.kind, target.default) == (target.POSITIONAL_OR_KEYWORD, "cpu")
    assert {keyword.kind for keyword in keywords} == {target.KEYWORD_ONLY}
    assert {keyword.name: keyword.default for keyword in keywords}.items() >= {
        "threads": None,
        "dims": None,
        "exact": False,
        "seed": 0,
        "deterministic": True,
        "precision": "f32",
        "extra_outputs": (),
        "cache": None,
        "progress": None,
    }.items()
    for keyword in keywords:
        assert f" {keyword.name}: " in plait.compile.__doc__


@pytest.mark.parametrize("function", [plait.compile, plait.explain, plait.report])
def test_a_misspelled_keyword_is_refused(function):
    with pytest.raises(TypeError, match=r"'thread'; the options are threads, dims"):
        function(parse(NEGATE), thread=2)


def test_a_pickle_holds_each_option_under_its_name():
    stored = pickle.dumps(plait.compile(parse(NEGATE)))
    for name in inspect.signature(plait.compile).parameters.keys() - {"model", "progress"}:
        assert len(name).to_bytes(8, "little") + name.encode() in stored
