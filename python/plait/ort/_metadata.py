"""What a model's file says of itself: its metadata, and the shapes that it declares.

Compiling ignores the first and keeps only the meaning of the second, so a session keeps both.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from plait import _native
from plait._labels import Labels
from plait._tensors import TensorInfo
from plait.ort._values import maps_type, tensor_type

Size: TypeAlias = int | str | None


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class NodeArg:
    """An input or output. A size is a number, a name, or None if it has neither."""

    def __init__(self, name: str, type: str, shape: list[Size]) -> None:
        self.name = name
        self.type = type
        self._shape = tuple(shape)

    @property
    def shape(self) -> list[Size]:
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class Declarations:
    def __init__(self, model: _native.Model) -> None:
        metadata, ir_version, inputs, outputs = model.metadata()
        self.metadata = ModelMetadata(*metadata)
        # Before version 4 of the format, every initializer had to be listed as an input.
        self.has_overridable_initializers = ir_version >= 4
        self._shapes: Mapping[str, list[Size]] = {
            name: [None if size == "" else size for size in shape]
            for name, shape in (outputs | inputs).items()
        }
        self.size_names = {
            size for name in inputs for size in self._shapes[name] if isinstance(size, str)
        }

    def describe(self, tensor: TensorInfo, labels: Labels | None = None) -> NodeArg:
        """A size that compiling has fixed goes before a declared one, and that before a name."""
        if labels is not None and labels.of_columns:
            return NodeArg(tensor.name, maps_type(labels.items), [])
        inferred = () if tensor.is_sequence else tensor.shape or ()
        declared = self._shapes.get(tensor.name, [])
        if len(declared) != len(inferred):
            declared = [None] * len(inferred)

        def merged(found: int | str, stated: Size) -> Size:
            if isinstance(found, int):
                return found
            return found if stated is None and found in self.size_names else stated

        kind = tensor_type(tensor.dtype) if labels is None else "tensor(string)"
        kind = f"seq({kind})" if tensor.is_sequence else kind
        kind = f"optional({kind})" if tensor.is_optional else kind
        return NodeArg(tensor.name, kind, list(map(merged, inferred, declared)))
