"""Saying what stays with PyTorch, and why."""

import re
import warnings
from collections.abc import Mapping

import torch
from torch import fx

from plait.errors import UnsupportedError


class FallbackWarning(UserWarning):
    """Part of a model runs in PyTorch. As an error, it demands that all of it runs in plait."""


def warn(message: str) -> None:
    warnings.warn(message, FallbackWarning, stacklevel=2)


def require(condition: object, reason: str) -> None:
    """Leaves the operator at hand to PyTorch, unless the condition holds."""
    if not condition:
        raise UnsupportedError(reason)


def _name_of(node: fx.Node) -> str:
    """An operator that mutates, or has other effects, is traced as an argument of another."""
    wrapped = [item for item in node.args if isinstance(item, torch._ops.OpOverload)]
    return str(wrapped[0] if wrapped else node.target)


def warn_of_operators(refusals: Mapping[fx.Node, str]) -> None:
    """One warning, which has each operator and reason once, with its first place in the source."""
    places: dict[tuple[str, str], str] = {}
    for node, reason in refusals.items():
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        place = " (at {}:{})".format(*frames[-1]) if frames else ""
        places.setdefault((_name_of(node), reason), place)
    if places:
        lines = [f"  {name}{place}: {reason}" for (name, reason), place in places.items()]
        warn("\n".join(["plait leaves these operators to PyTorch:", *lines]))
