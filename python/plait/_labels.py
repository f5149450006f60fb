"""A classifier's strings and maps, which are made here from the numbers that a program gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import _native


@dataclass(frozen=True)
class Labels:
    """What the numbers of an output stand for.

    If they are `of_columns`, each row of the output becomes a dict from label to score. Otherwise
    its elements are positions among them, and it becomes an array of strings.
    """

    items: tuple[int, ...] | tuple[str, ...]
    of_columns: bool


def describe_labels(native: Mapping[str, tuple[Any, bool]]) -> dict[str, Labels]:
    return {name: Labels(*fields) for name, fields in native.items()}


def labeller(labels: Labels) -> Callable[[Any], Any]:
    """Its results are like ONNX Runtime's, down to the order of a dict's keys."""
    if labels.of_columns:
        columns = dict(sorted((label, column) for column, label in enumerate(labels.items)))
        return lambda scores: _native.to_maps(columns, np.asarray(scores))
    strings = np.array(labels.items, object)
    return lambda positions: strings[np.asarray(positions), ...]
