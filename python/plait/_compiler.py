"""What can be done with a model: compile it, print it at a stage, or check its kernels."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias, Unpack, runtime_checkable

from plait import _native
from plait._graph import Graph
from plait._options import Keywords, compiling, spelling_out_keywords
from plait._program import Program
from plait._tensors import describe, quote
from plait._values import Value, dense_values
from plait.errors import InputError, ModelError


@runtime_checkable
class _Message(Protocol):
    """An `onnx.ModelProto`, without importing onnx."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


ModelSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | _Message | Graph


@dataclass(frozen=True)
class Comparison:
    """A tensor that a kernel computes, and its relative L2 distance from the evaluator's."""

    tensor: str
    kernel: str
    error: float
    matches: bool


@dataclass(frozen=True)
class TargetInfo:
    """A target; `reason` says why it does not compile or run here."""

    name: str
    description: str
    compiles: bool
    runs: bool
    reason: str


@dataclass(frozen=True)
class OperatorInfo:
    """An operator. ONNX's own have an empty `domain`; `note` gives its limits, if it has any."""

    name: str
    domain: str
    note: str


def _load(model: ModelSource) -> _native.Model:
    if isinstance(model, Graph):
        return model.native
    if isinstance(model, str) and re.search(r"kernel\s[^{]*->[^{]*{", model):
        raise ModelError("this string is a kernel, not a path; pass plait.parse(text)")
    if isinstance(model, str | os.PathLike):
        path = os.fsencode(model)
        if b"\0" in path:
            raise ModelError("a model's path cannot hold a NUL; pass a serialised model as bytes")
        return _native.Model.load(path)
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.Model.from_bytes(bytes(model))
    if isinstance(model, _Message):
        return _native.Model.from_bytes(model.SerializeToString())
    raise ModelError(
        "a model must be a plait.Graph, a path, bytes or an onnx.ModelProto, "
        f"but is a {type(model).__name__}"
    )


def _values_for(model: _native.Model, inputs: Mapping[str, object]) -> Mapping[str, Value]:
    return dense_values(inputs, describe(model.inputs() + model.defaults()))


@spelling_out_keywords
def compile(model: ModelSource, target: str = "cpu", **options: Unpack[Keywords]) -> Program:
    """Compiles a model once, for every value of its named sizes.

    If the graph's structure depends on the inputs, compiling waits for the first call.

    Args:
        model: The path of an `.onnx`, `.plait` or `.json` file; the bytes of an ONNX file, or an
            `onnx.ModelProto`; or a `Graph`, from `parse` or a `Builder`.
        target: The name of one of `targets()`.
        threads: How many to run on. By default, all that affinity and the cgroup quota allow.
        dims: Named sizes to pin.
        hints: Typical values of named sizes. They bear only on speed: every size is still served.
        exact: Leaves out the guarded shortcuts, such as Winograd's algorithm.
        seed: For random operators that have none of their own.
        deterministic: If false, threads may update floats in any order.
        precision: What an f32 model's contractions round their operands to: "f32", "f16", "bf16",
            or on NVIDIA's GPUs "tf32".
        extra_outputs: Tensors of the model, by name, that are to follow its own outputs.
        last_row_only: Outputs, by name, to cut down to the last position on their last axis but
            one. What only the other rows need is not computed.
        narrowed: Inputs and outputs of f32, by name, that are to have the type of `precision`,
            which is then "f16" or "bf16". This halves a key/value cache.
        cache: Whether to use the compile cache, in PLAIT_CACHE_DIR or the user's cache folder.
            By default it is used, unless that would put on disk weights that were given in memory.
        progress: Called with a stage's name, its steps done and its steps in all (0 if unknown),
            in place of the line on the terminal. An exception from it abandons the compile.
    """
    with compiling(target, **options) as checked:
        return Program(_load(model).compile(checked), options.get("progress"))


def explain(
    model: ModelSource,
    stage: str = "fused",
    *,
    after: str | None = None,
    inputs: Mapping[str, object] | None = None,
    target: str = "cpu",
    **options: Unpack[Keywords],
) -> str:
    """The model as text after a stage of compiling. The options are those of `compile`.

    The stages are graph, optimized, fused, scheduled, lowered, source and assembly. With `inputs`,
    the text is that of the variant that serves them. With `after`, it is the graph after that one
    of `passes(target)`, whatever the stage.
    """
    stages = _native.Stage.__members__
    if stage not in stages:
        raise InputError(f"there is no stage {quote(stage)}; expected one of {', '.join(stages)}")
    with compiling(target, **options) as checked:
        loaded = _load(model)
        values = None if inputs is None else _values_for(loaded, inputs)
        if after is not None:
            return loaded.explain_after(after, checked, values)
        if values is None:
            return loaded.explain(stages[stage], checked)
        return loaded.explain_call(values, stages[stage], checked)


def passes(target: str = "cpu") -> list[str]:
    """The names of the target's passes from graph to graph, in order."""
    return _native.passes(target)


def check(
    model: ModelSource,
    inputs: Mapping[str, object],
    *,
    tolerance: float = 1e-4,
    target: str = "cpu",
    **options: Unpack[Keywords],
) -> list[Comparison]:
    """Compares what each kernel writes with the reference evaluator's value, in launch order.

    Before the first that differs come the named tensors that were fused into its kernel. Floats
    match within `tolerance`, and integers when equal. The options are those of `compile`.
    """
    loaded = _load(model)
    values = _values_for(loaded, inputs)
    with compiling(target, **options) as checked:
        return [Comparison(*result) for result in loaded.check(values, checked, tolerance)]


def operators() -> list[OperatorInfo]:
    """The ONNX operators that can be imported, by domain and name."""
    return [OperatorInfo(*operator) for operator in _native.operators()]


def targets() -> list[TargetInfo]:
    """What can be compiled for and run on this machine."""
    return [TargetInfo(*target) for target in _native.targets()]
