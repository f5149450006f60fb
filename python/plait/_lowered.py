"""A model's graph as JSON, its functions as they go to code generation, and atomics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from plait import _native
from plait._compiler import ModelSource, _load
from plait._graph import json_of, utf8
from plait._options import Keywords, compiling
from plait._tensors import numpy_type, quote
from plait.errors import InputError


@dataclass(frozen=True)
class AtomicInfo:
    """An atomic update, and how an implementation carries it out.

    The method is "native", "negated add", "compare-and-swap", "compare-and-swap of a word" or
    "unsupported".
    """

    implementation: str
    operation: str
    dtype: np.dtype[Any]
    method: str
    yields_previous: bool = False

    @property
    def supported(self) -> bool:
        return self.method != "unsupported"


@dataclass(frozen=True)
class FunctionInfo:
    """A "mixed", "host", "device" or "shared" function.

    Each parameter is a name and a type, such as "f32*" or "index". A launch passes the arguments,
    and then an extent for each thread axis.
    """

    name: str
    kind: str
    parameters: list[tuple[str, str]]
    thread_axes: list[str]
    no_alias: bool
    atomics: list[AtomicInfo]
    text: str


def _atomics(rows: list[tuple[str, str, str, str, bool]]) -> list[AtomicInfo]:
    return [AtomicInfo(row[0], row[1], numpy_type(row[2]), row[3], row[4]) for row in rows]


class Lowered:
    """A model's functions. The mixed or host function comes first."""

    def __init__(self, native: _native.Lowered) -> None:
        self._native = native

    @staticmethod
    def from_json(text: str | bytes) -> "Lowered":
        return Lowered(_native.Lowered.from_json(utf8(text)))

    @property
    def functions(self) -> list[FunctionInfo]:
        return [
            FunctionInfo(name, kind, parameters, axes, no_alias, _atomics(atomics), text)
            for name, kind, parameters, axes, no_alias, atomics, text in self._native.functions()
        ]

    def to_json(self) -> str:
        return self._native.to_json()

    def retargeted(self, implementation: str) -> "Lowered":
        """The same, with every atomic update given to "cpu", "cuda", "hip" or "opencl"."""
        return Lowered(self._native.retargeted(implementation))

    def __str__(self) -> str:
        return self._native.text()


def lower(
    model: ModelSource,
    target: str = "cpu",
    *,
    stage: str = "lowered",
    **options: Unpack[Keywords],
) -> Lowered:
    """The host function and its kernels; or at the stage "scheduled", one mixed function.

    The options are those of `compile`.
    """
    if stage not in ("scheduled", "lowered"):
        raise InputError(
            f"the stage {quote(stage)} has no functions; expected scheduled or lowered"
        )
    with compiling(target, **options) as checked:
        return Lowered(_native.lower(_load(model), _native.Stage.__members__[stage], checked))


def to_json(model: ModelSource, *, dims: Mapping[str, int] | None = None, seed: int = 0) -> str:
    """Any model's graph, constants included, as `from_json` reads it."""
    return json_of(_load(model), dims, seed)


def atomic_support() -> list[AtomicInfo]:
    """A row for each implementation, operation and element type."""
    return _atomics(_native.atomic_support())
