"""Views through which a tensor can be written: each says where its elements lie in their block."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from plait import build as pb
from plait.torch._layout import inverse


@dataclass(frozen=True)
class Update:
    """Rows to write. `subscripts` are for the tensor's leading axes, and broadcast to the leading
    `rank` axes of `values`. The other axes are written whole.
    """

    subscripts: list[pb.Tensor]
    values: pb.Tensor
    rank: int
    how: str = "replace"

    def spelled_out(self, count: int) -> "Update":
        """The same, with subscripts for at least so many axes."""
        subscripts, rank = self.subscripts, self.rank
        while len(subscripts) < count:
            every = self.values.builder.arange(self.values.shape[rank])
            subscripts, rank = [*(index[..., None] for index in subscripts), every], rank + 1
        return replace(self, subscripts=subscripts, rank=rank)

    def applied_to(self, x: pb.Tensor) -> pb.Tensor:
        update = self.spelled_out(1)
        shape = update.values.shape[: update.rank]
        places = pb.stack([pb.broadcast_to(index, shape) for index in update.subscripts], -1)
        return pb.scatter_nd(x, places, update.values, update.how)


@dataclass(frozen=True)
class Part:
    """A slice of an axis, or one position on it."""

    axis: int
    item: Any

    def of(self, x: pb.Tensor) -> pb.Tensor:
        return x[(*[slice(None)] * self.axis, self.item)]

    def traced_back(self, update: Update, source: Sequence[Any]) -> Update:
        chosen = update.values.builder.arange(source[self.axis])[self.item]
        update = update.spelled_out(self.axis + chosen.ndim)
        subscripts = list(update.subscripts)
        if chosen.ndim:
            chosen = pb.take(chosen, subscripts.pop(self.axis), 0)
        subscripts.insert(self.axis, chosen)
        return replace(update, subscripts=subscripts)


@dataclass(frozen=True)
class Transposed:
    order: list[int]

    def of(self, x: pb.Tensor) -> pb.Tensor:
        return x.transpose(self.order)

    def traced_back(self, update: Update, _: Sequence[Any]) -> Update:
        update = update.spelled_out(1 + max(n for n, axis in enumerate(self.order) if axis != n))
        order = inverse(self.order)[: len(update.subscripts)]
        return replace(update, subscripts=[update.subscripts[n] for n in order])


@dataclass(frozen=True)
class Reshaped:
    shape: list[Any]

    def of(self, x: pb.Tensor) -> pb.Tensor:
        return x.reshape(self.shape)

    def traced_back(self, update: Update, source: Sequence[Any]) -> Update:
        ours, theirs = list(self.shape), list(source)
        while len(ours) > len(update.subscripts) and theirs and ours[-1] == theirs[-1]:
            del ours[-1], theirs[-1]
        update = update.spelled_out(len(ours))
        position = update.values.builder.full((), 0, "i64")
        for index, size in zip(update.subscripts, ours, strict=True):
            position = position * size + index
        return replace(
            update,
            subscripts=[
                position // math.prod(theirs[n + 1 :]) % size for n, size in enumerate(theirs)
            ],
        )


Step = Part | Transposed | Reshaped


@dataclass(frozen=True, eq=False)
class View:
    """What some steps choose of a block. Steps that undo each other have been dropped."""

    block: pb.Tensor
    steps: tuple[Step, ...] = ()
    # Blocks that are like this one everywhere outside the view.
    earlier: tuple[pb.Tensor, ...] = ()

    def tensors(self) -> list[pb.Tensor]:
        """The block, and what each step makes of it."""
        tensors = [self.block]
        for step in self.steps:
            tensors.append(step.of(tensors[-1]))
        return tensors

    def then(self, step: Step) -> "View":
        steps, last = self.steps, self.steps[-1] if self.steps else None
        if isinstance(step, Transposed) and isinstance(last, Transposed):
            steps, step = steps[:-1], Transposed([last.order[axis] for axis in step.order])
        elif isinstance(step, Reshaped) and isinstance(last, Reshaped):
            steps = steps[:-1]
        source = View(self.block, steps).tensors()[-1]
        moves = isinstance(step, Transposed) and step.order != sorted(step.order)
        if not moves and step.of(source).shape == source.shape:
            return replace(self, steps=steps)
        return View(self.block, (*steps, step), () if isinstance(step, Part) else self.earlier)

    def written(self, update: Update) -> "View":
        """The same view, of a block that one scatter has updated."""
        *sources, x = self.tensors()
        if self.steps:
            # Counts from the end and checks, as the scatter would if the view were its block.
            pairs = zip(update.subscripts, x.shape, strict=False)
            checked = [pb.take(x.builder.arange(size), index, 0) for index, size in pairs]
            update = replace(update, subscripts=checked)
        for step, source in zip(self.steps[::-1], sources[::-1], strict=True):
            update = step.traced_back(update, source.shape)
        return self.of(update.applied_to(self.block))

    def of(self, block: pb.Tensor) -> "View":
        """`block` differs from its own only within the view."""
        return View(block, self.steps, (*self.earlier, self.block))

    def follows(self, other: "View") -> bool:
        """Whether it is `other`, after writes through it."""
        blocks = (self.block, *self.earlier)
        return self.steps == other.steps and any(block is other.block for block in blocks)
