"""Reading and writing at subscripts that come from tensors."""

from typing import Any

from plait import build as pb
from plait.torch._aten.site import Site, along, broadcast, cast, is_float, lowers, type_of
from plait.torch._fallback import require
from plait.torch._views import Update

_UPDATES = {
    "sum": "add",
    "add": "add",
    "prod": "mul",
    "multiply": "mul",
    "amin": "min",
    "amax": "max",
    "mean": "mean",
}


def _unwrapped(indices: pb.Tensor) -> pb.Tensor:
    """For the operators in which a negative index is a mistake, and does not count from the end."""
    wide = cast(indices, "i64")
    return pb.where(wide < 0, 2**62, wide)


def _with_axis(x: pb.Tensor) -> pb.Tensor:
    return x if x.ndim else x[None]


@lowers("embedding")
def _embedding(_: Site, table: pb.Tensor, indices: pb.Tensor, *__: Any) -> pb.Tensor:
    return pb.take(table, _unwrapped(indices), 0)


@lowers("index_select")
def _index_select(site: Site, x: pb.Tensor, axis: int, indices: pb.Tensor) -> pb.Tensor:
    return pb.take(_with_axis(x), _unwrapped(_with_axis(indices)), axis).reshape(site.shape)


@lowers("gather")
def _gather(site: Site, x: pb.Tensor, axis: int, indices: pb.Tensor, _: bool) -> pb.Tensor:
    found = pb.take_along_axis(_with_axis(x), _unwrapped(_with_axis(indices)), axis)
    return found.reshape(site.shape)


def _values_for(site: Site, indices: pb.Tensor, values: Any) -> pb.Tensor:
    """They may be given as a number, or as a tensor that is larger than the indices."""
    if isinstance(values, pb.Tensor) and values.ndim:
        values = values[tuple(slice(size) for size in indices.shape)]
    return site.filled(indices.shape, values)


def _put(site: Site, x: pb.Tensor, axis: int, indices: pb.Tensor, values: Any, how: str) -> Any:
    indices = _with_axis(indices)
    values = _values_for(site, indices, values)
    return pb.put_along_axis(_with_axis(x), _unwrapped(indices), values, axis, how).reshape(x.shape)


def along_axis(
    site: Site, x: pb.Tensor, axis: int, indices: pb.Tensor, values: Any, how: str
) -> Update:
    """What `scatter` writes."""
    indices = _with_axis(indices)
    update = Update([], _values_for(site, indices, values), 0, how).spelled_out(x.ndim)
    update.subscripts[x.axis(axis)] = _unwrapped(indices)
    return update


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(
    site: Site, x: pb.Tensor, axis: int, indices: pb.Tensor, values: Any, how: str | None = None
) -> Any:
    values = site.fitting(values)
    return _put(site, x, axis, indices, values, "replace" if how is None else _UPDATES[how])


@lowers("scatter_add")
def _scatter_add(site: Site, x: pb.Tensor, axis: int, indices: pb.Tensor, values: Any) -> Any:
    return _put(site, x, axis, indices, values, "add")


@lowers("scatter_reduce.two")
def _scatter_reduce(
    site: Site, x: pb.Tensor, axis: int, indices: pb.Tensor, values: Any, how: str, with_self: bool
) -> Any:
    if with_self:
        return _put(site, x, axis, indices, values, _UPDATES[how])
    # One of an element's own updates is as good as an identity, for a minimum or a maximum.
    start = {"sum": 0, "mean": 0, "prod": 1}.get(how, values)
    x = _put(site, x, axis, indices, start, "replace")
    if how != "mean":
        return _put(site, x, axis, indices, values, _UPDATES[how])
    total = _put(site, x, axis, indices, values, "add")
    count = pb.maximum(_put(site, site.filled(x.shape, 0), axis, indices, 1, "add"), 1)
    return total / count if is_float(site.dtype) else total // count


def is_masked(indices: list[pb.Tensor | None]) -> bool:
    return any(index is not None and type_of(index) in ("bool", "u8") for index in indices)


