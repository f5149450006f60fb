"""Reductions, running totals and sorting."""

import math
from typing import Any

from plait import build as pb
from plait.torch._aten.site import Site, cast, lowers, type_of
from plait.torch._sizes import larger


def axes_of(x: pb.Tensor, axes: int | list[int] | None) -> list[int]:
    """None and the empty list both mean all. A scalar takes axis 0, though it has none."""
    if axes is None or axes == [] or x.ndim == 0:
        return list(range(x.ndim))
    return [x.axis(axis) for axis in (axes if isinstance(axes, list) else [axes])]


def _reduction(by: str, whole: str, partial: str) -> None:
    """Operands are first converted to the result's type, and the result has the traced shape."""

    def reduce(site: Site, x: pb.Tensor, axes: Any = None, *_: Any) -> Any:
        return getattr(cast(x, site.dtype), by)(axes_of(x, axes)).reshape(site.shape)

    lowers(whole)(lambda site, x, *_: reduce(site, x))
    lowers(partial)(reduce)


_reduction("sum", "sum", "sum.dim_IntList prims.sum")
_reduction("mean", "mean", "mean.dim")
_reduction("prod", "prod", "prod.dim_int")
_reduction("max", "max", "amax")
_reduction("min", "min", "amin")


@lowers("any any.dim any.dims")
def _any(site: Site, x: pb.Tensor, axes: Any = None, *_: Any) -> Any:
    return x.any([] if axes == [] else axes_of(x, axes)).reshape(site.shape)


def _extreme(by: str) -> None:
    @lowers(f"arg{by}")
    def position(site: Site, x: pb.Tensor, axis: int | None, _: bool) -> Any:
        return getattr(x, f"arg{by}")(axis if x.ndim else None).reshape(site.shape)

    @lowers(f"{by}.dim")
    def value_and_position(site: Site, x: pb.Tensor, axis: int, keeps: bool) -> Any:
        return getattr(x, by)(axes_of(x, axis), keeps), position(site, x, axis, keeps)


_extreme("max")
_extreme("min")


@lowers("var_mean.correction")
def _variance_and_mean(_: Site, x: pb.Tensor, axes: Any, correction: Any, keeps: bool) -> Any:
    axes = axes_of(x, axes)
    x = x if type_of(x) == "f64" else cast(x, "f32")
    count = math.prod(x.shape[axis] for axis in axes)
    correction = 1 if correction is None else correction
    freedom = larger(count - (int(correction) if correction % 1 == 0 else correction), 0)
    squares = pb.square(x - x.mean(axes, keepdims=True))
    return squares.sum(axes, keeps) / freedom, x.mean(axes, keeps)


@lowers("var.correction")
def _variance(site: Site, *arguments: Any) -> Any:
    return _variance_and_mean(site, *arguments)[0]


@lowers("cumsum")
def _running_sum(site: Site, x: pb.Tensor, axis: int, _: Any) -> Any:
    return cast(x, site.dtype).cumsum(axis) if x.ndim else x


@lowers("cumprod")
def _running_product(site: Site, x: pb.Tensor, axis: int, _: Any) -> Any:
    return cast(x, site.dtype).cumprod(axis) if x.ndim else x


@lowers("topk")
def _top(site: Site, x: pb.Tensor, count: Any, axis: int, largest: bool, _: bool = True) -> Any:
    x = cast(x, "u8") if site.dtype == "bool" else x
    return pb.top_k(x, count, axis, largest) if x.ndim else (x, site.filled((), 0, "i64"))


@lowers("sort")
def _sort(site: Site, x: pb.Tensor, axis: int, descending: bool) -> Any:
    return _top(site, x, x.shape[axis] if x.ndim else 1, axis, descending)


@lowers("sort.stable")
def _stable_sort(site: Site, x: pb.Tensor, _: bool, axis: int, descending: bool) -> Any:
    return _sort(site, x, axis, descending)
