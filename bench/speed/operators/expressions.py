"""Small ONNX models as expressions: `op.Softmax(floats(Open(8), 1000), axis=1)`.

No element is made until `to_model`, so listing every case costs nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

from bench.models.feeds import Feeds

Shape = tuple[int, ...]
Fill = Callable[[np.random.Generator, Shape], NDArray[Any]]

_OPSET = 21
_LATER_OPSETS = {"DeformConv": 22, "Attention": 23}
_MICROSOFT = {"GroupQueryAttention", "MatMulNBits", "MultiHeadAttention"}


class Open(int):
    """A size that the model only names, as an exporter's `dynamic_axes` leave it."""

    name: str

    def __new__(cls, value: int, name: str = "n") -> Self:
        size = super().__new__(cls, value)
        size.name = name
        return size


def open_image(height: int, width: int) -> Shape:
    return Open(height, "h"), Open(width, "w")


@dataclass(frozen=True, eq=False)
class Data:
    """An input, or a weight."""

    shape: Shape
    fill: Fill
    is_weight: bool = False


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    inputs: tuple[object, ...]
    attributes: dict[str, Any]
    outputs: int


@dataclass(frozen=True)
class Computed:
    node: Node
    position: int


Value = Data | Computed
Outputs = Value | list[Value]
Cases = Iterator[tuple[str, Outputs]]


def floats(*shape: int, dtype: DTypeLike = "f4", around: float = 0, within: float = 1) -> Data:
    def fill(rng: np.random.Generator, shape: Shape) -> NDArray[Any]:
        return ((2 * rng.random(shape, np.float32) - 1) * within + around).astype(dtype)

    return Data(shape, fill)


def integers(*shape: int, below: int, least: int = 0, dtype: DTypeLike = "i8") -> Data:
    return Data(shape, lambda rng, shape: rng.integers(least, below, shape).astype(dtype))


def distinct(*shape: int) -> Data:
    """Floats from 0 to 1, evenly spaced and in no order."""

    def fill(rng: np.random.Generator, shape: Shape) -> NDArray[Any]:
        count = int(np.prod(shape))
        return (rng.permutation(count) / count).astype("f4").reshape(shape)

    return Data(shape, fill)


def fed(elements: ArrayLike) -> Data:
    return Data(np.shape(elements), lambda *_: np.asarray(elements))


def weight(data: Data) -> Data:
    return replace(data, is_weight=True)


def weights(*shape: int, dtype: DTypeLike = "f4", within: float = 1) -> Data:
    return weight(floats(*shape, dtype=dtype, within=within))


def apply(operator: str, *inputs: object, outputs: int = 1, **attributes: Any) -> Any:
    """Its output, or a list of several. None leaves an input out, and an array is a constant."""
    node = Node(operator, inputs, attributes, outputs)
    results = [Computed(node, position) for position in range(outputs)]
    return results if outputs > 1 else results[0]


class _Operators:
    def __getattr__(self, operator: str) -> Callable[..., Any]:
        return lambda *inputs, **attributes: apply(operator, *inputs, **attributes)


op = _Operators()


def to_model(outputs: Outputs) -> tuple[onnx.ModelProto, Feeds]:
    """The model, and seeded inputs for it."""
    writer = _Writer()
    for value in outputs if isinstance(outputs, list) else [outputs]:
        writer.graph.output.append(helper.make_empty_tensor_value_info(writer.name_of(value)))
    opset = max(_LATER_OPSETS.get(node.op_type, _OPSET) for node in writer.graph.node)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(writer.graph, ir_version=10, opset_imports=opsets), writer.feeds


class _Writer:
    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="case")
        self.feeds: Feeds = {}
        self._names: dict[Data | Node, str] = {}
        self._rng = np.random.default_rng(0)

    def name_of(self, value: Any) -> str:
        """Adds it to the graph, with all that it needs, unless it is there."""
        match value:
            case None:
                return ""
            case Computed(node, position):
                if node not in self._names:
                    self._add_node(node, self._new_name(node))
                return f"{self._names[node]}_{position}"
            case Data():
                if value not in self._names:
                    self._add_data(value, self._new_name(value))
                return self._names[value]
        return self.name_of(weight(fed(value)))

    def _new_name(self, part: Data | Node) -> str:
        return self._names.setdefault(part, f"t{len(self._names)}")

    def _add_node(self, node: Node, name: str) -> None:
        inputs = [self.name_of(value) for value in node.inputs]
        outputs = [f"{name}_{position}" for position in range(node.outputs)]
        domain = "com.microsoft" if node.operator in _MICROSOFT else ""
        self.graph.node.append(
            helper.make_node(node.operator, inputs, outputs, domain=domain, **node.attributes)
        )

    def _add_data(self, data: Data, name: str) -> None:
        array = data.fill(self._rng, tuple(map(int, data.shape)))
        if data.is_weight:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
            return
        sizes = [size.name if isinstance(size, Open) else size for size in data.shape]
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, element, sizes))
        self.feeds[name] = array
