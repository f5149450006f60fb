"""A graph under construction, in which every value is known for each of the calls to be made.

Knowing the values is what keeps a random graph valid: a recipe looks at real shapes and elements,
and a node that fails in any of the calls is dropped. A size that differs between the calls is a
tuple of its values, and becomes a named size of the inputs that have it.
"""

import functools
import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
from onnx import helper

import plait
from differential.case import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    FLOATS,
    I32,
    I64,
    INTEGERS,
    MICROSOFT,
    Case,
    FaultError,
    code_of,
    describe,
    is_float,
    reads_of,
)  # fmt: skip
from differential.oracle import RECURRENT, Evaluation
from differential.single import INVALID, evaluate_node
from differential.sums import ATTENTIONS, RESAMPLES

CALLS = range(3)
OPSETS = [9, 11, 12, 13, 16, 17, 18, 19, 20, 21, 21, 22, 23, 23, 24, 24, 25, 29, 29]
SMALL = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8]
LARGE = [9, 11, 12, 13, 16, 17, 24, 31, 32, 33, 48, 64, 67, 97, 128, 257, 521, 1031, 4099]
COMMON_TYPES = [F32] * 16 + [F16, F16, BF16, F64, F64, I64, I64, I32, BOOL, *INTEGERS]
# `precision` rounds products deep inside these, where the oracle cannot follow it.
HIDDEN_PRODUCTS = RECURRENT | RESAMPLES.keys() | {"Det"}


class UnsuitedError(Exception):
    """A recipe has found nothing to work on."""


def need(condition):
    if not condition:
        raise UnsuitedError


def at(size, call):
    return size[call] if isinstance(size, tuple) else size


def size_from(function):
    values = tuple(int(function(call)) for call in CALLS)
    return values if len(set(values)) > 1 else values[0]


def product(*sizes):
    return size_from(lambda call: math.prod(at(size, call) for size in sizes))


def least(size):
    return min(at(size, call) for call in CALLS)


def most(size):
    return max(at(size, call) for call in CALLS)


def is_fixed(*sizes):
    return not any(isinstance(size, tuple) for size in sizes)


@dataclass(eq=False)
class Value:
    name: str
    arrays: list

    @functools.cached_property
    def shape(self):
        return [size_from(sizes.__getitem__) for sizes in zip(*(x.shape for x in self.arrays))]  # noqa: B905

    @property
    def dtype(self):
        first = self.arrays[0]
        return (first[0] if isinstance(first, list) else first).dtype

    @property
    def rank(self):
        return len(self.shape)

    def all(self, test):
        return all(np.all(test(array)) for array in self.arrays)


@functools.cache
def schema_of(operator, opset):
    return onnx.defs.get_schema(operator, opset) if onnx.defs.has(operator, opset) else None


@functools.cache
def takes(operator, opset, position, dtype):
    inputs = schema_of(operator, opset).inputs
    name = onnx.TensorProto.DataType.Name(code_of(dtype)).lower()
    return any(f"({name})" in kind for kind in inputs[min(position, len(inputs) - 1)].types)


def extremes(dtype):
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return [limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 1, 0, 1]
    limits = ml_dtypes.finfo(dtype)
    sizes = [0.0, 0.5, 1, 2.5, 30, 88.5, 104, 2.0**15, np.inf, limits.max, limits.tiny]
    sizes += [limits.smallest_subnormal, limits.eps, np.sqrt(limits.max)]
    return [np.nan, *map(float, sizes), *(-float(size) for size in sizes)]


