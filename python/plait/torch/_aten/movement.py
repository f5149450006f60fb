"""Views, and the other operators that only move elements."""

from typing import Any

from plait import build as pb
from plait.torch._aten.site import Site, along, broadcast, cast, lowers
from plait.torch._fallback import require
from plait.torch._layout import Permuted, inverse, is_dense, strided
from plait.torch._sizes import larger, smaller
from plait.torch._traced import is_view


def reshape(site: Site, x: pb.Tensor, shape: list[Any]) -> pb.Tensor:
    source = site.reshaped.get(x, x)
    if list(source.shape) == shape:
        return source
    result = source.reshape(shape)
    site.reshaped[result] = source
    return result


@lowers("view _unsafe_view _reshape_alias unsqueeze squeeze squeeze.dim squeeze.dims")
def _view(site: Site, x: pb.Tensor, *_: Any) -> pb.Tensor:
    return reshape(site, x, site.shape)


@lowers("expand")
def _expand(site: Site, x: pb.Tensor, *_: Any) -> pb.Tensor:
    return broadcast(x, site.shape)


@lowers("prims.broadcast_in_dim")
def _broadcast_in(site: Site, x: pb.Tensor, shape: list[Any], axes: list[int]) -> pb.Tensor:
    return broadcast(pb.expand_dims(x, [n for n in range(len(shape)) if n not in axes]), shape)


@lowers("permute")
def _permute(_: Site, x: pb.Tensor, order: list[int]) -> pb.Tensor:
    return x.transpose(order)


@lowers("transpose.int t")
def _transpose(_: Site, x: pb.Tensor, a: int = 0, b: int = -1) -> pb.Tensor:
    return x.swapaxes(a, b) if x.ndim else x


@lowers("slice.Tensor")
def _slice(_: Site, x: pb.Tensor, axis: int, start: Any, end: Any, step: int) -> pb.Tensor:
    return x[along(x.axis(axis), slice(start, end, step))]


@lowers("select.int")
def _select(_: Site, x: pb.Tensor, axis: int, position: Any) -> pb.Tensor:
    return x[along(x.axis(axis), position)]


@lowers("split.Tensor split_with_sizes")
def _split(site: Site, x: pb.Tensor, _: Any, axis: int) -> list[pb.Tensor]:
    ends = [0]
    for part in site.example:
        ends.append(ends[-1] + site.sizes(part.shape[axis]))
    return pb.split(x, ends[1:-1], axis)


def _diagonal_of(
    x: pb.Tensor, offset: int, rows: int, columns: int, length: Any
) -> tuple[list[int], pb.Tensor]:
    """An order of the axes that has its two first, and its subscripts on those."""
    pair = [x.axis(rows), x.axis(columns)]
    positions = x.builder.arange(length)
    places = pb.stack([positions + max(-offset, 0), positions + max(offset, 0)], -1)
    return pair + [axis for axis in range(x.ndim) if axis not in pair], places


@lowers("diagonal")
def _diagonal(site: Site, x: pb.Tensor, offset: int, rows: int, columns: int) -> pb.Tensor:
    order, places = _diagonal_of(x, offset, rows, columns, site.shape[-1])
    return pb.moveaxis(pb.gather_nd(x.transpose(order), places), 0, -1)


@lowers("diagonal_scatter")
def _replace_diagonal(
    site: Site, x: pb.Tensor, part: pb.Tensor, offset: int, rows: int, columns: int
) -> pb.Tensor:
    order, places = _diagonal_of(x, offset, rows, columns, part.shape[-1])
    values = pb.moveaxis(cast(part, site.dtype), -1, 0)
    return pb.scatter_nd(x.transpose(order), places, values).transpose(inverse(order))


@lowers("unfold")
def _unfold(site: Site, x: pb.Tensor, axis: int, size: int, step: int) -> pb.Tensor:
    if x.ndim == 0:
        return broadcast(x, [size])
    axis = x.axis(axis)
    positions = site.builder.arange(site.shape[axis])[:, None] * step + site.builder.arange(size)
    return pb.moveaxis(pb.take(x, positions, axis), axis + 1, -1)


@lowers("as_strided")
def _as_strided(site: Site, x: pb.Tensor, shape: Any, strides: Any, offset: Any) -> Any:
    source = site.arguments[0]
    require(is_dense(site.traced(0)), "its operand has gaps in memory")
    starts_its_storage = source.op == "call_function" and not is_view(source)
    require(offset is None or starts_its_storage, "its operand's place in memory is unknown")
    block = Permuted.of(site.traced(0)).write(x).reshape(-1)
    first = 0 if offset is None else offset
    last = first + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    is_beyond = site.variable(last - block.shape[0]) >= 0
    site.refuse_if(is_beyond, "it reads its operand's storage beyond the operand")
    return strided(block, shape, strides, first)


