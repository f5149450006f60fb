"""The tensors that a region's results go into: new ones, or the inputs that the graph mutates."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import sympy
import torch

from plait.errors import InputError
from plait.torch._traced import example_of, formula_of
from plait.torch._translate import Region

# From this size on, malloc takes fresh pages each time, and plait's pool does not. Adding 1 to
# 64 MiB took 33 ms with the first, and 3.4 ms with the second.
_FEWEST_POOLED_BYTES = 32 << 20


class Results:
    def __init__(self, region: Region) -> None:
        self._device = example_of(region.outputs[0]).device
        self._is_on_cpu = self._device.type == "cpu"
        self._dtypes = [example_of(node).dtype for node in region.outputs]
        self._layouts = region.layouts()
        self._formulas = [
            [formula_of(size) for size in layout.block_shape(example_of(node).shape)]
            for node, layout in zip(region.outputs, self._layouts, strict=True)
        ]
        self._places = _places_of_sizes(region)
        self._shapes = lru_cache(maxsize=16)(self._compute_shapes)
        # By result, the position of the input that it replaces.
        self._replaced = {
            region.outputs.index(new): region.inputs.index(old)
            for new, old in region.mutations.items()
        }

    def blocks(self, arguments: Sequence[Any], in_place: bool) -> list[torch.Tensor | None]:
        """For the program to write. None leaves it to the program to find the memory."""
        places = self._places.values()
        shapes = self._shapes(
            *[arguments[n] if axis is None else arguments[n].shape[axis] for n, axis in places]
        )
        blocks = []
        for n, (shape, dtype) in enumerate(zip(shapes, self._dtypes, strict=True)):
            block = None
            if in_place and n in self._replaced:
                block = self._layouts[n].in_order(arguments[self._replaced[n]])
            if block is None or not block.is_contiguous():
                block = self._new_block(shape, dtype)
            blocks.append(block)
        return blocks

    def _new_block(self, shape: list[int], dtype: torch.dtype) -> torch.Tensor | None:
        if self._is_on_cpu and math.prod(shape) * dtype.itemsize >= _FEWEST_POOLED_BYTES:
            return None
        return torch.empty(shape, dtype=dtype, device=self._device)

    def from_blocks(
        self, blocks: Sequence[torch.Tensor], arguments: Sequence[Any]
    ) -> list[torch.Tensor]:
        pairs = zip(self._layouts, blocks, strict=True)
        return self.delivered([layout.tensor_of(block) for layout, block in pairs], arguments)

    def delivered(
        self, results: list[torch.Tensor], arguments: Sequence[Any]
    ) -> list[torch.Tensor]:
        """Sees to it that the mutated inputs have their new values, and stand for those."""
        for n, position in self._replaced.items():
            if not arguments[position].is_set_to(results[n]):
                arguments[position].copy_(results[n])
            results[n] = arguments[position]
        return results

    def _compute_shapes(self, *numbers: float) -> list[list[int]]:
        known = dict(zip(self._places, map(sympy.sympify, numbers), strict=True))
        sizes = {}
        for formula in {size for shape in self._formulas for size in shape}:
            if (size := formula.xreplace(known)).free_symbols:
                raise InputError(f"plait cannot compute the size {formula}")
            sizes[formula] = int(size)
        return [[sizes[formula] for formula in shape] for shape in self._formulas]


def _places_of_sizes(region: Region) -> dict[sympy.Basic, tuple[int, int | None]]:
    """For each that varies, an input that is that number, or an input and an axis that has it."""
    places: dict[sympy.Basic, tuple[int, int | None]] = {}
    for position, example in enumerate(map(example_of, region.inputs)):
        if isinstance(example, torch.SymInt | torch.SymFloat):
            places[formula_of(example)] = position, None
        for axis, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ()):
            places.setdefault(formula_of(size), (position, axis))
    return {formula: place for formula, place in places.items() if formula.free_symbols}
