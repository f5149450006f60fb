"""An allocation: its elements, which of them hold a value, and when it is in use."""

from dataclasses import dataclass, field
from math import prod
from typing import Protocol

import numpy as np

from plait.nki_simulator._dtypes import STORED_AS, Array, DType
from plait.nki_simulator._hardware import ON_CHIP, Space


class Region(Protocol):
    """Some elements of an allocation."""

    @property
    def size(self) -> int: ...

    @property
    def repeats(self) -> bool:
        """Whether it might name an element twice."""

    def take(self, flat: Array) -> Array:
        """Those of `flat`, which has an entry for each element of the allocation."""

    def put(self, flat: Array, values: Array | bool) -> None: ...


@dataclass(frozen=True)
class Listed:
    """A region that is given element by element."""

    positions: Array
    repeats: bool = True

    @property
    def size(self) -> int:
        return self.positions.size

    def take(self, flat: Array) -> Array:
        taken: Array = flat[self.positions]
        return taken

    def put(self, flat: Array, values: Array | bool) -> None:
        flat[self.positions] = values


class Marks:
    """A flag for each element. Most tiles are written whole, so equal flags are kept as one."""

    __slots__ = ("_flags", "_pending", "_size")

    def __init__(self, size: int, value: bool) -> None:
        self._size = size
        self._flags: Array | bool = value
        self._pending = size  # Elements to be raised before it is worth asking if all are.

    def of(self, region: Region) -> Array | bool:
        """One flag if all in `region` are equal, and otherwise each."""
        if isinstance(self._flags, bool):
            return self._flags
        flags = region.take(self._flags)
        return True if flags.all() else flags if flags.any() else False

    def set(self, region: Region, value: bool) -> None:
        if self._flags is value:
            return
        if region.size == self._size and not region.repeats:
            self._flags = value
            return
        if isinstance(self._flags, bool):
            self._flags = np.full(self._size, self._flags)
        region.put(self._flags, value)
        self._pending -= region.size
        if self._pending <= 0:
            self._pending = self._size
            if self._flags.all():
                self._flags = True


@dataclass(slots=True)
class Lifetime:
    """What remains of a tile for the count of live memory. Times count instructions."""

    name: str
    line: int
    space: Space
    partitions: int
    bytes: int  # In each partition.
    address: tuple[int, int] | None
    first: int = 0  # Zero while it is unused.
    last: int = 0


class Memory:
    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: DType,
        space: Space,
        given: Array | None = None,
    ) -> None:
        self.name = name
        self.space = space
        self.on_chip = space in ON_CHIP
        self.size = prod(shape)
        self.row = prod(shape[1:])  # On chip, the elements of one partition.
        self.is_input = given is not None
        self.data = np.empty(self.size, STORED_AS[dtype]) if given is None else given.ravel()
        self.written = Marks(self.size, self.is_input)
        self.summed = Marks(self.size, False)  # In PSUM: last written by a matmul.
        self.lifetime: Lifetime | None = None
        self.iteration: Iteration | None = None


@dataclass
class Iteration:
    """One pass through a loop on the device. What is allocated in it ends with it."""

    trace: list[str] = field(default_factory=list)  # Its instructions, but not an inner loop's.
    over: bool = False