class Draft:
    def __init__(self, seed, peers):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.peers = peers
        self.opset = self.one(OPSETS)
        self.is_wild = self.chance(0.25)  # With extreme values.
        self.may_be_empty = self.chance(0.2)
        self.share_named = self.one([0, 0.3, 0.6])
        self.room = self.one([300, 300, 3000, 3000, 40000])  # The elements of a new input.
        self.favourite = self.one(COMMON_TYPES)
        self.exact = self.chance(0.1)
        self.precision = self.one(["f16", "bf16", "bf16", "tf32"]) if self.chance(0.1) else "f32"
        self.keeps_nans = False
        self.nodes, self.pool, self.wanted = [], [], []
        self.inputs, self.constants, self.known, self.types, self.size_names = {}, {}, {}, {}, {}

    # Chance

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def one(self, choices):
        need(len(choices) > 0)
        return self.random.choice(choices)

    def between(self, low, high):
        need(low <= high)
        return self.random.randint(low, high)

    def flag(self):
        return self.between(0, 1)

    def maybe(self, **options):
        return {name: value for name, value in options.items() if self.chance()}

    def axis(self, x):
        return self.between(-x.rank, x.rank - 1)

    def axes(self, x):
        chosen = self.random.sample(range(x.rank), self.between(1, x.rank))
        return [axis - x.rank * self.flag() for axis in chosen]

    def number(self, limit=None):
        """A size that is the same in every call."""
        if self.may_be_empty and self.chance(0.03):
            return 0
        sizes = [size for size in LARGE if size <= (limit or self.room // 30)]
        return self.one(sizes if sizes and self.chance(0.4) else SMALL)

    def size(self, limit=None):
        if not self.chance(self.share_named):
            return self.number(limit)
        earlier = [size for size in self.size_names if most(size) <= max(limit or 64, 8)]
        if earlier and self.chance():
            return self.one(earlier)
        empty = self.one(CALLS) if self.may_be_empty and self.chance() else None
        return size_from(lambda call: 0 if call == empty else self.number(limit))

    def shape(self, rank):
        sizes = []
        for _ in range(rank):
            sizes.append(self.size(max(self.room // max(most(product(*sizes)), 1) // 2, 1)))
        self.random.shuffle(sizes)
        return sizes

    def elements(self, dtype, shape, is_wild):
        if dtype == BOOL:
            return np.asarray(self.numbers.random(shape) < self.one([0.2, 0.5, 0.8]))
        if dtype not in FLOATS + INTEGERS:
            return np.asarray(self.numbers.uniform(0, 7.9, shape)).astype(dtype)
        if dtype in INTEGERS:
            reach = self.one([3, 10, 100])
            low = -reach if dtype.kind == "i" else 0
            array = np.asarray(self.numbers.integers(low, reach, shape), dtype)
        else:
            array = self.numbers.standard_normal(shape) * self.one([0.3, 1, 1, 1, 4])
            array = np.asarray(np.round(array * 2) / 2 if self.chance(0.1) else array, dtype)
        if is_wild and array.size > 0:
            for _ in range(self.between(0, 1 + min(array.size // 4, 8))):
                array.flat[self.between(0, array.size - 1)] = self.one(extremes(dtype))
        return array

    # Values

    def remember(self, arrays, name=None):
        value = Value(name or f"t{len(self.types)}", arrays)
        self.known[value.name], self.types[value.name] = value, value.dtype
        return value

    def constant(self, array, dtype=None):
        value = self.remember([np.asarray(array, dtype)] * len(CALLS))
        self.constants[value.name] = value.arrays[0]
        return value

    def input(self, make):
        """An input that holds `make(call)`."""
        value = self.remember([np.asarray(make(call)) for call in CALLS])
        need(most(product(*value.shape)) <= 10 * self.room + 40000)
        self.inputs[value.name] = list(map(self._declared, value.shape))
        return value

    def _declared(self, size):
        if is_fixed(size):
            return size if self.chance(0.97) else f"always{size}"
        name = self.size_names.setdefault(size, f"n{len(self.size_names)}")
        return name if self.chance(0.9) else f"also_{name}"

    def given(self, shape, make, share_constant=0.5):
        """An input or a constant that holds `make(sizes, call)`."""
        need(most(product(*shape)) <= 10 * self.room + 40000)
        if is_fixed(*shape) and self.chance(share_constant):
            return self.constant(make(tuple(shape), 0))
        return self.input(lambda call: make(tuple(at(size, call) for size in shape), call))

    def fresh(self, dtype, shape, change=None, share_constant=0.5):
        """Random elements. With a `change` to apply, they are not extreme."""

        def make(sizes, _):
            array = self.elements(dtype, sizes, self.is_wild and change is None)
            return array if change is None else np.asarray(change(array), dtype)

        return self.given(shape, make, share_constant)

    def like(self, dtype, shape, share_constant=0.5):
        """A value of this type and shape, which is often one that the graph has already."""
        there = [x for x in self.pool if x.dtype == dtype and x.shape == list(shape)]
        if there and self.chance(0.6):
            return self.one(there)
        return self.fresh(dtype, shape, None, share_constant)

    def broadcast_shape(self, shape):
        if self.chance():
            return list(shape)
        kept = shape[self.between(0, len(shape)) :]
        sometimes_one = [size_from(lambda c, s=s: at(s, c) if c != 1 else 1) for s in kept]
        return [
            self.one([size, size, 1, other if self.chance(self.share_named / 2) else size])
            for size, other in zip(kept, sometimes_one, strict=True)
        ]

    def indices(self, shape, limit, dtype=I64, may_be_negative=True):
        need(all(at(limit, call) > 0 or at(product(*shape), call) == 0 for call in CALLS))
        is_constant = is_fixed(*shape) and least(limit) > 0 and self.chance(0.4)

        def make(sizes, call):
            high = max(least(limit) if is_constant else at(limit, call), 1)
            return np.asarray(self.numbers.integers(-high * may_be_negative, high, sizes), dtype)

        return self.given(shape, make, float(is_constant))

    def sizes(self, sizes):
        """A vector of sizes: a constant, an input, or pieces of the shapes of other values."""
        if is_fixed(*sizes):
            return self.constant(sizes, I64)
        owners = [[x for x in self.pool if size in x.shape] for size in sizes]
        if self.chance(0.2) or not all(
            is_fixed(s) or o for s, o in zip(sizes, owners, strict=True)
        ):
            return self.input(lambda call: np.array([at(size, call) for size in sizes], I64))
        pieces = []
        for size, there in zip(sizes, owners, strict=True):
            if is_fixed(size):
                pieces.append(self.constant([size], I64))
            else:
                owner = self.one(there)
                shape = self.add("Shape", owner, shown=False)
                pieces.append(self.add("Gather", shape, [owner.shape.index(size)], shown=False))
        return self.add("Concat", *pieces, axis=0, shown=False)

    def pick(self, operator="Identity", ranks=range(6), where=None, types=None):
        """A value for the operator's first input, mostly a recent one."""
        need(schema_of(operator, self.opset))

        def suits(dtype):
            return takes(operator, self.opset, 0, dtype) and (types is None or dtype in types)

        there = [x for x in self.pool if suits(x.dtype) and (where is None or where(x))]
        ranked = [x for x in there if x.rank in ranks]
        if ranked and self.chance(0.93):
            return ranked[-1 - min(int(self.random.expovariate(0.6)), len(ranked) - 1)]
        rank = self.one(ranks)
        if there and there[-1].rank < rank and self.chance():
            added = sorted(self.random.sample(range(rank), rank - there[-1].rank))
            return self.add("Unsqueeze", there[-1], axes=added)
        usual = [dtype for dtype in COMMON_TYPES if suits(dtype)]
        dtype = self.favourite if suits(self.favourite) and self.chance(0.8) else self.one(usual)
        value = self.fresh(dtype, self.shape(rank), None, 0.05)
        need(where is None or where(value))
        self.pool.append(value)
        return value

    # Nodes

    def add(self, operator, *operands, outputs=1, shown=True, **named):
        """Adds a node. Each of `named` is an input or an attribute, as the opset has it."""
        schema = schema_of(operator, self.opset)
        need(schema and not schema.deprecated)
        operands = list(operands)
        for position, formal in enumerate(schema.inputs):
            if formal.name in named:
                operands += [None] * (position + 1 - len(operands))
                operands[position] = named.pop(formal.name)
        operands = [x if x is None or isinstance(x, Value) else self._listed(x) for x in operands]
        while operands and operands[-1] is None:
            operands.pop()
        need(named.keys() <= schema.attributes.keys())
        need(schema.min_input <= len(operands) <= schema.max_input and outputs <= schema.max_output)
        need(
            all(
                x is None or takes(operator, self.opset, n, x.dtype) for n, x in enumerate(operands)
            )
        )
        need(not any(isinstance(each, Value) or each == [] for each in named.values()))
        return self._append(operator, operands, outputs, shown, named)

    def add_microsoft(self, operator, *operands, outputs=1, **attributes):
        """Adds one of ONNX Runtime's own operators, for which the `onnx` package has no schema."""
        return self._append(operator, operands, outputs, True, attributes | {"domain": MICROSOFT})

    def _append(self, operator, operands, outputs, shown, named):
        if self.precision != "f32":
            need(operator not in HIDDEN_PRODUCTS)
            if operator in ATTENTIONS:  # A weight may be rounded to 0, and meet an infinity.
                need(all(x.all(lambda a: abs(a) < 1e4) for x in operands if x))
        names = [f"t{len(self.types) + n}" for n in range(outputs)]
        node = helper.make_node(operator, [x.name if x else "" for x in operands], names, **named)
        results = [self._evaluate(node, operands, call) for call in CALLS]
        values = self._keep(node, results, shown)
        return values[0] if outputs == 1 else values

    def _listed(self, numbers):
        array = np.asarray(numbers)
        array = array.astype(F32 if array.dtype == F64 and array.size > 0 else I64)
        return self.input(lambda _: array) if self.chance(0.04) else self.constant(array)

    def _evaluate(self, node, operands, call):
        arguments = [x and x.arrays[call] for x in operands]
        try:
            return evaluate_node(node, arguments, self.opset)
        except (plait.ModelError, plait.InputError, plait.UnsupportedError) as error:
            given = "".join(f"\n  given {describe(x)}" for x in arguments if x is not None)
            # With no elements to look at, the peers let much pass that the standard does not.
            has_elements = all(
                x is None or np.size(x[0] if isinstance(x, list) else x) for x in arguments
            )
            if has_elements and self.peers.all_accept(node, arguments, self.opset):
                detail = f"{error}\n  {onnx.printer.to_text(node)} in opset {self.opset}{given}"
                raise FaultError(f"refused {node.op_type}", detail) from None
            raise UnsuitedError from None

    def _keep(self, node, results, shown):
        values = []
        for name, arrays in zip(node.output, zip(*results, strict=True), strict=True):
            if isinstance(arrays[0], list):
                need(all(arrays))
                shown = False
            else:
                need(len({x.ndim for x in arrays}) == 1 and arrays[0].ndim <= 6)
                need(max(x.size for x in arrays) <= 4 * self.room + 20000)
                need(self.may_be_empty or all(x.size for x in arrays))
                if is_float(arrays[0].dtype) and not (self.keeps_nans or self.chance(0.05)):
                    # Little can be learnt from what follows a tensor of NaNs.
                    need(all(2 * np.isnan(x).sum() <= max(x.size, 2) for x in arrays))
            values.append(self.remember(list(arrays), name))
        self.nodes.append(node)
        if shown:
            self.pool += values
        return values

    def add_control(self, operator, operands, types, **attributes):
        """Adds a node with subgraphs, whose results have these element types."""
        names = [f"t{len(self.types) + n}" for n in range(len(types))]
        node = helper.make_node(
            operator, [x.name if x else "" for x in operands], names, **attributes
        )
        self.types.update(zip(names, types, strict=True))
        results = []
        for call in CALLS:
            values = {name: self.known[name].arrays[call] for name in reads_of(node)}
            try:
                results.append(Evaluation(self.opset, self.types).results([node], values, names))
            except INVALID:
                raise UnsuitedError from None
        return self._keep(node, results, True)

    @contextmanager
    def subgraph(self):
        """Gives the list that the nodes added meanwhile go to."""
        outer, visible = self.nodes, list(self.pool)
        self.nodes = []
        try:
            yield self.nodes
        finally:
            self.nodes, self.pool = outer, visible

    def attempt(self, recipe):
        """Follows a recipe. What it had added before it proved unsuited is taken back."""
        nodes, pool = len(self.nodes), len(self.pool)
        try:
            recipe(self)
        except UnsuitedError:
            del self.nodes[nodes:], self.pool[pool:]

    def finish(self):
        read = set().union(*map(reads_of, self.nodes))
        made = [self.known[name] for node in self.nodes for name in node.output]
        tensors = [x.name for x in made if not isinstance(x.arrays[0], list)]
        hidden = read.difference(self.wanted)
        outputs = [name for name in tensors if name not in hidden or self.chance(0.08)]
        inputs = {name: sizes for name, sizes in self.inputs.items() if name in read}
        return Case(
            self.opset,
            self.nodes,
            inputs,
            {name: array for name, array in self.constants.items() if name in read},
            outputs or tensors[-1:],
            self.types,
            [{name: self.known[name].arrays[call] for name in inputs} for call in CALLS],
            exact=self.exact,
            threads=self.one([1, 2, 3]),
            precision=self.precision,
        )
