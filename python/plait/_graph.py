"""Models that are not ONNX: parsed from the kernel language, read from JSON, or built."""

from collections.abc import Mapping

from plait import _native
from plait._options import compiling
from plait._tensors import TensorInfo, describe
from plait.errors import ModelError


class Graph:
    """A model that `compile`, `explain`, `check` and `lower` take. It never changes."""

    def __init__(self, native: _native.Model, is_trusted: bool = True) -> None:
        self.native = native
        self._is_trusted = is_trusted

    @property
    def inputs(self) -> list[TensorInfo]:
        return describe(self.native.inputs())

    @property
    def outputs(self) -> list[TensorInfo]:
        return describe(self.native.outputs())

    def to_text(self) -> str:
        """The graph in the kernel language, constants included. `parse` reads it back."""
        with compiling() as options:
            return _native.trusted(self.native).explain(_native.Stage.graph, options)

    def to_json(self) -> str:
        """What `from_json` reads, and what loads as a model from a `.json` file."""
        return json_of(self.native)

    def __str__(self) -> str:
        return self.to_text().partition("\ndata ")[0]

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(t.name for t in side) for side in (self.inputs, self.outputs))
        return f"<plait.Graph ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> tuple[object, tuple[str, bool]]:
        return from_json, (self.to_json(), self._is_trusted)


def json_of(model: _native.Model, dims: Mapping[str, int] | None = None, seed: int = 0) -> str:
    with compiling(dims=dims, seed=seed) as options:
        return _native.to_json(_native.trusted(model), options)


def utf8(text: str | bytes) -> bytes:
    if isinstance(text, bytes | bytearray | memoryview):
        return bytes(text)
    if not isinstance(text, str):
        raise ModelError(f"expected text, as a str or as bytes, but found a {type(text).__name__}")
    return text.encode(errors="surrogatepass")


def _graph_of(model: _native.Model, trusted: bool) -> Graph:
    return Graph(_native.trusted(model) if trusted else model, trusted)


def parse(text: str | bytes, kernel: str | None = None, trusted: bool = False) -> Graph:
    """A kernel in the language. If the text holds several, `kernel` names the one that is wanted.

    A mistake is a ModelError that shows its line and column. What the text marks as `unchecked` is
    checked all the same, unless it is `trusted`.
    """
    return _graph_of(_native.parse(utf8(text), kernel or ""), trusted)


def from_json(text: str | bytes, trusted: bool = False) -> Graph:
    """The inverse of `to_json`. `trusted` is as for `parse`."""
    return _graph_of(_native.from_json(utf8(text)), trusted)
