"""Describing a model's tensors, and bringing what a caller passes into the form that kernels read.

Only the layout of an input is ever changed, never its element type.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from plait import _native
from plait._dlpack import device_memory
from plait.errors import InputError

Array: TypeAlias = NDArray[Any]
Dense: TypeAlias = Array | _native.DeviceMemory

# By their names in ml_dtypes. Importing that can take a second, so it waits until one is needed.
_NARROW_TYPES = {
    "bf16": "bfloat16",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2": "float8_e5m2",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn",
    "i4": "int4",
    "u4": "uint4",
    "i2": "int2",
    "u2": "uint2",
}


def numpy_type(name: str) -> np.dtype[Any]:
    if name in _NARROW_TYPES:
        import ml_dtypes

        narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _NARROW_TYPES[name]))
        return narrow
    return np.dtype(name if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")


_ALL_NAMES = _native.dtypes()
_NUMPYS_OWN = {numpy_type(name): name for name in _ALL_NAMES if name not in _NARROW_TYPES}


@cache
def _every_type() -> dict[np.dtype[Any], str]:
    return {numpy_type(name): name for name in _ALL_NAMES}


class _TypeNames(Mapping[np.dtype[Any], str]):
    def __getitem__(self, dtype: np.dtype[Any]) -> str:
        return _NUMPYS_OWN.get(dtype) or _every_type()[dtype]

    def __iter__(self) -> Iterator[np.dtype[Any]]:
        return iter(_every_type())

    def __len__(self) -> int:
        return len(_ALL_NAMES)


TYPE_NAMES = _TypeNames()


class _Bits:
    """A DLPack producer whose narrow floats pass for integers, since NumPy refuses them."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.true_type: str | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        self.true_type = _native.relabel_as_bits(capsule)
        return capsule


def host_memory(value: Any) -> Array:
    """The elements of a value that has `__dlpack__`, in place."""
    bits = _Bits(value)
    array = np.from_dlpack(bits)
    return array if bits.true_type is None else array.view(numpy_type(bits.true_type))


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A size that is known only at run time is a name, or a formula of them.

    The shape is None if even the rank is unknown. A sequence has its elements' type and shape.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None
    is_sequence: bool = False
    is_optional: bool = False


def describe(tensors: Iterable[tuple[Any, ...]]) -> list[TensorInfo]:
    return [TensorInfo(name, numpy_type(dtype), *rest) for name, dtype, *rest in tensors]


def quote(name: object) -> str:
    return json.dumps(name) if isinstance(name, str) else repr(name)


def list_names(tensors: Sequence[TensorInfo]) -> str:
    return ", ".join(quote(tensor.name) for tensor in tensors) or "none"


def dense_inputs(given: Mapping[str, object], inputs: Sequence[TensorInfo]) -> dict[str, Dense]:
    """Each value as a row-major, aligned array: the value itself where it already is one."""
    try:
        items = given.items()
    except AttributeError:
        raise InputError(
            f"expected a dict of arrays by input name, found {type(given).__name__}; "
            f"the model's inputs are {list_names(inputs)}"
        ) from None
    arrays: dict[str, Dense] = {}
    for name, value in items:
        if type(value) is np.ndarray and type(name) is str and value.dtype in _NUMPYS_OWN:
            flags = value.flags
            if flags.c_contiguous and flags.aligned:
                arrays[name] = value
                continue
        arrays[name] = _convert(value, _find(inputs, name))
    return arrays


def _find(inputs: Sequence[TensorInfo], name: str) -> TensorInfo:
    for tensor in inputs:
        if tensor.name == name:
            return tensor
    raise InputError(
        f"there is no input named {quote(name)}; the model's inputs are {list_names(inputs)}"
    )


def _demand(expected: TensorInfo) -> str:
    return f"input {quote(expected.name)} must be an array of {TYPE_NAMES[expected.dtype]}"


def _scalar(value: float, expected: TensorInfo) -> Array:
    """One of Python's numbers. It may be rounded to a float type, but an integer must be exact."""
    type_name = TYPE_NAMES[expected.dtype]
    is_float = type_name.startswith(("f", "bf"))
    if is_float or not isinstance(value, float):
        with suppress(OverflowError, TypeError):
            array = np.array(value, expected.dtype)
            if is_float or int(array) == value:
                return array
    raise InputError(
        f"input {quote(expected.name)} is of type {type_name}, which cannot hold {value!r}"
    )


def _convert(value: Any, expected: TensorInfo) -> Dense:
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif expected.shape == () and isinstance(value, bool | int | float):
        array = _scalar(value, expected)
    elif hasattr(value, "__dlpack__"):
        try:
            if (memory := device_memory(value)) is not None:
                return memory
            array = host_memory(value)
        except (BufferError, InputError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{_demand(expected)}, but cannot be read: {error}") from error
    else:
        raise InputError(
            f"{_demand(expected)} (NumPy's, or any with __dlpack__), "
            f"but is a {type(value).__name__}"
        )
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype not in TYPE_NAMES:
        raise InputError(f"{_demand(expected)}, but holds {array.dtype}")
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])
