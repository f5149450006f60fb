"""Turning the making of an input's new value back into writes.

AOTAutograd traces a write through views as new tensors: it takes the views, replaces the innermost,
and then puts each back into a copy of what it was taken from. Here that becomes one scatter into
the input's block, which a program can carry out in place.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import fx

from plait import build as pb
from plait.torch._aten.indexing import along_axis, at_subscripts, is_masked
from plait.torch._aten.site import Site, cast
from plait.torch._views import Part, Reshaped, Step, Transposed, Update, View

# A formula for all of a block is quicker than a scatter of over this share of it.
_LARGEST_SHARE = 0.25


def _reshape(site: Site, *_: Any) -> Step:
    return Reshaped(site.shape)


def _permute(_: Site, x: pb.Tensor, order: list[int]) -> Step:
    return Transposed([x.axis(axis) for axis in order])


def _slice(_: Site, x: pb.Tensor, axis: int, start: Any, end: Any, step: int) -> Step:
    return Part(x.axis(axis), slice(start, end, step))


def _select(_: Site, x: pb.Tensor, axis: int, position: Any) -> Step:
    return Part(x.axis(axis), position)


def _index_put(site: Site, x: pb.Tensor, indices: Any, values: Any, adds: bool) -> Update | None:
    return None if is_masked(indices) else at_subscripts(site, x, indices, values, adds)


def _scatter(how: str) -> Callable[..., Update | None]:
    return lambda site, x, axis, indices, values: (
        along_axis(site, x, axis, indices, site.fitting(values), how) if x.ndim else None
    )


_VIEWS: dict[str, Callable[..., Step]] = {
    "aten.alias.default": _reshape,
    "aten.clone.default": _reshape,
    "aten.view.default": _reshape,
    "aten.unsqueeze.default": _reshape,
    "aten.squeeze.dim": _reshape,
    "aten.squeeze.dims": _reshape,
    "aten.permute.default": _permute,
    "aten.slice.Tensor": _slice,
    "aten.select.int": _select,
}
# These take the new part before the arguments of its view.
_PUTTING_BACK: dict[str, Callable[..., Step]] = {
    "aten.slice_scatter.default": _slice,
    "aten.select_scatter.default": _select,
}
_INDEXED: dict[str, Callable[..., Update | None]] = {
    "aten.index_put.default": _index_put,
    "aten.scatter.src": _scatter("replace"),
    "aten.scatter.value": _scatter("replace"),
    "aten.scatter_add.default": _scatter("add"),
}


class Mutations:
    """Translates the nodes that lead to `new_values` by views and writes."""

    def __init__(self, new_values: Iterable[fx.Node], inputs: Mapping[fx.Node, View]) -> None:
        self._views = dict(inputs)
        self._nodes: set[fx.Node] = set()
        pending = list(new_values)
        while pending:
            node = pending.pop()
            name = str(node.target)
            if node not in self._nodes and name in _VIEWS | _PUTTING_BACK | _INDEXED:
                self._nodes.add(node)
                pending += node.args[: 2 if name in _PUTTING_BACK else 1]

    def view_of(self, node: fx.Node, value: pb.Tensor) -> View:
        return self._views.get(node) or View(value)

    def lower(self, node: fx.Node, site: Site, x: Any = None, *rest: Any) -> pb.Tensor | None:
        """Takes what a lowering does. None if the node's own lowering is to be used."""
        if node not in self._nodes:
            return None
        name, view = str(node.target), self.view_of(node.args[0], x)
        result: View | None
        if name in _VIEWS:
            result = view.then(_VIEWS[name](site, x, *rest))
        elif name in _INDEXED:
            update = _INDEXED[name](site, x, *rest)
            result = None if update is None else view.written(update)
        else:
            place = view.then(_PUTTING_BACK[name](site, x, *rest[1:]))
            part = self._views.get(node.args[1])
            if part is None or not part.follows(place):
                part = _replaced(place, cast(rest[0], site.dtype))
            result = None if part is None else view.of(part.block)
        if result is None:
            return None
        self._views[node] = result
        return result.tensors()[-1]


def _replaced(place: View, values: pb.Tensor) -> View | None:
    """None if that is much of its block."""
    count: Any = math.prod(values.shape)
    total: Any = math.prod(place.block.shape)
    is_fixed = isinstance(count, int) and isinstance(total, int)
    if count == total or (is_fixed and not 0 < count <= _LARGEST_SHARE * total):
        return None
    return place.written(Update([], values, 0))
