"""Models that are not ONNX: parsed from the kernel language, read from JSON, or built."""

from collections.abc import Mapping

from plait import _native
from plait._options import compiling
from plait._tensors import TensorInfo, describe
from plait.errors import ModelError


class Graph:
    """A model that `compile`, `explain`, `check` and `lower` take. It never changes."""

    def __init__(self, native: _native.Model) -> None:
        self.native = native

    @property
    def inputs(self) -> list[TensorInfo]:
        return describe(self.native.inputs())

    @property
    def outputs(self) -> list[TensorInfo]:
        return describe(self.native.outputs())

    def to_text(self) -> str:
        """The graph in the kernel language, constants included. `parse` reads it back."""
        with compiling("cpu", None, None, False, 0, True, None) as options:
            return self.native.explain(_native.Stage.graph, options)

    def to_json(self) -> str:
        """What `from_json` reads, and what loads as a model from a `.json` file."""
        return json_of(self.native)

    def __str__(self) -> str:
        return self.to_text().partition("\ndata ")[0]

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(t.name for t in side) for side in (self.inputs, self.outputs))
        return f"<plait.Graph ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return from_json, (self.to_json(),)


def json_of(model: _native.Model, dims: Mapping[str, int] | None = None, seed: int = 0) -> str:
    with compiling("cpu", None, dims, False, seed, True, None) as options:
        return _native.to_json(model, options)


def utf8(text: str | bytes) -> bytes:
    if isinstance(text, bytes | bytearray | memoryview):
        return bytes(text)
    if not isinstance(text, str):
        raise ModelError(f"expected text, as a str or as bytes, but found a {type(text).__name__}")
    return text.encode(errors="surrogatepass")


def parse(text: str | bytes, kernel: str | None = None) -> Graph:
    """A kernel in the language. If the text holds several, `kernel` names the one that is wanted.

    A mistake is a ModelError that shows its line and column.
    """
    return Graph(_native.parse(utf8(text), kernel or ""))


def from_json(text: str | bytes) -> Graph:
    """The inverse of `to_json`."""
    return Graph(_native.from_json(utf8(text)))
