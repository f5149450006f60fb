"""What a kernel holds: a strided view of an allocation. Making one checks its bounds.

On chip, axis 0 is the partition axis, which a view can only narrow.
"""

from dataclasses import dataclass
from math import prod
from typing import NoReturn

import numpy as np

from plait.nki_simulator._dtypes import STORED_AS, Array, DType, dtype_named
from plait.nki_simulator._hardware import Space
from plait.nki_simulator._memory import Memory
from plait.nki_simulator._rules import Rule, integer, integers, refusal, steps_and_counts
from plait.nki_simulator._scalar import Scalar, value_of

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Span:
    """`nl.ds`: a slice whose start may be known only at run time."""

    start: int | Scalar
    size: int


@dataclass(frozen=True)
class Indirection:
    """An offset, or one for each row, that is read when an instruction uses the view."""

    index: "Tensor | Scalar"
    each_row: bool
    stride: int
    extent: int


def dense_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def affine(offset: int, steps: Shape, counts: Shape) -> Array:
    """offset + the sum of index * step, at each index of an array of shape `counts`."""
    values = np.array(offset)
    for step, count in zip(steps, counts, strict=True):
        values = values[..., None] + np.arange(count) * step
    return values


def runs(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """The (count, stride) of the fewest axes that visit the same elements in the same order."""
    merged: list[tuple[int, int]] = []
    for count, stride in zip(shape, strides, strict=True):
        if count == 1:
            continue
        if merged and merged[-1][1] == count * stride:
            count *= merged.pop()[0]
        merged.append((count, stride))
    return merged


@dataclass(slots=True, eq=False, repr=False)
class Tensor:
    memory: Memory
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0
    repeats: bool = False
    indirection: Indirection | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def buffer(self) -> Space:
        return self.memory.space

    def __repr__(self) -> str:
        return f"{self.memory.name} ({self.dtype}{list(self.shape)} in {self.buffer.value})"

    # As a region of its allocation.

    def take(self, flat: Array) -> Array:
        width = flat.itemsize
        strides = [stride * width for stride in self.strides]
        return np.ndarray(self.shape, flat.dtype, flat, self.offset * width, strides)

    def put(self, flat: Array, values: Array | bool) -> None:
        self.take(flat)[...] = values

    def positions(self) -> Array:
        """Of each element, in the allocation."""
        return affine(self.offset, self.strides, self.shape)

    def reach(self) -> tuple[int, int]:
        """The least and the greatest position."""
        moves = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(move for move in moves if move < 0)
        return low, low + sum(map(abs, moves))

    def is_whole(self) -> bool:
        """Whether this is all of the allocation, in order."""
        in_order = runs(self.shape, self.strides) in ([], [(self.size, 1)])
        return in_order and self.size == self.memory.size and self.indirection is None

    def check_reach(self) -> None:
        """Refuses an access pattern that leaves the allocation, or a partition of it."""
        low, high = self.reach()
        memory = self.memory
        if low < 0 or high >= memory.size:
            raise refusal(
                Rule.BOUNDS,
                f"the pattern reaches elements {low} to {high} of {memory.name}, "
                f"which has {memory.size}",
            )
        if memory.on_chip:
            start = self.offset - self.offset % memory.row
            low, high = low - start, high - start - (self.shape[0] - 1) * memory.row
            if low < 0 or high >= memory.row:
                raise refusal(
                    Rule.BOUNDS,
                    f"the pattern reaches elements {low} to {high} of a partition of "
                    f"{memory.name}, which has {memory.row}",
                )

    # Views.

    def _view(self, shape: Shape, strides: Shape, skipped: int = 0) -> "Tensor":
        if self.indirection is not None:
            raise refusal(Rule.VIEW, f"{self} has a run-time offset, so it takes no further view")
        if self.memory.on_chip and len(shape) == 1:
            shape, strides = (*shape, 1), (*strides, 1)
        return Tensor(self.memory, self.dtype, shape, strides, self.offset + skipped, self.repeats)

    def _axis(self, dim: object) -> int:
        axis = integer(dim, "the axis")
        if not 0 <= axis < self.ndim:
            raise refusal(Rule.VIEW, f"{self} has no axis {axis}")
        return axis

    def _keep_partitions(self, changed: bool, verb: str) -> None:
        if changed and self.memory.on_chip:
            raise refusal(Rule.VIEW, f"a view of {self} may not {verb} axis 0, its partitions")

    def _selected(self, axis: int, index: object) -> tuple[int, int, int]:
        """The start, count and step that a subscript asks for."""
        extent = self.shape[axis]
        if isinstance(index, slice):
            start = 0 if index.start is None else _subscript(index.start)
            stop = extent if index.stop is None else _subscript(index.stop)
            step = 1 if index.step is None else _subscript(index.step)
        elif isinstance(index, Span):
            self._keep_partitions(axis == 0 and isinstance(index.start, Scalar), "move")
            start = value_of(index.start, "the start")
            stop, step = start + integer(index.size, "the size"), 1
        else:
            start = _subscript(index)
            stop, step = start + 1, 1
        if step < 1:
            raise refusal(Rule.VIEW, f"axis {axis} of {self} has step {step}; it must be positive")
        if not 0 <= start < stop <= extent:
            raise refusal(
                Rule.BOUNDS,
                f"axis {axis} of {self} is sliced {start}:{stop}; "
                f"a slice must lie in 0:{extent} and not be empty",
            )
        self._keep_partitions(axis == 0 and step > 1, "stride")
        return start, (stop - start + step - 1) // step, step

    def __getitem__(self, key: object) -> "Tensor":
        indices = list(key) if isinstance(key, tuple) else [key]
        gap = next((at for at, index in enumerate(indices) if index is ...), len(indices))
        given = indices[:gap] + indices[gap + 1 :]
        if len(given) > self.ndim:
            raise refusal(Rule.VIEW, f"{self} has {self.ndim} axes, but {len(given)} subscripts")
        given[gap:gap] = [slice(None)] * (self.ndim - len(given))
        shape, strides, skipped = [], [], 0
        for axis, index in enumerate(given):
            start, count, step = self._selected(axis, index)
            skipped += start * self.strides[axis]
            if type(index) is not int or (axis == 0 and self.memory.on_chip):
                shape.append(count)
                strides.append(step * self.strides[axis])
        return self._view(tuple(shape), tuple(strides), skipped)

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> "Tensor":
        return self[(slice(None),) * self._axis(dim) + (slice(start, end, step),)]

    def select(self, dim: int, index: int) -> "Tensor":
        return self[(slice(None),) * self._axis(dim) + (index,)]

    def permute(self, dims: Shape) -> "Tensor":
        order = integers(dims, "the order")
        if sorted(order) != list(range(self.ndim)):
            raise refusal(Rule.VIEW, f"{list(order)} is not an order of the axes of {self}")
        self._keep_partitions(order[:1] != (0,), "permute")
        return self._view(
            tuple(self.shape[axis] for axis in order), tuple(self.strides[axis] for axis in order)
        )

    def broadcast(self, dim: int, size: int) -> "Tensor":
        axis = self._axis(dim)
        self._keep_partitions(axis == 0, "broadcast")
        if self.shape[axis] != 1 or integer(size, "the size") < 1:
            raise refusal(
                Rule.VIEW,
                f"axis {axis} of {self} is broadcast to {size}; only an axis of size 1 can be, "
                "and to a positive size",
            )
        view = self._view(_replaced(self.shape, axis, size), _replaced(self.strides, axis, 0))
        view.repeats = True
        return view

    def reshape(self, shape: Shape) -> "Tensor":
        shape = integers(shape, "the shape")
        if prod(shape) != self.size or min(shape, default=1) < 0:
            raise refusal(Rule.VIEW, f"{self} has {self.size} elements, unlike {list(shape)}")
        self._keep_partitions(shape[:1] != self.shape[:1], "reshape")
        kept = 1 if self.memory.on_chip else 0
        strides = _regrouped(runs(self.shape[kept:], self.strides[kept:]), shape[kept:])
        if strides is None:
            raise refusal(
                Rule.VIEW,
                f"{self} has strides {list(self.strides)}, so only a copy could be {list(shape)}",
            )
        return self._view(shape, self.strides[:kept] + strides)

    def reshape_dim(self, dim: int, shape: Shape) -> "Tensor":
        axis = self._axis(dim)
        return self.reshape((*self.shape[:axis], *shape, *self.shape[axis + 1 :]))

    def flatten_dims(self, start_dim: int, end_dim: int) -> "Tensor":
        start, end = self._axis(start_dim), self._axis(end_dim) + 1
        return self.reshape((*self.shape[:start], prod(self.shape[start:end]), *self.shape[end:]))

    def expand_dim(self, dim: int) -> "Tensor":
        self._keep_partitions(dim == 0, "reshape")
        axis = self.ndim if dim == self.ndim else self._axis(dim)
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def squeeze_dim(self, dim: int) -> "Tensor":
        self._keep_partitions(dim == 0, "reshape")
        return self.reshape_dim(dim, ())

    def view(self, dtype: DType) -> "Tensor":
        """The same bits as another type."""
        view = self._view(self.shape, self.strides)
        view.dtype = dtype_named(dtype, "the view")
        if STORED_AS[view.dtype].itemsize != self.memory.data.itemsize:
            raise refusal(
                Rule.API, f"{self} is viewed as {dtype}; only types of one width are simulated"
            )
        return view

    def ap(
        self,
        pattern: list[list[int]],
        offset: int = 0,
        scalar_offset: "Tensor | Scalar | None" = None,
        vector_offset: "Tensor | None" = None,
        indirect_dim: int = 0,
        dtype: DType | None = None,
    ) -> "Tensor":
        """Any `[[stride, count], ...]` over the allocation."""
        if not self.is_whole():
            raise refusal(
                Rule.VIEW,
                f"ap addresses the whole allocation and would ignore the view {self}; "
                "call it on the tensor itself, with an offset",
            )
        strides, shape = steps_and_counts(pattern)
        if self.memory.on_chip and strides[0] != self.memory.row:
            raise refusal(
                Rule.VIEW,
                f"the pattern's first stride is {strides[0]}; it steps through the partitions "
                f"of {self}, so it must be {self.memory.row}",
            )
        view = self.view(dtype or self.dtype)._view(shape, strides, integer(offset, "the offset"))
        view.repeats = True
        view.indirection = self._indirection(scalar_offset, vector_offset, self._axis(indirect_dim))
        if view.indirection is None:
            view.check_reach()
        return view

    def _indirection(
        self, scalar: "Tensor | Scalar | None", vector: "Tensor | None", axis: int
    ) -> Indirection | None:
        index = vector if scalar is None else scalar
        if index is None:
            return None
        if vector is not None and (scalar is not None or axis != 0):
            raise refusal(
                Rule.ARGUMENTS, "a vector_offset needs indirect_dim=0 and no scalar_offset"
            )
        self._keep_partitions(axis == 0, "move")
        return Indirection(
            index, vector is not None, prod(self.shape[axis + 1 :]), self.shape[axis]
        )

    def _not_a_value(self, *_: object) -> NoReturn:
        raise refusal(
            Rule.PYTHON,
            f"{self} is used as a Python value; only nisa instructions read and write tensors",
        )

    __bool__ = __index__ = __int__ = __float__ = __iter__ = __setitem__ = _not_a_value
    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __pow__ = __neg__ = _not_a_value
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _not_a_value
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _not_a_value


def _subscript(value: object) -> int:
    if isinstance(value, Scalar):
        raise refusal(
            Rule.LOOP, "a subscript is a run-time scalar; use nl.ds, or ap with a scalar_offset"
        )
    return integer(value, "a subscript")


def _replaced(values: Shape, axis: int, value: int) -> Shape:
    return (*values[:axis], value, *values[axis + 1 :])


def _regrouped(old: list[tuple[int, int]], shape: Shape) -> Shape | None:
    """Strides that give the runs `old` a new shape, if none of its axes straddles two."""
    strides = []
    left, stride = 1, 1
    for count in reversed(shape):
        if left == 1 and count != 1 and old:
            left, stride = old.pop()
        if count == 0 or left % count:
            return None
        strides.append(stride)
        left, stride = left // count, stride * count
    return tuple(reversed(strides))
