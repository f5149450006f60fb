"""From a region of an ATen graph to one of plait's graphs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
import torch
from torch import fx

from plait import build as pb
from plait._graph import Graph
from plait.torch._aten import LOWERINGS, Site
from plait.torch._call import Feed
from plait.torch._fallback import require
from plait.torch._layout import Layout, Permuted, Spread, dense_order, inverse, layout_of
from plait.torch._memory import dense_input
from plait.torch._mutations import Mutations
from plait.torch._sizes import Sizes, carrier_of
from plait.torch._traced import TYPES, example_of, formula_of, is_item, symbols_of
from plait.torch._views import Transposed, View


@dataclass(frozen=True)
class Region:
    """Nodes that become one program. Its inputs are tensors and numbers, its outputs tensors."""

    inputs: list[fx.Node]
    nodes: list[fx.Node]
    outputs: list[fx.Node]
    # The outputs that are the new values of inputs, each with the input that it is written over.
    mutations: dict[fx.Node, fx.Node] = field(default_factory=dict)

    @staticmethod
    def of(
        nodes: list[fx.Node],
        outputs: list[fx.Node],
        sources: Mapping[sympy.Symbol, fx.Node],
        mutations: Mapping[fx.Node, fx.Node] = {},
    ) -> "Region":
        """`sources` has the node that gives each symbol its value."""
        inside = set(nodes)
        inputs = dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside)
        own = {node: mutations[node] for node in outputs if node in mutations}
        inputs |= dict.fromkeys(own.values())
        symbols = dict.fromkeys(symbol for node in [*inputs, *nodes] for symbol in symbols_of(node))
        symbols |= dict.fromkeys(symbol for node in inputs for symbol in _stride_symbols(node))
        inputs |= dict.fromkeys(sources[symbol] for symbol in symbols if symbol in sources)
        return Region(list(inputs), nodes, outputs, own)

    def layouts(self) -> list[Permuted]:
        """Those of its outputs."""
        return [Permuted.of(example_of(self.mutations.get(node, node))) for node in self.outputs]


def refusal(region: Region) -> str | None:
    """Why plait cannot take it, if it cannot."""
    try:
        Translation(region, {})
    except Exception as error:  # Whatever the cause, PyTorch can still run it.
        return str(error) or type(error).__name__
    return None


def arguments_of(node: fx.Node) -> list[Any]:
    """All that its operator's schema lists, in order."""
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(item.name, item.default_value) for item in rest)]


