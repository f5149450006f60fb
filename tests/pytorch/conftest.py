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
def results_of(monkeypatch):
    """Gives the list to which a module's function adds its results from now on."""

    def watch(module, name):
        results, original = [], getattr(module, name)

        def call_and_record(*arguments, **options):
            results.append(original(*arguments, **options))
            return results[-1]

        monkeypatch.setattr(module, name, call_and_record)
        return results

    return watch


@pytest.fixture
def programs(results_of):
    """Those that plait has compiled so far."""
    return results_of(plait, "compile")
