"""Checks a case against ONNX Runtime, and times the two."""

import time
from functools import partial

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
from bench.speed.sweep import F16_TOLERANCE, time_for_a_while

INT8_TOLERANCE = 2e-2  # For a product that may round its activations to 8 bits.
RANDOM = {"Multinomial", "RandomNormalLike"}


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
        sides = {"plait": partial(program.run, feeds), REFERENCE: partial(reference, feeds)}
        result.seconds = time_for_a_while(sides, plan)
    return result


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
