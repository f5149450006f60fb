"""Operators on single elements, with PyTorch's promotion of types, and those that make tensors."""

import math
from typing import Any

from plait import build as pb
from plait.torch._aten.site import Site, cast, is_float, is_narrow, lowers, operand, scaled, type_of
from plait.torch._numbers import limits_of
from plait.torch._sizes import larger, smaller

_SAME_NAME = """
    abs acos acosh asin asinh atan atanh cos cosh erf exp exp2 expm1 log log10 log1p log2 relu rsqrt
    sigmoid silu sin sinh sqrt tan tanh
"""
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ON_BOOLS = {"*": "&", "+": "|"}


def _apply(site: Site, function: str, *operands: Any) -> pb.Tensor:
    """In the type of the result."""
    dtype = site.dtype
    converted = [operand(x, dtype) for x in operands]
    if not any(isinstance(x, pb.Tensor) for x in converted):
        converted[0] = site.filled((), converted[0])
    function = _ON_BOOLS.get(function, function) if dtype == "bool" else function
    return pb.elementwise(function, *converted)


def _plain(operators: str, function: str) -> None:
    lowers(operators)(lambda site, *operands: _apply(site, function, *operands))


def _comparison(name: str, symbol: str) -> None:
    @lowers(f"{name}.Tensor {name}.Scalar")
    def compare(site: Site, a: Any, b: Any) -> pb.Tensor:
        dtype = site.common_type()
        return pb.elementwise(symbol, cast(a, dtype), cast(b, dtype))


def _rounding(name: str) -> None:
    lowers(name)(lambda site, x: pb.elementwise(name, x) if is_float(site.dtype) else x)


def _test(name: str) -> None:
    @lowers(name)
    def test(site: Site, x: pb.Tensor) -> pb.Tensor:
        return pb.elementwise(name, x) if is_float(type_of(x)) else site.filled(x.shape, False)


for _name in _SAME_NAME.split():
    _plain(_name, _name)
for _name, _symbol in _COMPARISONS.items():
    _comparison(_name, _symbol)
