"""What a decoder carries from step to step: keys and values, and any recurrent state."""

import math
import mmap
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait._device import to_device
from plait._program import BoundRun, Program
from plait._tensors import Array
from plait.errors import DeviceError

_FEWEST_ROWS = 256


@dataclass(frozen=True)
class Slot:
    """An input, whose next value is the output `successor`."""

    name: str
    successor: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # Before any token.
    axis: int | None  # It has a row on this for each token; or else its size is fixed.
    is_shared: bool  # Whether the output is written over the input, which has rows to spare.


class Cache:
    """On a CUDA or HIP device, the arrays stay there."""

    def __init__(self, slots: Iterable[Slot], target: str, context: int | None) -> None:
        self._slots = list(slots)
        self._context = context
        device = re.fullmatch(r"(cuda|hip)[^@]*(@\d+)?", target)
        self._device = device and device[1] + (device[2] or "")
        self._growing = [slot for slot in self._slots if slot.axis is not None]
        self._renewed = [slot for slot in self._slots if not slot.is_shared]
        self.clear()

    def clear(self) -> None:
        self.length = self._capacity = 0
        self._inputs: dict[str, Any] = {}
        self._out: dict[str, Any] = {}
        self._runs: dict[Program, BoundRun] = {}  # Each is bound to the shared arrays.
        for slot in self._slots:
            self._put(slot, _zeros(slot.shape, slot.dtype))

    def reserve(self, length: int) -> None:
        """Makes room for so many tokens, and as many again, so that rows seldom have to move."""
        if length <= self._capacity:
            return
        capacity = min(max(2 * length, _FEWEST_ROWS), self._context or 2 * length + _FEWEST_ROWS)
        for slot in self._growing:
            if slot.is_shared:
                shape = [capacity if n == slot.axis else size for n, size in enumerate(slot.shape)]
                larger = _zeros(tuple(shape), slot.dtype)
                rows = _first_rows(slot, self.length)
                if self.length:
                    larger[rows] = np.asarray(self._inputs[slot.name])[rows]
                self._put(slot, larger)
        self._capacity = capacity

    def run(self, program: Program, inputs: dict[str, Any]) -> dict[str, Any]:
        """With the state as further inputs."""
        if program not in self._runs:
            shared = {slot.name: self._inputs[slot.name] for slot in self._slots if slot.is_shared}
            self._runs[program] = program._bind(shared, self._out)
        renewed = {slot.name: self._inputs[slot.name] for slot in self._renewed}
        return self._runs[program](inputs | renewed)

    def advance(self, outputs: dict[str, Any], count: int) -> None:
        """After a run that has read so many more tokens."""
        self.length += count
        for slot in self._renewed:
            self._inputs[slot.name] = outputs[slot.successor]

    def rewind(self, length: int) -> None:
        """Forgets the tokens from there on; or all, if some state has no rows to tell them by."""
        if length == self.length:
            return
        if len(self._growing) < len(self._slots):
            self.clear()
            return
        self.length = length
        for slot in self._renewed:
            self._put(slot, np.asarray(self._inputs[slot.name])[_first_rows(slot, length)])

    def _put(self, slot: Slot, array: Array) -> None:
        self._runs.clear()
        self._inputs[slot.name] = to_device(array, self._device) if self._device else array
        if slot.is_shared:
            self._out[slot.successor] = self._inputs[slot.name]


def _first_rows(slot: Slot, count: int) -> tuple[slice, ...]:
    return tuple(slice(count if n == slot.axis else None) for n in range(len(slot.shape)))


def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """On pages that take no memory until they are written. NumPy would ask for huge ones."""
    count = math.prod(shape)
    try:
        pages = mmap.mmap(-1, max(count * dtype.itemsize, 1), mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise DeviceError(f"there is no memory for a cache of {list(shape)}: {error}") from None
    return np.frombuffer(pages, dtype, count).reshape(shape)
