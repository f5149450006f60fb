"""The table of lowerings, and what each is told.

A lowering takes a Site and then all the arguments of its operator's schema, in order. A tensor
arrives as the builder's, and a symbolic integer as a size. The result is converted to the type that
tracing found. Of several results, a lowering may leave out the last, which only training reads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import fx

from plait import build as pb
from plait._tensors import numpy_type
from plait.torch._fallback import require
from plait.torch._numbers import accepted_by, fits, limits_of
from plait.torch._sizes import Sizes
from plait.torch._traced import TYPES, example_of, leaves

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])

LOWERINGS: dict[str, Callable[..., Any]] = {}
_TORCH_TYPES = {name: dtype for dtype, name in TYPES.items()}


def lowers(operators: str) -> Callable[[_Lowering], _Lowering]:
    """Enters a function for operators such as "add.Tensor relu prims.iota"."""

    def enter(lowering: _Lowering) -> _Lowering:
        for name in operators.split():
            full = name if name.startswith("prims.") else f"aten.{name}"
            LOWERINGS[full if full.count(".") == 2 else f"{full}.default"] = lowering
        return lowering

    return enter


@dataclass(frozen=True)
class Site:
    builder: pb.Builder
    sizes: Sizes
    reshaped: dict[pb.Tensor, pb.Tensor]  # What each result of a reshape was before.
    refusals: dict[str, pb.Tensor]  # By reason, whether the call must be left to PyTorch.
    example: Any  # The result, as it was traced.
    arguments: Sequence[Any]  # As the graph has them.

    @property
    def dtype(self) -> str:
        """That of the first result."""
        return TYPES[leaves(self.example)[0].dtype]

    @property
    def shape(self) -> list[Any]:
        return [self.sizes(size) for size in leaves(self.example)[0].shape]

    def traced(self, position: int) -> Any:
        """An argument, as it was traced."""
        return fx.map_arg(self.arguments[position], example_of)

    def require_device_of(self, position: int) -> None:
        source = self.traced(position)
        stays = not isinstance(source, torch.Tensor) or source.device == self.example.device
        require(stays, "it copies from one device to another")

    def refuse_if(self, condition: pb.Tensor | bool, reason: str) -> None:
        """Leaves the operator to PyTorch; or for a tensor, each call in which any of it is true."""
        if isinstance(condition, pb.Tensor):
            self.refusals[reason] = condition.any() | self.refusals.get(reason, False)
        else:
            require(not condition, reason)

    def variable(self, number: Any) -> Any:
        """A size as a tensor, which can be compared. Anything else stays as it is."""
        return self.builder.full((), number, "i64") if isinstance(number, pb.Size) else number

    def fitting(self, number: Any) -> Any:
        """The number itself. PyTorch must say what comes of one beyond the result's type."""
        dtype = leaves(self.example)[0].dtype
        least, greatest = accepted_by(dtype)
        reason = f"a number is beyond the range of {dtype}"
        if isinstance(number, int | float):
            require(fits(number, dtype), reason)
            return number
        x = self.variable(number)
        lowest, highest = limits_of(_TORCH_TYPES[type_of(x)])
        if lowest < least or highest > greatest:
            x = cast(x, "f64")
            is_inside = (x >= float(least)) & (x <= float(greatest))
            self.refuse_if(
                ~is_inside & pb.isfinite(x) if is_float(self.dtype) else ~is_inside, reason
            )
        return number

    def common_type(self) -> str:
        """The type that the first two arguments are promoted to."""
        stand_ins = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}
        a, b = (
            torch.empty([1][: x.dim()], dtype=x.dtype, device="meta")
            if isinstance(x, torch.Tensor)
            else stand_ins.get(type(x), x)
            for x in map(self.traced, (0, 1))
        )
        return TYPES[torch.result_type(a, b)]

    def filled(self, shape: Sequence[Any], value: Any, dtype: str | None = None) -> pb.Tensor:
        """A number or a tensor, converted and broadcast."""
        dtype = dtype or self.dtype
        value = self.variable(value)
        if isinstance(value, pb.Tensor):
            return broadcast(cast(value, dtype), shape)
        return self.builder.full(shape, cast(value, dtype), dtype)


def type_of(x: pb.Tensor) -> str:
    return str(x.handle.dtype())


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def is_narrow(dtype: str) -> bool:
    return dtype in ("f16", "bf16")


def cast(x: Any, dtype: str) -> Any:
    """A tensor or a number in a type, as PyTorch converts it. Sizes and None stay as they are."""
    if x is None or isinstance(x, pb.Size):
        return x
    if isinstance(x, pb.Tensor):
        if is_float(type_of(x)) and dtype in ("u8", "i8", "i16"):
            x = x.astype("i64")  # So that it wraps.
        return x if type_of(x) == dtype else x.astype(dtype)
    with np.errstate(all="ignore"):
        return np.array(x).astype(numpy_type(dtype)).item()


def operand(x: Any, dtype: str) -> Any:
    """Likewise, for arithmetic, in which a number beside narrow floats keeps an f32's digits."""
    return cast(x, "f32" if is_narrow(dtype) and not isinstance(x, pb.Tensor) else dtype)


def broadcast(x: pb.Tensor, shape: Sequence[Any]) -> pb.Tensor:
    return x if list(x.shape) == list(shape) else pb.broadcast_to(x, shape)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """A subscript for one axis, which counts from the front."""
    return (*[slice(None)] * axis, item)


def is_one(number: Any) -> bool:
    return isinstance(number, int | float) and number == 1


def scaled(x: Any, factor: Any, dtype: str) -> Any:
    if is_one(factor):
        return x
    return x & bool(factor) if dtype == "bool" else x * operand(factor, dtype)
