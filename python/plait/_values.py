"""Values beyond NumPy's own arrays: sequences, absent optionals, and the types of ml_dtypes."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from plait._tensors import TYPE_NAMES, Array, Dense, TensorInfo, dense_inputs, numpy_type, quote
from plait.errors import InputError

Value: TypeAlias = Dense | list[Dense] | None


def takes_only_tensors(inputs: Sequence[TensorInfo]) -> bool:
    return not any(tensor.is_sequence or tensor.is_optional for tensor in inputs)


def dense_values(given: Mapping[str, object], inputs: Sequence[TensorInfo]) -> Mapping[str, Value]:
    """As `dense_inputs`, with a list for each sequence and None for an absent optional."""
    if not isinstance(given, Mapping):
        return dense_inputs(given, inputs)
    tensors = dict(given)
    values: dict[str, Value] = {}
    for expected in inputs:
        if expected.name not in given:
            continue
        if expected.is_optional and given[expected.name] is None:
            values[expected.name] = None
        elif expected.is_sequence:
            values[expected.name] = _dense_sequence(given[expected.name], expected)
        else:
            continue
        del tensors[expected.name]
    return values | dense_inputs(tensors, inputs)


def _dense_sequence(value: object, expected: TensorInfo) -> list[Dense]:
    name = expected.name
    if not isinstance(value, list | tuple):
        raise InputError(
            f"input {quote(name)} must be a list of arrays of {TYPE_NAMES[expected.dtype]}, "
            f"but is a {type(value).__name__}"
        )
    return [dense_inputs({name: element}, [expected])[name] for element in value]


# Neither DLPack nor the buffer protocol carries the types of ml_dtypes, so the native module calls
# these two.


def to_bits(array: Array) -> tuple[str, Array]:
    return TYPE_NAMES[array.dtype], array.view(f"u{array.itemsize}")


def from_bits(type_name: str, bits: Array) -> Array:
    return bits.view(numpy_type(type_name))
