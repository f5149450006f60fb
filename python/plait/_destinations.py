"""The caller's own arrays for a run's outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plait._dlpack import device_memory
from plait._tensors import TYPE_NAMES, Array, Dense, TensorInfo, host_memory, list_names, quote
from plait.errors import InputError


class Destinations:
    """`dense` has what kernels can write to: the caller's own memory, if it is row-major."""

    def __init__(self, out: Mapping[str, object], outputs: Sequence[TensorInfo]) -> None:
        if not isinstance(out, Mapping):
            raise InputError(
                f"out must be a dict of arrays by output name, but is a {type(out).__name__}; "
                f"the model's outputs are {list_names(outputs)}"
            )
        self.dense: dict[str, Dense] = {}
        self._scattered: list[tuple[Array, Array]] = []
        for name, value in out.items():
            if not isinstance(name, str):
                raise InputError(
                    f"there is no output named {name!r}; the model's are {list_names(outputs)}"
                )
            array = _writable(value, name)
            if isinstance(array, np.ndarray) and not _is_dense(array):
                self._scattered.append((array, np.empty(array.shape, array.dtype.type)))
                array = self._scattered[-1][1]
            self.dense[name] = array
        if self._scattered:
            self._require_apart(out)

    def _require_apart(self, out: Mapping[str, object]) -> None:
        """The runtime sees to this among the arrays that it is given."""
        arrays = [(name, _writable(value, name)) for name, value in out.items()]
        on_host = [(name, array) for name, array in arrays if isinstance(array, np.ndarray)]
        for position, (name, array) in enumerate(on_host):
            for other, earlier in on_host[:position]:
                if np.shares_memory(array, earlier):
                    raise InputError(
                        f"the arrays for outputs {quote(other)} and {quote(name)} overlap; "
                        "each needs memory of its own"
                    )

    def finish(self) -> None:
        """After a run that has succeeded."""
        for array, result in self._scattered:
            np.copyto(array, result)


def _is_dense(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def _is_broadcast(array: Array) -> bool:
    return any(step == 0 and n > 1 for step, n in zip(array.strides, array.shape, strict=True))


def _writable(value: Any, name: str) -> Dense:
    def refusal(reason: str) -> InputError:
        return InputError(f"the array for output {quote(name)} {reason}")

    if isinstance(value, np.ndarray):
        array = value if type(value) is np.ndarray else value.view(np.ndarray)
    elif hasattr(value, "__dlpack__"):
        try:
            if (memory := device_memory(value, to_write=True)) is not None:
                return memory
            array = host_memory(value)
        except (BufferError, InputError, RuntimeError, TypeError, ValueError) as error:
            raise refusal(f"cannot be written: {error}") from error
    else:
        raise refusal(f"must be NumPy's, or have __dlpack__, but is a {type(value).__name__}")
    if not array.flags.writeable:
        raise refusal("must be writable, but is read-only")
    if (array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")) not in TYPE_NAMES:
        raise refusal(f"holds {array.dtype}, which no output can")
    if not array.flags.c_contiguous and _is_broadcast(array):
        raise refusal("must have a place for each element, but is broadcast")
    return array
