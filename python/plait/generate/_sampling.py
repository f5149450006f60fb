"""Choosing the next token from its logits."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypedDict, cast

import numpy as np

from plait._tensors import Array
from plait.errors import InputError, ModelError


class Sampling(TypedDict, total=False):
    """How tokens are chosen. What is left out, or None, is as the model's folder says.

    Attributes:
        temperature: Divides the logits. With 0, the likeliest token is always taken.
        top_k: Only so many of the likeliest tokens can be drawn; with 0, any.
        top_p: Of those, only the fewest likeliest that have this much of their probability.
        seed: Makes the draws repeatable.
    """

    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None


_RANGES: dict[str, tuple[type, float, str]] = {
    "temperature": (Real, np.finfo(float).max, "a finite number, 0 or more"),
    "top_k": (Integral, math.inf, "a whole number, 0 or more"),
    "top_p": (Real, 1, "a number from 0 to 1"),
    "seed": (Integral, math.inf, "a whole number, 0 or more"),
}


def checked(given: Mapping[str, Any]) -> Sampling:
    """Those settings that are not None."""
    if unknown := given.keys() - _RANGES.keys():
        raise TypeError(
            f"unexpected keyword argument {min(unknown)!r}; sampling takes {', '.join(_RANGES)}"
        )
    settings = {name: value for name, value in given.items() if value is not None}
    for name, value in settings.items():
        kind, most, expected = _RANGES[name]
        if not (isinstance(value, kind) and 0 <= cast(float, value) <= most):
            raise InputError(f"{name} must be {expected}, but is {value!r}")
    return cast(Sampling, settings)


class Sampler:
    def __init__(self, usual: Sampling, given: Sampling) -> None:
        given = checked(given)
        # To limit the draws is to ask for some, even of a model that takes the likeliest token.
        if usual.get("temperature") == 0 and given.keys() & {"top_k", "top_p"}:
            usual = {}
        settings: dict[str, Any] = {"temperature": 1, "top_k": 0, "top_p": 1, **usual, **given}
        self._temperature = float(settings["temperature"])
        self._top_k = int(settings["top_k"])
        self._top_p = float(settings["top_p"])
        self._random = np.random.default_rng(settings.get("seed")) if self._temperature else None

    def choose(self, logits: Array) -> int:
        best = int(logits.argmax())  # A NaN counts as the largest.
        if not np.isfinite(logits[best]):
            raise ModelError(f"the model's largest logit is {logits[best]}, and must be finite")
        if self._random is None:
            return best
        tokens = np.arange(logits.size)
        if 0 < self._top_k < logits.size:
            tokens = np.sort(np.argpartition(logits, -self._top_k)[-self._top_k :])
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits[tokens].astype(np.float64) - logits[best]) / self._temperature)
        if self._top_p < 1:
            kept = _nucleus(weights, self._top_p)
            tokens, weights = tokens[kept], weights[kept]
        totals = weights.cumsum()
        return int(tokens[totals.searchsorted(self._random.random() * totals[-1], "right")])


def _nucleus(weights: Array, share: float) -> Array:
    """The positions of the fewest weights that make up that share of them all."""
    total = weights.sum()
    # Those below this cannot add up to the rest, and most are: they need no sorting.
    likely = np.flatnonzero(weights >= min((1 - share) * total / weights.size, weights.max()))
    order = likely[np.argsort(-weights[likely], kind="stable")]
    return order[: weights[order].cumsum().searchsorted(share * total) + 1]