class _Subscripts:
    """Tensors of indices for some of the axes, as in `x[:, rows, columns]`."""

    def __init__(self, x: pb.Tensor, indices: list[pb.Tensor | None]) -> None:
        self.axes = [axis for axis, index in enumerate(indices) if index is not None]
        given = [index for index in indices if index is not None]
        require(not is_masked(indices), "it is indexed by a mask, so a size depends on the data")
        self.indices = [cast(index, "i64") for index in given]
        self.rank = max(index.ndim for index in given)
        # That in which the indexed axes come first.
        self.order = self.axes + [axis for axis in range(x.ndim) if axis not in self.axes]
        self.are_adjacent = self.axes[-1] - self.axes[0] == len(self.axes) - 1

    def are_a_grid(self) -> bool:
        """Whether they take rows and columns independently, as resizing an image does."""
        shapes = [(1,) * (self.rank - index.ndim) + index.shape for index in self.indices]
        return (
            self.are_adjacent
            and self.rank == len(shapes)
            and all(n == 1 for own, s in enumerate(shapes) for a, n in enumerate(s) if a != own)
        )

    def shape(self) -> tuple[Any, ...]:
        return tuple(sum(self.indices[1:], self.indices[0]).shape)

    def placing(self, rank: int) -> list[int]:
        """The order of the axes that puts those of the indices where PyTorch has them."""
        before = self.axes[0] if self.are_adjacent else 0
        others = list(range(self.rank, rank))
        return [*others[:before], *range(self.rank), *others[before:]]


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(_: Site, x: pb.Tensor, indices: list[pb.Tensor | None]) -> pb.Tensor:
    at = _Subscripts(x, indices)
    if len(at.axes) == 1:
        return pb.take(x, at.indices[0], at.axes[0])
    if at.are_a_grid():
        for axis, index in zip(at.axes, at.indices, strict=True):
            x = pb.take(x, index.reshape(-1), axis)
        return x
    of_one_rank = [index[(None,) * (at.rank - index.ndim)] for index in at.indices]
    found = _gathered(x.transpose(at.order), of_one_rank)
    return found.transpose(at.placing(found.ndim))


def _gathered(x: pb.Tensor, indices: list[pb.Tensor]) -> pb.Tensor:
    """By the first axes. An index that has an axis to itself is taken, and checked, on its own."""
    for n, index in enumerate(indices):
        others = indices[:n] + indices[n + 1 :]
        varying = [axis for axis, size in enumerate(index.shape) if size != 1]
        if others and len(varying) == 1 and all(i.shape[varying[0]] == 1 for i in others):
            x = pb.moveaxis(pb.take(x, index.reshape(-1), n), n, len(others))
            found = _gathered(x, [other[along(varying[0], 0)] for other in others])
            return pb.moveaxis(found, index.ndim - 1, varying[0])
    shape = sum(indices[1:], indices[0]).shape
    return pb.gather_nd(x, pb.stack([broadcast(index, shape) for index in indices], -1))


def at_subscripts(
    site: Site, x: pb.Tensor, indices: list[Any], values: pb.Tensor, accumulates: bool
) -> Update:
    """What `index_put` writes."""
    at = _Subscripts(x, indices)
    shape = [*at.shape(), *(x.shape[axis] for axis in at.order[len(at.axes) :])]
    placing = at.placing(len(shape))
    values = values.reshape(values.shape[max(values.ndim - len(shape), 0) :])
    values = broadcast(cast(values, site.dtype), [shape[axis] for axis in placing])

    # An axis that is passed over on the way to the last index gets all of its positions.
    skipped = [axis for axis in range(at.axes[-1]) if axis not in at.axes]
    rank = at.rank + len(skipped)
    before = at.axes[0] if at.are_adjacent else 0
    subscripts = {
        axis: index[(..., *[None] * (len(skipped) - before))]
        for axis, index in zip(at.axes, at.indices, strict=True)
    }
    for n, axis in enumerate(skipped):
        after = rank - 1 - placing.index(at.rank + n)
        subscripts[axis] = site.builder.arange(x.shape[axis])[(..., *[None] * after)]
    how = "add" if accumulates else "replace"
    return Update([subscripts[axis] for axis in sorted(subscripts)], values, rank, how)


@lowers("index_put _unsafe_index_put")
def _index_put(
    site: Site, x: pb.Tensor, indices: list[Any], values: pb.Tensor, accumulates: bool
) -> pb.Tensor:
    values = cast(values, site.dtype)
    *skipped, last = indices
    is_mask = last is not None and type_of(last) == "bool" and all(i is None for i in skipped)
    if is_mask and values.shape in ((), (1,)):
        mask = last[(..., *[None] * (x.ndim - len(skipped) - last.ndim))]
        return pb.where(mask, x + values if accumulates else values, x)
    return at_subscripts(site, x, indices, values, accumulates).applied_to(x)


@lowers("masked_scatter")
def _masked_scatter(site: Site, x: pb.Tensor, mask: pb.Tensor, values: pb.Tensor) -> pb.Tensor:
    mask = broadcast(mask, site.shape)
    positions = pb.maximum(mask.cumsum() - 1, 0).reshape(site.shape)
    return pb.where(mask, pb.take(values, positions), x)