@lowers("cat")
def _concatenate(site: Site, parts: list[pb.Tensor], axis: int) -> pb.Tensor:
    """An empty vector may stand for an empty tensor of any shape."""
    kept = [part for part in parts if part.shape != (0,)]
    if not kept:
        return site.filled(site.shape, 0)
    return pb.concatenate([cast(part, site.dtype) for part in kept], axis)


@lowers("repeat")
def _repeat(_: Site, x: pb.Tensor, counts: list[Any]) -> pb.Tensor:
    return pb.tile(x, counts)


@lowers("flip prims.rev")
def _flip(_: Site, x: pb.Tensor, axes: list[int]) -> pb.Tensor:
    return pb.flip(x, axes)


@lowers("roll")
def _roll(site: Site, x: pb.Tensor, shifts: list[Any], axes: list[int]) -> pb.Tensor:
    if 0 in x.shape or x.ndim == 0:
        return x
    x = x if axes else x.reshape(-1)
    for shift, axis in zip(shifts, axes or [0], strict=True):
        head, tail = pb.split(x, [-shift % x.shape[axis]], axis)
        x = pb.concatenate([tail, head], axis)
    return x.reshape(site.shape)


@lowers("tril")
def _lower_triangle(_: Site, x: pb.Tensor, diagonal: Any) -> pb.Tensor:
    return pb.tril(x, diagonal)


@lowers("triu")
def _upper_triangle(_: Site, x: pb.Tensor, diagonal: Any) -> pb.Tensor:
    return pb.triu(x, diagonal)


def _pairs(x: pb.Tensor, amounts: list[Any]) -> list[tuple[Any, Any]]:
    """PyTorch lists the last axis first."""
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


@lowers("constant_pad_nd")
def _pad(site: Site, x: pb.Tensor, amounts: list[Any], value: Any) -> pb.Tensor:
    value = cast(site.fitting(value), site.dtype)
    return pb.pad(x, _pairs(x, amounts), "constant", value) if amounts else x


def _pad_from_itself(x: pb.Tensor, amounts: list[Any], mode: str) -> pb.Tensor:
    """What a negative amount crops can still show at the other end, so cropping comes last."""
    x = pb.pad(x, _pairs(x, [larger(amount, 0) for amount in amounts]), mode)
    return pb.pad(x, _pairs(x, [smaller(amount, 0) for amount in amounts]))


@lowers("reflection_pad1d reflection_pad2d reflection_pad3d")
def _reflect(_: Site, x: pb.Tensor, amounts: list[Any]) -> pb.Tensor:
    return _pad_from_itself(x, amounts, "reflect")


@lowers("replication_pad1d replication_pad2d replication_pad3d")
def _replicate(_: Site, x: pb.Tensor, amounts: list[Any]) -> pb.Tensor:
    return _pad_from_itself(x, amounts, "edge")


@lowers("slice_scatter")
def _replace_slice(
    site: Site, x: pb.Tensor, part: pb.Tensor, axis: int, start: Any, _: Any, step: int
) -> pb.Tensor:
    axis, part = x.axis(axis), cast(part, site.dtype)
    head = x[along(axis, slice(0 if start is None else start))]
    first: Any = head.shape[axis]
    count: Any = part.shape[axis]
    if step == 1 or count == 0:
        return pb.concatenate([head, part, x[along(axis, slice(first + count, None))]], axis)
    distance = site.builder.arange(x.shape[axis]) - first
    is_replaced = (distance >= 0) & (distance % step == 0) & (distance < count * step)
    spread = pb.take(part, pb.clip(distance // step, 0, count - 1), axis)
    return pb.where(is_replaced[(..., *[None] * (x.ndim - 1 - axis))], spread, x)


@lowers("select_scatter")
def _replace_position(site: Site, x: pb.Tensor, part: pb.Tensor, axis: int, position: Any) -> Any:
    axis = x.axis(axis)
    positions = site.builder.arange(x.shape[axis])
    is_replaced = (positions == positions[position])[(..., *[None] * (x.ndim - 1 - axis))]
    return pb.where(is_replaced, pb.expand_dims(cast(part, site.dtype), axis), x)
