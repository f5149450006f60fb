"""I/O binding: a run's inputs, and the places for its outputs, named before it starts."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait._tensors import Array, quote
from plait.ort._providers import CPU
from plait.ort._values import (
    Content,
    ElementType,
    OrtValue,
    device_named,
    moved,
    overwrite,
    tensor_at,
)

if TYPE_CHECKING:
    from plait.ort._session import InferenceSession


class IOBinding:
    """Inputs on the session's device are read in place, and outputs are written in place."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # With each, the device on which a run leaves a new array; None if it has a buffer.
        self._outputs: dict[str, tuple[OrtValue, str | None]] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        tensor = tensor_at(buffer_ptr, device_named(device_type, device_id), element_type, shape)
        self.bind_ortvalue_input(name, OrtValue(tensor))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._session._parameters:
            names = ", ".join(map(quote, self._session._parameters)) or "none"
            raise RuntimeError(f"there is no input named {quote(name)}; the model's are {names}")
        provider = self._session._provider
        if provider.name != CPU and isinstance(ortvalue._content, np.ndarray):
            # As with ONNX Runtime, the caller may refill the array once this returns.
            ortvalue = OrtValue(moved(ortvalue._content, provider.target))
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = (OrtValue(), device)
        elif element_type is None or shape is None:
            raise ValueError(f"the buffer for output {quote(name)} needs element_type and shape")
        else:
            buffer = tensor_at(buffer_ptr, device, element_type, shape)
            self.bind_ortvalue_output(name, OrtValue(buffer))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        ortvalue._require_writable()
        self._outputs[name] = (ortvalue, None if ortvalue.is_tensor() else "cpu")

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return [value for value, _ in self._outputs.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """A buffer is copied, since the next run writes to it again."""
        return [
            value.numpy().copy() if _is_buffer(value, device) else moved(value._content, "cpu")
            for value, device in self._outputs.values()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Waits for every stream of the session's device. A run waits only for the default one."""
        self._session._provider.wait()

    def synchronize_outputs(self) -> None:
        self._session._provider.wait()

    def _buffers(self) -> dict[str, Content]:
        return {
            name: value._content
            for name, (value, device) in self._outputs.items()
            if _is_buffer(value, device)
        }

    def _deliver(self, results: Mapping[str, Content]) -> None:
        """Those that are not in their buffers already. Changes nothing unless every one fits."""
        pending = [
            (name, value, device)
            for name, (value, device) in self._outputs.items()
            if results[name] is not value._content
        ]
        for name, value, device in pending:
            if device is None and not _fits(results[name], value):
                raise RuntimeError(
                    f"output {quote(name)} is {_described(results[name])}, "
                    f"but is bound to a buffer of {_described(value._content)}"
                )
        for name, value, device in pending:
            if _is_buffer(value, device) and _fits(results[name], value):
                overwrite(value._tensor(), OrtValue(results[name])._tensor())
            elif device is not None:
                value._content = moved(results[name], device)
                value._has_given_address = False


def _is_buffer(value: OrtValue, device: str | None) -> bool:
    """An array that a run has made becomes one too, once the caller has taken its address."""
    return device is None or value._has_given_address


def _fits(result: Content, buffer: OrtValue) -> bool:
    return _described(result) == _described(buffer._content)


def _described(content: Content) -> str:
    if content is None or isinstance(content, list):
        return "absent" if content is None else "a sequence"
    return f"{content.dtype}{list(content.shape)}"