class Translation:
    """`constants` has the elements of some of the region's inputs, by position, each as the block
    of its `Permuted.of`.
    """

    def __init__(self, region: Region, constants: Mapping[int, np.ndarray[Any, Any]]) -> None:
        for node in region.nodes:
            require(is_item(node) or str(node.target) in LOWERINGS, "plait has no such operator")
        for node in [*region.inputs, *region.nodes]:
            _require_ordinary(node)
        self._region = region
        self._builder = pb.Builder()
        self._names = {node: f"input{n}" for n, node in enumerate(region.inputs)}
        self._values: dict[fx.Node, Any] = {}
        self._reshaped: dict[pb.Tensor, pb.Tensor] = {}
        self._refusals: dict[str, pb.Tensor] = {}
        self._feeds: list[Feed] = []
        integers = [node for node in region.inputs if isinstance(example_of(node), torch.SymInt)]
        self._sizes = Sizes(self._builder, {node: self._names[node] for node in integers})
        self._mutations = Mutations(region.mutations, self._take_tensors(constants))
        for node in region.nodes:
            self._values[node] = self._item(node) if is_item(node) else self._lower(node)

    def finish(self) -> tuple[Graph, list[Feed]]:
        """The graph, and its inputs.

        Any output after the region's own says whether the call is for PyTorch; its name says why.
        """
        for node in self._sizes.carried:
            self._feed(node, carrier_of)
        for node, layout in zip(self._region.outputs, self._region.layouts(), strict=True):
            block = self._mutations.view_of(node, self._values[node]).then(Transposed(layout.order))
            self._builder.output(f"output_{node.name}", block.tensors()[-1])
        return self._builder.finish(self._refusals), self._feeds

    def _feed(
        self, node: fx.Node, convert: Callable[[Any], Any], order: list[int] | None = None
    ) -> None:
        self._feeds.append(Feed(self._names[node], self._region.inputs.index(node), order, convert))

    def _take_tensors(self, constants: Mapping[int, np.ndarray[Any, Any]]) -> dict[fx.Node, View]:
        """Returns the mutated ones, as views of their blocks."""
        layouts = {
            node: _input_layout(node, is_constant=position in constants)
            for position, node in enumerate(self._region.inputs)
            if isinstance(example_of(node), torch.Tensor)
        }
        axes = [
            size
            for node, layout in layouts.items()
            if isinstance(layout, Permuted)
            for size in layout.block_shape(example_of(node).shape)
            if isinstance(size, torch.SymInt)
        ]
        for size in sorted(axes, key=lambda size: not formula_of(size).is_Symbol):
            if formula_of(size).is_Symbol or self._sizes.find(size) is None:
                self._sizes.declare(size)

        views = {}
        for position, node in enumerate(self._region.inputs):
            if (layout := layouts.get(node)) is None:
                continue
            example = example_of(node)
            shape = [self._sizes(size) for size in example.shape]
            if isinstance(layout, Spread):
                layout = self._in_sizes(layout, example)
            if position in constants:
                block = self._builder.constant(constants[position], copy=False)
            else:
                name, dtype = self._names[node], TYPES[example.dtype]
                block = self._builder.input(name, dtype, layout.block_shape(shape))
                self._feed(node, _passing(layout), dense_order(layout))
            self._values[node] = layout.read(block, shape)
            if node in self._region.mutations.values():
                views[node] = View(block).then(Transposed(inverse(Permuted.of(example).order)))
        return views

    def _in_sizes(self, layout: Spread, example: torch.Tensor) -> Layout:
        """A tensor whose strides plait cannot compute is copied."""
        strides = [self._sizes.find(stride) for stride in layout.strides]
        return Permuted.of(example) if any(n is None for n in strides) else Spread(strides)

    def _value(self, node: fx.Node) -> Any:
        if node not in self._values:
            self._values[node] = self._number(node)
        return self._values[node]

    def _number(self, node: fx.Node) -> Any:
        """An integer is a size. A float or a bool that varies is a tensor without axes."""
        number = example_of(node)
        if isinstance(number, int | float):
            return number
        if isinstance(number, torch.SymInt):
            return self._sizes(number)
        require(isinstance(number, torch.SymFloat | torch.SymBool), "an operand is no tensor")
        if formula_of(number).is_Float:
            return float(formula_of(number))
        dtype = np.dtype(float if isinstance(number, torch.SymFloat) else bool)
        self._feed(node, lambda value: np.array(value, dtype))
        return self._builder.input(self._names[node], dtype)

    def _lower(self, node: fx.Node) -> Any:
        self._builder.set_origin(str(node.target), node.name)
        arguments = arguments_of(node)
        site = Site(
            self._builder, self._sizes, self._reshaped, self._refusals, example_of(node), arguments
        )
        values = fx.map_arg(arguments, self._value)
        result = self._mutations.lower(node, site, *values)
        if result is None:
            result = LOWERINGS[str(node.target)](site, *values)
        return self._conformed(result, node) if isinstance(result, pb.Tensor) else result

    def _item(self, node: fx.Node) -> Any:
        results, position = self._values[node.args[0]], node.args[1]
        if position < len(results):
            return self._conformed(results[position], node)
        require(not node.users, f"plait does not compute its result {position}")
        return None

    def _conformed(self, x: pb.Tensor, node: fx.Node) -> pb.Tensor:
        """In the type that tracing found, and certain to have the shape that it found."""
        example = example_of(node)
        for size, traced in zip(x.shape, example.shape, strict=True):
            expected = self._sizes.find(traced)
            if expected is None:
                self._sizes.define(traced, size)
            elif size != expected:
                self._builder.require_equal(size, expected)
        dtype = TYPES[example.dtype]
        return x if x.handle.dtype() == dtype else x.astype(dtype)


def _input_layout(node: fx.Node, is_constant: bool) -> Layout:
    """The strides of what PyTorch computes are only a prediction, so gaps are not relied on."""
    is_given = node.op == "placeholder" and not is_constant
    return layout_of(example_of(node)) if is_given else Permuted.of(example_of(node))


def _stride_symbols(node: fx.Node) -> list[sympy.Symbol]:
    example = example_of(node)
    is_strided = isinstance(example, torch.Tensor) and example.layout == torch.strided
    strides = example.stride() if is_strided and node.op == "placeholder" else ()
    return [symbol for n in strides for symbol in sorted(formula_of(n).free_symbols, key=str)]


def _passing(layout: Layout) -> Callable[[torch.Tensor], Any]:
    return lambda tensor: dense_input(layout.block_of(tensor))


def _require_ordinary(node: fx.Node) -> None:
    example = example_of(node)
    if not isinstance(example, torch.Tensor) or (is_item(node) and not node.users):
        return
    require(example.dtype in TYPES, f"plait does not take {example.dtype}")
    require(example.device.type in ("cpu", "cuda"), f"plait does not run on {example.device.type}")
    require(example.layout == torch.strided, f"plait does not take {example.layout}")
    require(not example.is_neg(), "an operand is lazily negated")
