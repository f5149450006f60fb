"""How a tensor lies in memory.

plait's programs take and give row-major blocks. A tensor is passed as the block that it occupies,
and the program itself finds the elements in that, so neither side copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from plait import build as pb
from plait.errors import InputError
from plait.torch._memory import extent_of
from plait.torch._traced import formula_of, typical


def _memory_order(example: torch.Tensor) -> list[int]:
    """The axes, from the outermost. Those of size 1 stay where they are."""
    numbers = typical([*example.shape, *example.stride()])
    sizes, strides = numbers[: example.dim()], numbers[example.dim() :]
    moved = iter(sorted((a for a, n in enumerate(sizes) if n != 1), key=lambda a: -strides[a]))
    return [axis if size == 1 else next(moved) for axis, size in enumerate(sizes)]


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def is_dense(example: torch.Tensor, ignoring: Sequence[int] = ()) -> bool:
    """Whether its elements fill a block, each once."""
    numbers = typical([*example.shape, *example.stride()])
    sizes, strides = numbers[: example.dim()], numbers[example.dim() :]
    count = 1
    for axis in reversed(_memory_order(example)):
        if sizes[axis] != 1 and axis not in ignoring:
            if strides[axis] != count:
                return 0 in sizes
            count *= sizes[axis]
    return True


def strided(block: pb.Tensor, shape: Sequence[Any], strides: Sequence[Any], first: Any) -> Any:
    """Elements of a vector, as `as_strided` chooses them."""
    positions = block.builder.full((), first, "i64")
    for size, stride in zip(shape, strides, strict=True):
        positions = positions[..., None] + block.builder.arange(size) * stride
    return pb.take(block, positions, 0)


def _require_stride(tensor: torch.Tensor, axis: int, traced: int) -> None:
    if tensor.shape[axis] > 1 and tensor.stride(axis) != traced:
        raise InputError(f"a stride is {tensor.stride(axis)}, but was traced as {traced}")


@dataclass(frozen=True)
class Permuted:
    """A block has the axes in this order, and one position of those that are `repeated`.

    A tensor that turns out to have another order is copied.
    """

    order: list[int]
    repeated: tuple[int, ...] = ()

    @staticmethod
    def of(example: torch.Tensor) -> "Permuted":
        return Permuted(_memory_order(example))

    def block_shape(self, shape: Sequence[Any]) -> list[Any]:
        return [1 if axis in self.repeated else shape[axis] for axis in self.order]

    def block_of(self, tensor: torch.Tensor) -> torch.Tensor:
        for axis in self.repeated:
            _require_stride(tensor, axis, 0)
            tensor = tensor.narrow(axis, 0, 1)
        return self.in_order(tensor).contiguous()

    def in_order(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if self.is_plain else tensor.permute(self.order)

    def read(self, block: pb.Tensor, shape: Sequence[Any]) -> pb.Tensor:
        x = block if self.is_plain else block.transpose(inverse(self.order))
        return pb.broadcast_to(x, shape) if self.repeated else x

    def write(self, x: pb.Tensor) -> pb.Tensor:
        return x if self.is_plain else x.transpose(self.order)

    def tensor_of(self, block: torch.Tensor) -> torch.Tensor:
        return block.permute(inverse(self.order))

    @cached_property
    def is_plain(self) -> bool:
        return self.order == sorted(self.order)


@dataclass(frozen=True)
class Spread:
    """A block is all that lies from the first element to the last, as for a slice."""

    strides: list[Any]  # Numbers or sizes. Dynamo guards those that vary.

    def block_shape(self, shape: Sequence[Any]) -> list[Any]:
        return [extent_of(shape, self.strides)]

    def block_of(self, tensor: torch.Tensor) -> torch.Tensor:
        for axis, stride in enumerate(self.strides):
            if isinstance(stride, int):
                _require_stride(tensor, axis, stride)
        return tensor.as_strided([extent_of(tensor.shape, tensor.stride())], [1])

    def read(self, block: pb.Tensor, shape: Sequence[Any]) -> pb.Tensor:
        x: pb.Tensor = strided(block, shape, self.strides, 0)
        return x


Layout = Permuted | Spread


def dense_order(layout: Layout) -> list[int] | None:
    """The order of axes that alone makes a tensor its block, if there is one."""
    return layout.order if isinstance(layout, Permuted) and not layout.repeated else None


def layout_of(example: torch.Tensor) -> Layout:
    """The strides of a `Spread` are PyTorch's own numbers."""
    order = _memory_order(example)
    if is_dense(example):
        return Permuted(order)
    repeated = tuple(axis for axis, n in enumerate(example.stride()) if formula_of(n) == 0)
    if is_dense(example, ignoring=repeated):
        return Permuted(order, repeated)
    return Spread(list(example.stride()))
