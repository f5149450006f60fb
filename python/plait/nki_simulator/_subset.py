"""The Python that a kernel, and whatever it calls, may use.

NKI traces a kernel for a set of shapes and may keep the result, so a kernel has to be a pure
function of its arguments. It may compute with numbers and containers and call other such functions.
It may not reach other libraries, catch errors or change anything that outlives it.
"""

import ast
import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from types import FunctionType

from plait.nki_simulator._operators import Operator
from plait.nki_simulator._package import StandIn
from plait.nki_simulator._rules import TEXT, KernelError, Rule, Text

_STATEMENTS: dict[type[ast.AST], str] = {
    ast.Global: "global",
    ast.Nonlocal: "nonlocal",
    ast.Import: "import",
    ast.ImportFrom: "import",
    ast.Try: "try",
    ast.TryStar: "try",
    ast.With: "with",
    ast.ClassDef: "class",
    ast.AsyncFunctionDef: "async",
}
_BUILTINS = frozenset(
    "abs all any bool dict divmod enumerate float int isinstance len list max min pow print range "  # noqa: SIM905
    "reversed round slice sorted str sum tuple zip".split()
)
_FLOAT_WORDS = ("NaN", "inf", "-inf")  # NKI's parser takes any other for 0.
_CONSTANTS = (type(None), int, float, str, range, slice, Enum, Operator, StandIn)

Definition = ast.FunctionDef | ast.Lambda


def assigned_names(tree: ast.Module) -> dict[int, str]:
    """By line, the variable that an assignment there gives a value."""
    return {
        line: node.targets[0].id
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }


class Subset:
    """Checks the functions of one module, each when a kernel first reaches it."""

    def __init__(self, tree: ast.Module, text: Text) -> None:
        self._text = text
        self._definitions = {
            min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]): node
            for node in reversed(list(ast.walk(tree)))
            if isinstance(node, Definition)
        }
        self._shared: dict[FunctionType, dict[str, object]] = {}

    @contextmanager
    def enforced(self, kernel: FunctionType) -> Iterator[None]:
        """Checks the text before a call, and afterwards that it changed no outer container."""
        if kernel not in self._shared:
            shared: dict[str, object] = {}
            self._check(kernel, set(), shared)
            self._shared[kernel] = shared
        before = {name: repr(value) for name, value in self._shared[kernel].items()}
        yield
        for name, value in self._shared[kernel].items():
            if repr(value) != before[name]:
                raise self._impure(f"changes {name}", kernel.__code__.co_firstlineno)

    def _impure(self, deed: str, line: int) -> KernelError:
        problem = f"the kernel {deed}; it must be a pure function of its arguments"
        return KernelError(Rule.PYTHON, problem, self._text, line)

    def _check(
        self, function: FunctionType, seen: set[FunctionType], shared: dict[str, object]
    ) -> None:
        seen.add(function)
        definition = self._definitions[function.__code__.co_firstlineno]
        body = definition.body if isinstance(definition.body, list) else [definition.body]
        nodes = [node for part in (*definition.args.defaults, *body) for node in ast.walk(part)]
        for node in nodes:
            if type(node) in _STATEMENTS:
                raise self._impure(f"uses `{_STATEMENTS[type(node)]}`", getattr(node, "lineno", 0))
            self._check_spelling(node)
        outer = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        bound = {*function.__code__.co_varnames, *_bound_names(nodes)}
        for node in nodes:
            if not isinstance(node, ast.Name) or node.id in bound:
                continue
            if node.id not in outer:
                if node.id not in _BUILTINS and node.id in outer["__builtins__"]:
                    self._check_builtin(node, outer["__builtins__"][node.id])
                continue
            value = outer[node.id]
            if isinstance(value, list | dict):
                shared[node.id] = value
            for part in _leaves(value):
                part = getattr(part, "__wrapped__", part)
                if isinstance(part, FunctionType) and TEXT in part.__globals__:
                    if part not in seen:
                        self._check(part, seen, shared)
                elif not _is_pure(part):
                    raise self._impure(f"uses {node.id}, a {type(part).__name__}", node.lineno)

    def _check_spelling(self, node: ast.AST) -> None:
        match node:
            case ast.Call(ast.Name("float"), [ast.Constant(str(word))]) if word not in _FLOAT_WORDS:
                problem = f"float is given {word!r}; the words are {', '.join(_FLOAT_WORDS)}"
                raise KernelError(Rule.PYTHON, problem, self._text, node.lineno)

    def _check_builtin(self, name: ast.Name, value: object) -> None:
        if not (isinstance(value, type) and issubclass(value, Exception)):
            raise self._impure(f"uses the builtin {name.id}", name.lineno)


def _bound_names(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.FunctionDef):
            yield node.name


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield value


def _is_pure(value: object) -> bool:
    """A constant, or something of math or of nki."""
    module = getattr(value, "__module__", None) or ""
    ours = module.startswith(__name__.rpartition(".")[0])
    return isinstance(value, _CONSTANTS) or value is math or module == "math" or ours
