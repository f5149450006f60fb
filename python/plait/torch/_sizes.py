"""PyTorch's symbolic integers as plait's sizes.

A program learns its sizes from the shapes of its inputs. An integer that is in none of those is
passed as the shape of an array without elements.
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy
import torch
from torch import fx

from plait import build as pb
from plait.errors import UnsupportedError
from plait.torch._traced import example_of, formula_of, typical

_LARGEST = 2**40  # A bound beyond this says nothing of use.


def smaller(a: Any, b: Any) -> Any:
    return a.min(b) if isinstance(a, pb.Size) else b.min(a) if isinstance(b, pb.Size) else min(a, b)


def larger(a: Any, b: Any) -> Any:
    return a.max(b) if isinstance(a, pb.Size) else b.max(a) if isinstance(b, pb.Size) else max(a, b)


# By name, since PyTorch has classes of its own beside SymPy's.
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": smaller,
    "Max": larger,
}


def carrier_of(value: int) -> np.ndarray[Any, Any]:
    return np.empty((max(value, 0), max(-value, 0), 0), np.uint8)


class Sizes:
    def __init__(self, builder: pb.Builder, numbers: Mapping[fx.Node, str]) -> None:
        """`numbers` are the integers that could be passed, each with a name for its input."""
        self._builder = builder
        self._numbers = {formula_of(example_of(node)): (node, numbers[node]) for node in numbers}
        self._known: dict[sympy.Basic, Any] = {}
        self.carried: list[fx.Node] = []  # Those that are passed.

    def __call__(self, number: Any) -> Any:
        return number if isinstance(number, int) else self._convert(formula_of(number))

    def find(self, number: Any) -> Any:
        """The size, or None if plait cannot compute it."""
        try:
            return self(number)
        except UnsupportedError:
            return None

    def define(self, number: torch.SymInt, size: Any) -> None:
        self._known[formula_of(number)] = size

    def declare(self, number: torch.SymInt) -> None:
        """Names a size, which the caller must give to an axis of an input."""
        if formula_of(number) not in self._known:
            self.define(number, self._bounded(self._new(number, "size"), number))

    def _new(self, number: torch.SymInt, kind: str) -> pb.Size:
        return self._builder.size(f"{kind}{len(self._known)}", max(typical([number])[0], 1))

    def _bounded(self, size: Any, number: torch.SymInt) -> Any:
        """Dynamo has a graph of its own for sizes 0 and 1, so this one need not serve them."""
        bounds = number.node.shape_env.bound_sympy(formula_of(number))
        if bounds.lower > -_LARGEST:
            self._builder.require_at_most(int(bounds.lower), size)
        if bounds.upper < _LARGEST:
            self._builder.require_at_most(size, int(bounds.upper))
        return size

    def _convert(self, formula: sympy.Basic) -> Any:
        if formula.is_Integer:
            return int(formula)
        if formula not in self._known:
            try:
                self._known[formula] = self._compute(formula)
            except UnsupportedError:
                if formula not in self._numbers:
                    raise
                self._known[formula] = self._carry(*self._numbers[formula])
        return self._known[formula]

    def _compute(self, formula: sympy.Basic) -> Any:
        kind = type(formula).__name__
        if kind in _FOLDS:
            return reduce(_FOLDS[kind], [self._convert(part) for part in formula.args])
        if kind in ("Pow", "PowByNatural") and formula.args[1].is_Integer and formula.args[1] > 0:
            return reduce(operator.mul, [self._convert(formula.args[0])] * int(formula.args[1]))
        raise UnsupportedError(f"plait cannot compute the size {formula}")

    def _carry(self, node: fx.Node, name: str) -> Any:
        number = example_of(node)
        is_natural = number.node.shape_env.bound_sympy(formula_of(number)).lower >= 0
        above = self._new(number, "size")
        below = 0 if is_natural else self._new(number, "minus")
        self._builder.input(name, "u8", (above, below, 0))
        self.carried.append(node)
        return self._bounded(above - below, number)
