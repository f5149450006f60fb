"""ONNX's backend interface, as `onnx.backend.test` expects it. This module needs `onnx`.

>>> outputs = plait.backend.prepare(model).run([x, gain])
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import plait
from plait._tensors import list_names
from plait.errors import DeviceError, InputError


class PreparedModel(base.BackendRep):
    def __init__(self, program: plait.Program) -> None:
        self.program = program
        self._outputs = base.namedtupledict("Outputs", [tensor.name for tensor in program.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array.

        The result can be indexed by position or by name.
        """
        return self._outputs(*self._in_order(self.program.run(self._named(inputs))))

    def _named(self, inputs: Any) -> Mapping[str, object]:
        if isinstance(inputs, Mapping):
            return inputs
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        expected = self.program.inputs + self.program.defaults
        if len(values) > len(expected):
            raise InputError(
                f"too many inputs: found {len(values)}, but the model has {list_names(expected)}"
            )
        return {tensor.name: value for tensor, value in zip(expected, values, strict=False)}

    def _in_order(self, outputs: Mapping[str, Any]) -> list[Any]:
        return [outputs[tensor.name] for tensor in self.program.outputs]


class Backend(base.Backend):
    """Keyword arguments are those of `plait.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return _target_for(device) is not None

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        target = _target_for(device)
        if target is None:
            raise DeviceError(
                f'there is no device {device!r}; the backend runs on "CPU", and on "CUDA:N" '
                "where `plait targets` lists that device"
            )
        # ONNX's test runner hands a case's tolerances to the backend along with its options.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return PreparedModel(plait.compile(model, **{"target": target, **options}))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on arrays, at `opset_version` or else at the operator's newest version."""
        names = [name for name in node.input if name]
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_declaration(name, np.asarray(value)) for name, value in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        versions = {node.domain: 1, "": kwargs.pop("opset_version", None) or _newest_opset(node)}
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        model = helper.make_model(graph, opset_imports=opsets)
        return cls.prepare(model, device, **kwargs).run(feeds)


def _target_for(device: str) -> str | None:
    kind, _, number = device.partition(":")
    if kind != "CUDA":
        return "cpu" if kind == "CPU" else None
    name = "cuda" if number in ("", "0") else f"cuda@{number}"
    return name if any(info.name == name and info.runs for info in plait.targets()) else None


def _declaration(name: str, array: Any) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


def _newest_opset(node: onnx.NodeProto) -> int:
    """The installed onnx may know of a later opset than plait does."""
    oldest_supported = 7
    if node.domain or not onnx.defs.has(node.op_type):
        return oldest_supported
    return max(oldest_supported, onnx.defs.get_schema(node.op_type).since_version)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
