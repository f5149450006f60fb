"""An integer that only the device knows: a loop's index, or one loaded from a tile."""

from collections.abc import Callable
from operator import add, mul, sub
from typing import NoReturn

from plait.nki_simulator._rules import Rule, integer, refusal


class Scalar:
    __slots__ = ("_value",)

    def __init__(self, value: int) -> None:
        self._value = (value + 2**31) % 2**32 - 2**31

    def __repr__(self) -> str:
        return "a run-time scalar"

    def _with(self, operation: Callable[[int, int], int], other: object) -> "Scalar":
        return Scalar(operation(self._value, value_of(other, "a scalar's operand")))

    def __add__(self, other: object) -> "Scalar":
        return self._with(add, other)

    def __sub__(self, other: object) -> "Scalar":
        return self._with(sub, other)

    def __mul__(self, other: object) -> "Scalar":
        return self._with(mul, other)

    def __neg__(self) -> "Scalar":
        return self * -1

    def __rsub__(self, other: object) -> "Scalar":
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def _unknown(self, *_: object) -> NoReturn:
        raise refusal(
            Rule.LOOP,
            "a run-time scalar is used as a Python value; it can only be a loop's bound, "
            "the start of nl.ds or a scalar_offset",
        )

    __bool__ = __index__ = __int__ = __float__ = __hash__ = _unknown
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown


def value_of(value: object, role: str) -> int:
    """What a constant or a run-time integer holds now."""
    return value._value if isinstance(value, Scalar) else integer(value, role)
