"""What tracing recorded about a graph's nodes.

Nothing here compares a symbolic size, which would add a guard and so narrow what the graph serves.
"""

import operator
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch import fx

TYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_LARGE_SIZE = 1021


def example_of(node: fx.Node) -> Any:
    """A tensor without elements, a number that may be symbolic, or a sequence of those."""
    return node.meta.get("val")


def leaves(example: Any) -> list[Any]:
    return list(example) if isinstance(example, list | tuple) else [example]


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(example_of(node)) if isinstance(leaf, torch.Tensor)]


def is_number(node: fx.Node) -> bool:
    return isinstance(example_of(node), (*_SYMBOLIC, int, float))


def is_item(node: fx.Node) -> bool:
    """Whether it takes one of an operator's several results."""
    return node.target is operator.getitem


def is_view(node: fx.Node) -> bool:
    if is_item(node):
        return is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target.is_view)


def is_mutation(node: fx.Node) -> bool:
    """Whether it changes its first operand, which is then one of the graph's inputs."""
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target._schema.is_mutable)


def formula_of(number: Any) -> sympy.Basic:
    return number.node.expr if isinstance(number, _SYMBOLIC) else sympy.sympify(number)


def symbols_of(node: fx.Node) -> Iterator[sympy.Symbol]:
    """Those in its value, or in its shape."""
    for leaf in leaves(example_of(node)):
        for number in leaf.shape if isinstance(leaf, torch.Tensor) else [leaf]:
            if isinstance(number, _SYMBOLIC):
                yield from sorted(formula_of(number).free_symbols, key=str)


def typical(numbers: list[Any]) -> list[int]:
    """The values in the traced call; or if any depends on data, with every symbol large."""
    hints = [n.node.hint if isinstance(n, torch.SymInt) else n for n in numbers]
    if None not in hints:
        return hints
    formulas = [formula_of(number) for number in numbers]
    return [int(f.subs(dict.fromkeys(f.free_symbols, _LARGE_SIZE))) for f in formulas]
