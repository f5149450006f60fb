"""In these tests a FallbackWarning is an error, so whatever passes has run in plait."""

import warnings

import pytest
import torch

import plait
import plait.torch


@pytest.fixture(autouse=True)
def fresh_inference():
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("error", plait.torch.FallbackWarning)
        yield


@pytest.fixture
def programs(monkeypatch):
    """Those that plait has compiled so far."""
    compiled, original = [], plait.compile

    def compile_and_record(*arguments, **options):
        compiled.append(original(*arguments, **options))
        return compiled[-1]

    monkeypatch.setattr(plait, "compile", compile_and_record)
    return compiled
