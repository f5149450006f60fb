"""A compiled model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from plait import _native
from plait._tensors import Array, TensorInfo, dense_inputs, describe, list_names, quote
from plait.errors import InputError


@dataclass(frozen=True)
class KernelInfo:
    """One launch: the kernel's name, its loops as text, and the model's nodes that it computes."""

    name: str
    source: str = field(repr=False)
    origins: list[str]


class Program:
    """What `plait.compile` returns. Any number of threads may run it at once.

    Inputs are NumPy arrays, or anything with `__dlpack__`. Outputs own their memory.
    """

    def __init__(self, native: _native.Program) -> None:
        self._native = native
        self._inputs = describe(native.inputs())
        self._outputs = describe(native.outputs())
        self._input_names = [tensor.name for tensor in self._inputs]
        self._output_names = [tensor.name for tensor in self._outputs]

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        return list(self._outputs)

    @cached_property
    def kernels(self) -> list[KernelInfo]:
        """In launch order."""
        return [KernelInfo(*kernel) for kernel in self._native.kernels()]

    @property
    def threads(self) -> int:
        return self._native.threads()

    def run(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        """Returns the outputs by name, in the model's order."""
        outputs = self._native.run(dense_inputs(inputs, self._inputs))
        return dict(zip(self._output_names, outputs, strict=True))

    def __call__(self, /, *positional: object, **named: object) -> Any:
        """Takes inputs in the model's order or by name. Returns one array, or a tuple of them."""
        if len(positional) > len(self._inputs):
            raise InputError(
                f"too many inputs: found {len(positional)}, "
                f"but the model has {list_names(self._inputs)}"
            )
        for name, value in zip(self._input_names, positional, strict=False):
            if name in named:
                raise InputError(f"input {quote(name)} is given both by position and by name")
            named[name] = value
        outputs = self._native.run(dense_inputs(named, self._inputs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def profile(self, inputs: Mapping[str, object]) -> list[float]:
        """Runs once, and returns the seconds that each of `kernels` took."""
        return self._native.profile(dense_inputs(inputs, self._inputs))

    def __repr__(self) -> str:
        return f"<plait.Program from {list_names(self._inputs)} to {list_names(self._outputs)}>"
