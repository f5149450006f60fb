"""Which numbers an element type holds.

Arithmetic and comparisons wrap one that it does not. Most other operators raise an error, which
plait leaves to PyTorch.
"""

import math

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_true


def limits_of(dtype: torch.dtype) -> tuple[float, float]:
    """The least and the greatest finite element."""
    if dtype == torch.bool:
        return 0, 1
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return info.min, info.max


def accepted_by(dtype: torch.dtype) -> tuple[float, float]:
    """The finite numbers that PyTorch converts to it. It takes -1 for an unsigned type's 255."""
    if dtype == torch.bool or dtype.is_complex:
        return -math.inf, math.inf
    least, greatest = limits_of(dtype)
    return least or -greatest, greatest


def fits(number: float, dtype: torch.dtype) -> bool:
    """A symbolic integer gets a guard, unless it depends on data."""
    least, greatest = accepted_by(dtype)
    if isinstance(number, float) and not math.isfinite(number):
        return dtype.is_floating_point or math.isinf(greatest)
    if isinstance(number, float) and dtype == torch.uint8:
        least = 0
    return bool(guard_or_true(least <= number) and guard_or_true(number <= greatest))
