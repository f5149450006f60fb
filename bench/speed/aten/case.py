"""A function with a description of its arguments, which take no memory until the case runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch


@dataclass(frozen=True)
class Data:
    shape: tuple[int, ...]
    make: Callable[[tuple[int, ...]], torch.Tensor]

    def then(self, step: Callable[[torch.Tensor], torch.Tensor]) -> "Data":
        """With a view or a conversion, which is not timed."""
        return replace(self, make=lambda shape: step(self.make(shape)))

    def to(self, dtype: torch.dtype) -> "Data":
        return self.then(lambda x: x.to(dtype))

    def channels_last(self) -> "Data":
        return self.then(lambda x: x.contiguous(memory_format=torch.channels_last))


class Case:
    def __init__(self, function: Callable[..., Any], *data: Data, dynamic: bool = False) -> None:
        self.function, self.data, self.is_dynamic = function, data, dynamic

    def arguments(self) -> list[torch.Tensor]:
        """New tensors, with the same elements each time."""
        torch.manual_seed(0)
        return [data.make(data.shape) for data in self.data]


Cases = Iterator[tuple[str, Case]]


def floats(*shape: int, low: float = -1, high: float = 1) -> Data:
    return Data(shape, lambda shape: torch.empty(shape).uniform_(low, high))


def integers(*shape: int, below: int, least: int = 0) -> Data:
    return Data(shape, lambda shape: torch.randint(least, below, shape))


def bools(*shape: int) -> Data:
    return floats(*shape).then(lambda x: x > 0)


def distinct(*shape: int) -> Data:
    """The integers from 0 in a random order, so that no two tie or write to one place."""
    return Data(shape, lambda shape: torch.randperm(torch.Size(shape).numel()).view(shape))


def weights(*shape: int, dtype: torch.dtype = torch.float32) -> Data:
    return floats(*shape).to(dtype).then(torch.nn.Parameter)
