"""What a model's file says of itself: its metadata, and the shapes that it declares.

Compiling ignores the first and keeps only the meaning of the second, so they are read here, from
the outermost protobuf messages. The numbers are those of the fields in onnx.proto.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from plait._tensors import TensorInfo
from plait.ort._values import tensor_type

Size: TypeAlias = int | str | None

_NO_VERSION = 2**63 - 1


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
    """Raises ValueError if the bytes are not a model."""

    def __init__(self, serialised: bytes) -> None:
        model = _Message(memoryview(serialised))
        graph = model.message(7)
        if graph is None:
            raise ValueError("it has no graph")
        version = model.integer(5)
        self.metadata = ModelMetadata(
            producer_name=model.text(2),
            graph_name=graph.text(2),
            domain=model.text(4),
            description=model.text(6),
            graph_description=graph.text(10),
            version=_NO_VERSION if version is None else version,
            custom_metadata_map={entry.text(1): entry.text(2) for entry in model.messages(14)},
        )
        # Before version 4 of the format, every initializer had to be listed as an input.
        self.has_overridable_initializers = (model.integer(1) or 0) >= 4
        inputs = {value.text(1): _shape(value.message(2)) for value in graph.messages(11)}
        outputs = {value.text(1): _shape(value.message(2)) for value in graph.messages(12)}
        self._shapes: Mapping[str, list[Size]] = outputs | inputs
        self.size_names = {
            size for shape in inputs.values() for size in shape if isinstance(size, str)
        }

    def describe(self, tensor: TensorInfo) -> NodeArg:
        """A size that compiling has fixed goes before a declared one, and that before a name."""
        inferred = () if tensor.is_sequence else tensor.shape or ()
        declared = self._shapes.get(tensor.name, [])
        if len(declared) != len(inferred):
            declared = [None] * len(inferred)

        def merged(found: int | str, stated: Size) -> Size:
            if isinstance(found, int):
                return found
            return found if stated is None and found in self.size_names else stated

        kind = tensor_type(tensor.dtype)
        kind = f"seq({kind})" if tensor.is_sequence else kind
        kind = f"optional({kind})" if tensor.is_optional else kind
        return NodeArg(tensor.name, kind, list(map(merged, inferred, declared)))


class _Message:
    def __init__(self, data: memoryview) -> None:
        self._integers: dict[int, int] = {}
        self._parts: dict[int, list[memoryview]] = {}
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            number, wire_type = divmod(key, 8)
            if wire_type == 0:
                self._integers[number], at = _varint(data, at)
            elif wire_type == 2:
                length, at = _varint(data, at)
                self._parts.setdefault(number, []).append(data[at : at + length])
                at += length
            elif wire_type in (1, 5):
                at += 8 if wire_type == 1 else 4
            else:
                raise ValueError("it is not a protobuf message")
        if at > len(data):
            raise ValueError("it is truncated")

    def integer(self, number: int) -> int | None:
        bits = self._integers.get(number)
        return None if bits is None else (bits + 2**63) % 2**64 - 2**63

    def text(self, number: int) -> str:
        return str(self._parts.get(number, [b""])[-1], "utf-8", "surrogateescape")

    def messages(self, number: int) -> Iterator["_Message"]:
        return map(_Message, self._parts.get(number, []))

    def message(self, number: int) -> "_Message | None":
        return _Message(self._parts[number][-1]) if number in self._parts else None


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise ValueError("it has a number without an end")


def _shape(kind: _Message | None) -> list[Size]:
    """That of a tensor, optional or not. It is empty for other types, and for an unknown rank."""
    if kind and (optional := kind.message(9)):
        kind = optional.message(1)
    tensor = kind and kind.message(1)
    shape = tensor and tensor.message(2)
    return [_size(dim) for dim in shape.messages(1)] if shape else []


def _size(dim: _Message) -> Size:
    value = dim.integer(1)
    return value if value is not None and value >= 0 else dim.text(2) or None
