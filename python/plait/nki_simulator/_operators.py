"""The operators that instructions take as arguments: `nl.add`, `nl.exp` and the like.

The hardware's activations are piecewise polynomials. These are the functions that they approximate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from plait.nki_simulator._core import Core
from plait.nki_simulator._dtypes import Array
from plait.nki_simulator._rules import Rule, refusal


@dataclass(frozen=True, repr=False)
class Operator:
    name: str

    def __repr__(self) -> str:
        return f"nl.{self.name}"

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise refusal(
            Rule.API, f"calling {self} is experimental in NKI; pass it to a nisa instruction as op"
        )


def _shift_right(values: Array, bits: Array) -> Array:
    """Logical, whatever the sign."""
    unsigned = np.dtype(f"u{values.itemsize}")
    shifted: Array = values.view(unsigned) >> bits.astype(unsigned)
    return shifted.view(values.dtype)


COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_FOLDS = ("add", "subtract", "multiply", "maximum", "minimum")
_LOGICAL = ("logical_and", "logical_or", "logical_xor")
_BIT_FOLDS = ("bitwise_and", "bitwise_or", "bitwise_xor")

VECTOR_ARITHMETIC = _FOLDS + COMPARISONS + _LOGICAL
ARITHMETIC = (*VECTOR_ARITHMETIC, "power")
BITWISE = (*_BIT_FOLDS, "left_shift", "right_shift")
REDUCTIONS = _FOLDS + _LOGICAL + _BIT_FOLDS
BINARY: dict[str, Callable[[Array, Array], Array]] = {
    name: _shift_right if name == "right_shift" else getattr(np, name)
    for name in ARITHMETIC + BITWISE
}

_ERF_STEP = 2.0**-10
_ERF_END = 6.0
_ERF_TABLE = np.array([math.erf(x) for x in np.arange(0, _ERF_END + _ERF_STEP, _ERF_STEP)])


def _erf(x: Array) -> Array:
    """Two terms of the Taylor series at the nearest entry of a table: NumPy has no erf."""
    size = np.minimum(np.abs(x), _ERF_END, dtype=np.float64)
    entry = np.rint(np.nan_to_num(size) / _ERF_STEP).astype(np.intp)
    near = entry * _ERF_STEP
    rest = size - near
    slope = 2 / math.sqrt(math.pi) * np.exp(-near * near)
    result: Array = np.copysign(_ERF_TABLE[entry] + slope * rest * (1 - near * rest), x)
    return result


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


@dataclass(frozen=True)
class Activation:
    function: Callable[[Array], Array]
    valid: tuple[float, float] | None = None
    either_sign: bool = False  # Whether `valid` is a range of magnitudes.


ACTIVATIONS = {
    "copy": Activation(np.copy),
    "square": Activation(np.square),
    "abs": Activation(np.abs),
    "sign": Activation(np.sign),
    "relu": Activation(lambda x: np.maximum(x, 0)),
    "exp": Activation(np.exp),
    "tanh": Activation(np.tanh),
    "sigmoid": Activation(_sigmoid),
    "erf": Activation(_erf),
    "silu": Activation(lambda x: x * _sigmoid(x)),
    "softplus": Activation(lambda x: np.logaddexp(x, 0)),
    "mish": Activation(lambda x: x * np.tanh(np.logaddexp(x, 0))),
    "gelu": Activation(lambda x: x / 2 * (1 + _erf(x / math.sqrt(2)))),
    "gelu_apprx_tanh": Activation(
        lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    ),
    "gelu_apprx_sigmoid": Activation(lambda x: x * _sigmoid(1.702 * x)),
    "log": Activation(np.log, (2.0**-64, 2.0**64)),
    "sqrt": Activation(np.sqrt, (2.0**-116, 2.0**118)),
    "rsqrt": Activation(lambda x: 1 / np.sqrt(x), (2.0**-87, 2.0**97)),
    "reciprocal": Activation(np.reciprocal, (2.0**-42, 2.0**42), either_sign=True),
    "sin": Activation(np.sin, (-math.pi, math.pi)),
    "arctan": Activation(np.arctan, (-math.pi / 2, math.pi / 2)),
}

OPERATORS = {name: Operator(name) for name in (*BINARY, *ACTIVATIONS, "average")}
OPERATORS |= {"max": OPERATORS["maximum"], "min": OPERATORS["minimum"]}


def chosen(core: Core, operator: object, role: str, allowed: tuple[str, ...]) -> str:
    """The name of `operator`, which has to be one of `allowed`."""
    if not isinstance(operator, Operator) or operator.name not in allowed:
        core.refuse(Rule.OPERATOR, f"{role} is {operator!r}; it must be nl.{', '.join(allowed)}")
    return operator.name


def activate(core: Core, operator: object, x: Array) -> Array:
    name = chosen(core, operator, "op", tuple(ACTIVATIONS))
    activation = ACTIVATIONS[name]
    if activation.valid:
        low, high = np.array(activation.valid, np.float32)
        size = np.abs(x) if activation.either_sign else x
        outside = ~((low <= size) & (size <= high))
        if outside.any():
            first = np.argwhere(outside)[0]
            core.refuse(
                Rule.RANGE,
                f"nl.{name} is given {x[tuple(first)]:g} at {first.tolist()}; it is valid only in "
                f"{'±' if activation.either_sign else ''}[{low:g}, {high:g}]",
            )
    return activation.function(x)


def fold(name: str, values: Array, axis: int) -> Array:
    """Reduces by one of REDUCTIONS, from the first element on."""
    result: Array = getattr(np, name).reduce(values, axis=axis, keepdims=True)
    return result