for _name, _symbol in {"and": "&", "or": "|", "xor": "^"}.items():
    _plain(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar bitwise_{_name}.Scalar_Tensor", _symbol)
    _plain(f"logical_{_name}", _symbol)
for _name in ("floor", "ceil", "round", "trunc"):
    _rounding(_name)
_test("isnan")
_test("isinf")
_plain("neg", "-")
_plain("bitwise_not logical_not", "~")
_plain("minimum clamp_max.Tensor", "min")
_plain("maximum clamp_min.Tensor", "max")
for _side, _symbol in {"left": "<<", "right": ">>"}.items():
    _plain(f"bitwise_{_side}_shift.Tensor bitwise_{_side}_shift.Tensor_Scalar", _symbol)
    _plain(f"__{_side[0]}shift__.Tensor __{_side[0]}shift__.Scalar", _symbol)


@lowers("add.Tensor add.Scalar")
def _add(site: Site, a: Any, b: Any, alpha: Any, function: str = "+") -> pb.Tensor:
    if is_narrow(site.dtype):  # One device rounds a number to the type first, and another does not.
        a, b = (site.fitting(x) if isinstance(x, int | float) else x for x in (a, b))
    b = scaled(operand(b, site.dtype), site.fitting(alpha), site.dtype)
    return _apply(site, function, a, b)


@lowers("sub.Tensor sub.Scalar")
def _subtract(site: Site, a: Any, b: Any, alpha: Any) -> pb.Tensor:
    return _add(site, a, b, alpha, "-")


def _scaling_type(site: Site, b: Any) -> str:
    """A single factor or divisor keeps an f32's range and digits beside narrow floats."""
    is_single = not isinstance(b, pb.Tensor) or all(size == 1 for size in b.shape)
    return "f32" if is_narrow(site.dtype) and is_single else site.dtype


@lowers("mul.Tensor mul.Scalar")
def _multiply(site: Site, a: Any, b: Any, function: str = "*") -> pb.Tensor:
    dtype = _scaling_type(site, b)
    if dtype != site.dtype and isinstance(b, pb.Tensor) and type_of(b) != site.dtype:
        return pb.elementwise(function, cast(operand(a, site.dtype), dtype), cast(b, dtype))
    return _apply(site, function, a, b)


@lowers("div.Tensor div.Scalar true_divide.Tensor")
def _true_divide(site: Site, a: Any, b: Any) -> pb.Tensor:
    return _multiply(site, a, b, "/")


@lowers("reciprocal")
def _reciprocal(site: Site, x: pb.Tensor) -> pb.Tensor:
    return _apply(site, "/", 1, x)


def _divisor(site: Site, b: Any) -> Any:
    """In the result's type. For an integer that is divided by 0, PyTorch raises an error."""
    b = cast(b, site.dtype)
    if not is_float(site.dtype):
        site.refuse_if(cast(site.variable(b), site.dtype) == 0, "an integer is divided by 0")
    return b


@lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")
def _remainder(site: Site, a: Any, b: Any, function: str = "%") -> pb.Tensor:
    return _apply(site, function, cast(a, site.dtype), _divisor(site, b))


@lowers("fmod.Tensor fmod.Scalar")
def _truncated_remainder(site: Site, a: Any, b: Any) -> pb.Tensor:
    return _remainder(site, a, b, "rem")


@lowers("div.Tensor_mode div.Scalar_mode floor_divide floor_divide.Scalar")
def _divide(site: Site, a: Any, b: Any, rounding: str | None = "floor") -> pb.Tensor:
    if not is_float(site.dtype):
        return _apply(site, "//" if rounding == "floor" else "div", a, _divisor(site, b))
    quotient = _true_divide(site, a, b)
    if rounding is None:
        return quotient
    dtype = _scaling_type(site, b)
    a, b = (site.filled(quotient.shape, x, dtype) for x in (cast(a, site.dtype), b))
    return a // b if rounding == "floor" else pb.trunc(a / b)


@lowers("pow.Tensor_Tensor pow.Scalar")
def _power_by_tensor(site: Site, x: Any, exponent: pb.Tensor) -> pb.Tensor:
    return _apply(site, "**", cast(x, site.dtype), exponent)


@lowers("pow.Tensor_Scalar")
def _power(site: Site, x: pb.Tensor, exponent: Any) -> pb.Tensor:
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        return _apply(site, "sqrt" if exponent > 0 else "rsqrt", x)
    if not is_float(site.dtype):
        site.refuse_if(site.variable(exponent) < 0, "an integer has a negative exponent")
    return _apply(site, "**", x, site.fitting(exponent))


@lowers("sign sgn")
def _sign(site: Site, x: pb.Tensor) -> Any:
    """That of NaN is 0."""
    return x if site.dtype == "bool" else cast(x > 0, site.dtype) - cast(x < 0, site.dtype)


@lowers("fmax")
def _larger_number(site: Site, a: pb.Tensor, b: pb.Tensor, function: str = "max") -> pb.Tensor:
    a, b = cast(a, site.dtype), cast(b, site.dtype)
    return pb.where(a != a, b, pb.where(b != b, a, pb.elementwise(function, a, b)))


@lowers("fmin")
def _smaller_number(site: Site, a: pb.Tensor, b: pb.Tensor) -> pb.Tensor:
    return _larger_number(site, a, b, "min")


@lowers("atan2")
def _arctan2(site: Site, y: pb.Tensor, x: pb.Tensor) -> pb.Tensor:
    y, x = cast(y, site.dtype), cast(x, site.dtype)

    def is_negative(value: pb.Tensor) -> pb.Tensor:
        return (value < 0) | (1 / value < 0)  # As -0 is.

    slope = pb.where(y == 0, abs(x) * 0, pb.where(abs(y) == abs(x), 1, abs(y / x)))
    angle = pb.arctan(pb.where((y == 0) & pb.isinf(x), 0, slope))
    angle = pb.where(is_negative(x), math.pi - angle, angle)
    return pb.where(is_negative(y), -angle, angle)


@lowers("round.decimals")
def _round_to(_: Site, x: pb.Tensor, decimals: int) -> pb.Tensor:
    scale = 10.0 ** abs(decimals)
    return pb.round(x * scale) / scale if decimals >= 0 else pb.round(x / scale) * scale


@lowers("gelu")
def _gelu(_: Site, x: pb.Tensor, approximate: str) -> pb.Tensor:
    return pb.gelu(x, approximate)


@lowers("clamp.Tensor")
def _clamp_by_tensors(site: Site, x: pb.Tensor, low: Any, high: Any) -> pb.Tensor:
    return pb.clip(*(cast(item, site.dtype) for item in (x, low, high)))


@lowers("clamp clamp_min hardtanh")
def _clamp(site: Site, x: pb.Tensor, low: Any, high: Any = None) -> pb.Tensor:
    """A bound that every integer of the type is within does nothing."""
    if not is_float(site.dtype):
        least, greatest = limits_of(site.example.dtype)
        low = low if low is None else larger(low, least)
        high = high if high is None else smaller(high, greatest)
        if least == 0 and high is not None:
            site.refuse_if(site.variable(high) < 0, "an unsigned type has a negative bound")
    low, high = (bound if bound is None else site.fitting(bound) for bound in (low, high))
    return _clamp_by_tensors(site, x, low, high)


@lowers("clamp_max")
def _clamp_above(site: Site, x: pb.Tensor, high: Any) -> pb.Tensor:
    return _clamp(site, x, None, high)


@lowers("where.self")
def _where(site: Site, condition: pb.Tensor, a: pb.Tensor, b: pb.Tensor) -> pb.Tensor:
    return pb.where(cast(condition, "bool"), cast(a, site.dtype), cast(b, site.dtype))


@lowers("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(site: Site, x: pb.Tensor, mask: pb.Tensor, value: Any) -> pb.Tensor:
    return pb.where(mask, site.filled((), site.fitting(value)), x)


# Copies. A result's order in memory matters only as it leaves the program.


@lowers("clone alias detach lift_fresh lift_fresh_copy")
def _same(_: Site, x: pb.Tensor, *__: Any) -> pb.Tensor:
    return x


@lowers("_to_copy prims.convert_element_type")
def _convert(site: Site, x: pb.Tensor, *_: Any) -> Any:
    site.require_device_of(0)
    return cast(x, site.dtype)


@lowers("copy fill.Tensor")
def _copy(site: Site, x: pb.Tensor, value: Any, *_: Any) -> pb.Tensor:
    site.require_device_of(1)
    return site.filled(x.shape, value)


# New tensors.


@lowers("full full_like fill.Scalar")
def _full(site: Site, _: Any, value: Any, *__: Any) -> pb.Tensor:
    return site.filled(site.shape, site.fitting(value))


@lowers("scalar_tensor")
def _scalar(site: Site, value: Any, *_: Any) -> pb.Tensor:
    return site.filled((), value if is_narrow(site.dtype) else site.fitting(value))


@lowers("empty.memory_format empty_like empty_permuted empty_strided new_empty new_empty_strided")
def _empty(site: Site, *_: Any) -> pb.Tensor:
    return site.filled(site.shape, 0)


@lowers("arange.start_step")
def _arange(site: Site, start: Any, _: Any, step: Any, *__: Any) -> Any:
    """In 64 bits, so that rounding errors do not add up."""
    wide = "f64" if is_float(site.dtype) else "i64"
    positions = site.builder.arange(site.shape[0])
    if all(isinstance(number, int | pb.Size) for number in (start, step)):
        return positions * step + start
    return cast(positions, wide) * cast(step, wide) + cast(start, wide)


@lowers("prims.iota")
def _iota(site: Site, length: Any, start: Any, step: Any, *_: Any) -> Any:
    return site.builder.arange(length) * step + start
