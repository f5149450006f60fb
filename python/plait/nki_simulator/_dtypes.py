"""NKI's element types, and the conversion that follows every computation in float32."""

from enum import StrEnum
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from plait.nki_simulator._rules import Rule, refusal

Array = NDArray[Any]


class DType(StrEnum):
    """As in AWS's package, a type is its name."""

    FLOAT32 = "float32"
    TFLOAT32 = "tfloat32"
    BFLOAT16 = "bfloat16"
    FLOAT16 = "float16"
    FLOAT8_E4M3 = "float8_e4m3"
    FLOAT8_E5M2 = "float8_e5m2"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    BOOL = "bool"


STORED_AS: dict[DType, np.dtype[Any]] = {
    dtype: np.dtype(np.float32 if dtype is DType.TFLOAT32 else getattr(ml_dtypes, dtype, dtype))
    for dtype in DType
}
INTEGERS = frozenset(dtype for dtype in DType if "int" in dtype)
FLOATS = frozenset(dtype for dtype in DType if "float" in dtype)
WIDE_INTEGERS = frozenset({DType.INT32, DType.UINT32})  # Those that float32 cannot hold.


def dtype_named(name: object, role: str) -> DType:
    if not isinstance(name, str) or name not in STORED_AS:
        raise refusal(Rule.TYPES, f"{role} has type {name}; NKI has {', '.join(DType)}")
    return DType(name)


def widened(values: Array) -> Array:
    return values.astype(np.float32, copy=False)


def converted(values: Array, dtype: DType) -> Array:
    """Through float32 to `dtype`. Ties go to even, and integers saturate."""
    values = widened(values)
    if dtype in INTEGERS:
        limits = np.iinfo(STORED_AS[dtype])
        values = np.clip(np.rint(np.nan_to_num(values)).astype(np.float64), limits.min, limits.max)
    elif dtype is DType.TFLOAT32:
        return _with_ten_fraction_bits(values)
    return values.astype(STORED_AS[dtype], copy=False)


def _with_ten_fraction_bits(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    rounded: Array = np.ldexp(np.rint(fraction * 2**11), exponent - 11)
    return rounded
