"""Cuts a graph into regions for plait, and what is left for PyTorch.

The two take turns, and each node goes in the earliest turn that has its operands, so the regions
are as few and as large as they can be. PyTorch's operators keep their order, and thereby their
random numbers. Views and arithmetic on sizes cost nothing, so each side that needs one makes it
for itself. A view that is returned is thus a real one, with its eager strides and aliases.

A region writes an input's new value over the old one, unless something later reads that. Then
PyTorch copies it there at the end.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from plait.torch._fallback import warn_of_operators
from plait.torch._layout import is_dense
from plait.torch._traced import (
    example_of,
    formula_of,
    is_item,
    is_mutation,
    is_number,
    is_view,
    tensors_of,
    typical,
)
from plait.torch._translate import Region, refusal

aten = torch.ops.aten

_SIZE_QUERIES = (aten.sym_size.int, aten.sym_numel.default, aten.sym_stride.int)
Sources = dict[sympy.Symbol, fx.Node]


def partition(module: fx.GraphModule, runner_of: Callable[[Region], Any]) -> fx.GraphModule:
    """The same function, with a call in place of each region."""
    graph = module.graph
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(node)  # Tracing has checked it.
    for node in graph.find_nodes(op="call_function", target=aten.copy_.default):
        node.replace_all_uses_with(node.args[0])
    sources = _find_sources(graph)
    _answer_size_queries(graph, sources)
    refusals = _find_refusals(graph, sources)
    # An assertion has no result, so PyTorch can check it afterwards without cutting a region.
    warn_of_operators({n: why for n, why in refusals.items() if "_assert" not in str(n.target)})

    turns = _Turns(graph, set(refusals))
    outer = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    regions = turns.regions(sources)
    for turn in range(max(turns.ready.values(), default=0) + 1):
        for node in turns.for_pytorch(turn):
            copies[node] = outer.node_copy(node, copies.__getitem__)
        for region in regions[turn]:
            inputs = tuple(copies[node] for node in region.inputs)
            results = fx.Proxy(outer.call_function(_named(runner_of(region)), inputs))
            copies |= {node: results[n].node for n, node in enumerate(region.outputs)}
    for node in turns.closing:
        copies[node] = outer.node_copy(node, copies.__getitem__)
    return fx.GraphModule(module, outer)


def _named(runner: Any) -> Callable[..., Any]:
    def run_in_plait(*arguments: Any) -> Any:
        return runner(arguments)

    return run_in_plait


def _find_sources(graph: fx.Graph) -> Sources:
    """For each symbol, the first node whose value it is. One is added where only a shape has it."""
    sources: Sources = {}

    def is_new(size: Any) -> bool:
        is_symbol = isinstance(size, torch.SymInt) and formula_of(size).is_Symbol
        return is_symbol and formula_of(size) not in sources

    for node in [*filter(is_number, graph.find_nodes(op="placeholder")), *graph.nodes]:
        example = example_of(node)
        if is_new(example):
            sources[formula_of(example)] = node
        for axis, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ()):
            if is_new(size):
                with graph.inserting_after(node):
                    source = graph.call_function(aten.sym_size.int, (node, axis))
                source.meta["val"] = size
                sources[formula_of(size)] = source
    return sources


def _answer_size_queries(graph: fx.Graph, sources: Sources) -> None:
    """Computes sizes from the symbols, so that no tensor leaves a region just to be measured."""
    tracer = fx.proxy.GraphAppendingTracer(graph)
    proxies = {symbol: fx.Proxy(node, tracer) for symbol, node in sources.items()}
    for node in list(graph.nodes):
        if node.target not in _SIZE_QUERIES or node in sources.values():
            continue
        formula = formula_of(example_of(node))
        if not all(symbol in sources and sources[symbol] < node for symbol in formula.free_symbols):
            continue
        with graph.inserting_before(node):
            answer = sympy_interp(PythonReferenceAnalysis, proxies, formula)
            # The node stays, for the sake of what tracing recorded in it.
            node.target, node.args = int, (answer.node if isinstance(answer, fx.Proxy) else answer,)


def _is_operator(node: fx.Node) -> bool:
    """Whether it works on tensors, rather than only on sizes."""
    if node.op != "call_function" or is_item(node) or node.target in _SIZE_QUERIES:
        return False
    return any(tensors_of(other) for other in [node, *node.all_input_nodes])


def _shows_storage(graph: fx.Graph) -> bool:
    return any("as_strided" in str(node.target) for node in graph.nodes)


def _closing_nodes(graph: fx.Graph) -> dict[fx.Node, None]:
    """The mutations, what depends on them, and the output."""
    closing: dict[fx.Node, None] = {}
    for node in graph.nodes:
        if is_mutation(node) or node.op == "output" or closing.keys() & node.all_input_nodes:
            closing[node] = None
    return closing


def _readers_of(node: fx.Node) -> Iterator[fx.Node]:
    """Those that read its memory, perhaps through views."""
    for user in node.users:
        yield from _readers_of(user) if is_view(user) else [user]


def _have_same_strides(a: fx.Node, b: fx.Node) -> bool:
    x, y = example_of(a), example_of(b)
    triples = zip(*(typical(list(n)) for n in (x.shape, x.stride(), y.stride())), strict=True)
    return all(size == 1 or ours == theirs for size, ours, theirs in triples)


def _find_refusals(graph: fx.Graph, sources: Sources) -> dict[fx.Node, str]:
    shows_gaps, closing = _shows_storage(graph), _closing_nodes(graph)
    refusals = {}
    for node in (node for node in graph.nodes if _is_operator(node) and node not in closing):
        if reason := refusal(Region.of([node, *filter(is_item, node.users)], [], sources)):
            refusals[node] = reason
        elif shows_gaps and not is_view(node) and not all(map(is_dense, tensors_of(node))):
            refusals[node] = "its result has gaps in memory, which as_strided might read"
    return refusals


class _Turns:
    """In each turn PyTorch goes first, and then plait runs a region on each device."""

    def __init__(self, graph: fx.Graph, refused: set[fx.Node]) -> None:
        self.closing = _closing_nodes(graph)  # What PyTorch runs after the last turn.
        self._nodes = [node for node in graph.nodes if node not in self.closing]
        self._views: set[fx.Node] = set()  # Those that plait can make.
        # For what plait computes, and views of that: the turn and the device.
        self._home: dict[fx.Node, tuple[int, torch.device]] = {}
        self.ready: dict[fx.Node, int] = {}  # The first turn in which PyTorch can have a value.
        self._place(refused)
        self._mutations: dict[fx.Node, fx.Node] = {}  # As in a Region.
        if not _shows_storage(graph):
            self._give_copies_to_regions()
        self._needed = self._needed_by_pytorch(self.closing) | self._mutations.keys()

    def _place(self, refused: set[fx.Node]) -> None:
        latest = 0  # The turn of PyTorch's last operator.
        for node in self._nodes:
            operands = node.all_input_nodes
            whole = operands[0] if is_item(node) else node
            self.ready[node] = max((self.ready[operand] for operand in operands), default=0)
            if node in refused:
                latest = self.ready[node] = max(latest, self.ready[node])
            if whole in refused or not _is_operator(whole) or not tensors_of(node):
                continue
            device = tensors_of(node)[0].device
            turn = max((self._first_turn(operand, device) for operand in operands), default=0)
            if is_view(node):
                self._views.add(node)
            else:
                self.ready[node] = turn + 1
            self._home[node] = turn, device

    def _first_turn(self, operand: fx.Node, device: torch.device) -> int:
        """In which a region on the device can read a value."""
        turn, place = self._home.get(operand, (0, None))
        return turn if place == device else self.ready[operand]

    def _is_computed(self, node: fx.Node) -> bool:
        return node in self._home and node not in self._views

    def _give_copies_to_regions(self) -> None:
        copies = [node for node in self.closing if node.target is aten.copy_.default]
        used = self._needed_by_pytorch(self.closing.keys() - copies)
        for copy in copies:
            old, new = copy.args
            # The input will stand for its new value.
            if self._may_overwrite(copy) and (new not in used or _have_same_strides(old, new)):
                self._mutations[new] = old
                self._views.discard(new)
                del self.closing[copy]

    def _may_overwrite(self, copy: fx.Node) -> bool:
        """Whether the region that makes the new value may write it over the old one."""
        old, new = copy.args
        source = new
        while source in self._views:
            source = source.args[0]
        if old.op != "placeholder" or new in self._mutations or not self._is_computed(source):
            return False
        x, y = example_of(old), example_of(new)
        kinds = [(t.dtype, t.device, [*map(formula_of, t.shape)]) for t in (x, y)]
        if kinds[0] != kinds[1] or not is_dense(x) or x.is_neg():
            return False
        home = self._home[new]
        return home == self._home[source] and all(
            self._home.get(reader) == home or self.ready.get(reader, math.inf) <= home[0]
            for reader in _readers_of(old)
            if reader is not copy and reader.op != "output"
        )

    def _needed_by_pytorch(self, last: Iterable[fx.Node]) -> set[fx.Node]:
        """What it runs, and what it gets from a region, if only to pass it to another."""
        needed = {operand for node in last for operand in node.all_input_nodes}
        for node in reversed(self._nodes):
            if node not in self._home:
                needed.add(node)
            if self._is_computed(node):
                needed.update(self._reach(node)[1])
            elif node in needed:
                needed.update(node.all_input_nodes)
        return needed

    def _reach(self, node: fx.Node) -> tuple[set[fx.Node], set[fx.Node]]:
        """The views that its region makes for a node, and what those take from outside."""
        views, outside = set(), set()
        pending = list(node.all_input_nodes)
        while pending:
            operand = pending.pop()
            if operand in self._views:
                views.add(operand)
                pending += operand.all_input_nodes
            elif self._home.get(operand) != self._home[node]:
                outside.add(operand)
        return views, outside

    def for_pytorch(self, turn: int) -> list[fx.Node]:
        return [
            node
            for node in self._nodes
            if self.ready[node] == turn and node in self._needed and not self._is_computed(node)
        ]

    def regions(self, sources: Sources) -> dict[int, list[Region]]:
        """By turn."""
        members = defaultdict(list)
        for node in filter(self._is_computed, self._nodes):
            members[self._home[node]].append(node)
        regions = defaultdict(list)
        for (turn, _), computed in members.items():
            nodes = set(computed).union(*(self._reach(node)[0] for node in computed))
            if outputs := [node for node in computed if node in self._needed]:
                regions[turn].append(Region.of(sorted(nodes), outputs, sources, self._mutations))
        return regions
