"""The tensors that a region's results go into: new ones, or the inputs that the graph mutates."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import sympy
import torch
from torch._prims_common import make_contiguous_strides_for

from plait.errors import InputError
from plait.torch._traced import example_of, formula_of
from plait.torch._translate import Region

# From this size on, malloc takes fresh pages each time, and plait's pool does not. Adding 1 to
# 64 MiB took 33 ms with the first, and 3.4 ms with the second.
_FEWEST_POOLED_BYTES = 32 << 20


class Results:
    def __init__(self, region: Region) -> None:
        self._device = example_of(region.outputs[0]).device
        self._dtypes = [example_of(node).dtype for node in region.outputs]
        self._layouts = region.layouts()
        self._permuted = [n for n, layout in enumerate(self._layouts) if not layout.is_plain]
        self._formulas = [
            [formula_of(size) for size in layout.block_shape(example_of(node).shape)]
            for node, layout in zip(region.outputs, self._layouts, strict=True)
        ]
        self._places = _places_of_sizes(region)
        self._makers = lru_cache(maxsize=16)(self._makers_for)
        # By result, the position of the input that it replaces.
        self._replaced = {
            region.outputs.index(new): region.inputs.index(old)
            for new, old in region.mutations.items()
        }

    def blocks(self, arguments: Sequence[Any], in_place: bool) -> list[torch.Tensor | None]:
        """For the program to write. None leaves it to the program to find the memory."""
        sizes = []
        for n, axis in self._places.values():
            sizes.append(arguments[n] if axis is None else arguments[n].shape[axis])
        blocks = []
        for n, make in enumerate(self._makers(*sizes)):
            block = None
            if in_place and n in self._replaced:
                block = self._layouts[n].in_order(arguments[self._replaced[n]])
            blocks.append(make() if block is None or not block.is_contiguous() else block)
        return blocks

    def from_blocks(self, blocks: list[Any], arguments: Sequence[Any]) -> list[torch.Tensor]:
        for n in self._permuted:
            blocks[n] = self._layouts[n].tensor_of(blocks[n])
        return self.delivered(blocks, arguments) if self._replaced else blocks

    def delivered(
        self, results: list[torch.Tensor], arguments: Sequence[Any]
    ) -> list[torch.Tensor]:
        """Sees to it that the mutated inputs have their new values, and stand for those."""
        for n, position in self._replaced.items():
            old, new = arguments[position], results[n]
            if not (old is new or old.is_set_to(new)):
                old.copy_(new)
            results[n] = old
        return results

    def _makers_for(self, *numbers: float) -> list[Callable[[], torch.Tensor | None]]:
        return list(map(self._maker_of, self._shapes_for(numbers), self._dtypes))

    def _maker_of(self, shape: list[int], dtype: torch.dtype) -> Callable[[], torch.Tensor | None]:
        if self._device.type != "cpu":
            return partial(torch.empty, shape, dtype=dtype, device=self._device)
        if math.prod(shape) * dtype.itemsize >= _FEWEST_POOLED_BYTES:
            return lambda: None
        # This passes by the dispatcher, and so takes a third of the time.
        empty = torch._C._dynamo.guards._empty_strided_cpu
        return partial(empty, tuple(shape), make_contiguous_strides_for(shape), dtype)

    def _shapes_for(self, numbers: Sequence[float]) -> list[list[int]]:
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
