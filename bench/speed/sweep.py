"""Checks and times the cases of `operators` against ONNX Runtime, each in a process of its own."""

import os
import resource
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean

import numpy as np
import onnx

from bench import report
from bench.models.feeds import Feeds
from bench.models.workloads import TOLERANCE
from bench.reference import compare, open_session
from bench.result import REFERENCE, Result
from bench.speed import operators
from bench.speed.measure import Plan
from bench.speed.memory import added_megabytes
from bench.speed.operators.expressions import to_model
from bench.timing import interleave

FLOORS = (0.9, 0.5)
MOST_SECONDS = 120  # For all of a case.
TIMING_SECONDS = 5  # A slow case gets fewer rounds.
F16_TOLERANCE = 3e-3
INT8_TOLERANCE = 2e-2  # For a product that may round its activations to 8 bits.
RANDOM = {"Multinomial", "RandomNormalLike"}


def run(names: list[str], scale: int, plan: Plan, has_memory: bool) -> int:
    """Prints a table and its summary, and returns the exit status."""
    results: dict[str, Result] = {}

    def each_result() -> Iterator[tuple[str, Result]]:
        for name in names:
            results[name] = _measure_apart(name, scale, plan)
            yield name, results[name]

    layout = report.Layout((REFERENCE,) if plan.rounds else (), has_memory, has_remarks=True)
    status = report.print_table(each_result(), plan.threads, layout)
    print(*(f"- {line}" for line in summary(results, scale)), sep="\n", end="\n\n")
    return status


def summary(results: dict[str, Result], scale: int) -> Iterator[str]:
    failed = sum(result.failure is not None for result in results.values())
    unchecked = sum(result.failure is None and result.error is None for result in results.values())
    yield f"{len(results)} cases at scale {scale}: {failed} failed, {unchecked} had no reference"
    ratios = {name: ratio for name, result in results.items() if (ratio := result.least_speed_up())}
    if broad := [ratio for name, ratio in ratios.items() if operators.is_broad(name)]:
        yield f"Geometric mean over {len(broad)} broad cases: {geometric_mean(broad):.2f}"
    for floor in FLOORS if ratios else ():
        slow = sorted((ratio, name) for name, ratio in ratios.items() if ratio < floor)
        listed = ", ".join(f"{name} {ratio:.2g}" for ratio, name in slow)
        yield f"Under {floor}x: {len(slow)} of {len(ratios)}" + (f" ({listed})" if slow else "")


def measure(name: str, scale: int, plan: Plan) -> Result:
    import plait  # Here, so that a missing plait is reported in words.

    model, feeds = to_model(operators.cases(scale)[name])
    serialised = model.SerializeToString()
    result = Result()
    try:
        start = time.perf_counter()
        program = plait.compile(serialised, threads=plan.threads)
        result.compile_seconds, awaits_call = time.perf_counter() - start, program.compilations == 0
        found, megabytes = added_megabytes(partial(program.run, feeds))
        if awaits_call:
            result.compile_seconds = time.perf_counter() - start
        result.kernels = len(program.kernels)
    except (plait.Error, MemoryError) as refusal:
        return Result(failure=f"refused with {type(refusal).__name__}: {refusal}")
    try:
        reference = open_session(serialised, plan.threads)
        expected, their_megabytes = added_megabytes(partial(reference, feeds))
    except Exception as error:  # Whatever stops a peer is no fault of plait's.
        result.remark = f"not checked; {report.peer_failure(REFERENCE, error)}"
        return result

    result.megabytes = [megabytes, their_megabytes]
    result.error, fault = _check(model, found, expected)
    if fault and (exact := _in_f64(model, feeds, expected)):
        result.remark = (
            f"checked in f64, from which {REFERENCE} is {compare(expected, exact, np.inf)[0]:.1e}"
        )
        result.error, fault = _check(model, found, exact)
    if fault:
        result.failure = f"wrong result: {fault}"
    elif plan.rounds:
        sides = partial(program.run, feeds), partial(reference, feeds)
        times = _interleave_for_a_while(sides, plan)
        result.seconds = dict(zip(("plait", REFERENCE), times, strict=True))
    return result


def _interleave_for_a_while(sides: Sequence[Callable[[], object]], plan: Plan) -> list[list[float]]:
    start = time.perf_counter()
    first = interleave(sides, 1, plan.clock)
    rounds = min(plan.rounds, int(TIMING_SECONDS / (time.perf_counter() - start)))
    later = interleave(sides, rounds - 1, plan.clock)
    return [one + others for one, others in zip(first, later, strict=True)]


def _check(model: onnx.ModelProto, found: Feeds, expected: Feeds) -> tuple[float, str | None]:
    nodes = model.graph.node
    if any(node.op_type in RANDOM for node in nodes):  # Only types and shapes can agree.
        found, expected = (
            {name: np.zeros_like(y) for name, y in side.items()} for side in (found, expected)
        )
    if any(attribute.name == "accuracy_level" for node in nodes for attribute in node.attribute):
        return compare(found, expected, INT8_TOLERANCE)
    is_f16 = any(y.dtype == np.float16 for y in expected.values())
    return compare(found, expected, F16_TOLERANCE if is_f16 else TOLERANCE)


def _in_f64(model: onnx.ModelProto, feeds: Feeds, like: Feeds) -> Feeds | None:
    """The peer's own results when it computes in f64, if it can: the error may be its own."""
    wide = onnx.ModelProto()
    wide.CopyFrom(model)
    _widen(wide.graph)
    given = {name: x.astype("f8") if x.dtype == "f4" else x for name, x in feeds.items()}
    try:
        results = open_session(wide.SerializeToString(), 1)(given)
    except Exception:  # It lacks many operators in f64.
        return None
    return {name: y.astype(like[name].dtype) for name, y in results.items()}


def _widen(graph: onnx.GraphProto) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            value.type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            elements = onnx.numpy_helper.to_array(tensor).astype("f8")
            tensor.CopyFrom(onnx.numpy_helper.from_array(elements, tensor.name))
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _widen(attribute.g)


def _measure_apart(name: str, scale: int, plan: Plan) -> Result:
    start = time.monotonic()
    result = report.apart(_measure_within_limits, name, scale, plan, imports=[__name__, "plait"])
    if result.failure and time.monotonic() - start >= MOST_SECONDS:
        return Result(failure=f"unfinished after {MOST_SECONDS} s")
    return result


def _measure_within_limits(name: str, scale: int, plan: Plan) -> Result:
    """So that a case whose cost explodes is a row of the table, and not the end of the machine."""
    most_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    signal.alarm(MOST_SECONDS)
    return measure(name, scale, plan)
