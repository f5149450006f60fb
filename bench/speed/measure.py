"""Checks one workload against ONNX Runtime, then times plait and its peers in turns."""

import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bench.models import model_path
from bench.models.feeds import Feeds, Run
from bench.models.workloads import Workload
from bench.reference import compare, compare_quantized, open_session
from bench.report import peer_failure
from bench.result import REFERENCE, Result
from bench.speed.peers import PEERS
from plait._timing import Clock, interleave

# With 8 bits to a number, only a gross fault can be told from rounding.
NARROW_TOLERANCE = 0.2


@dataclass(frozen=True)
class Plan:
    threads: int
    rounds: int
    peers: tuple[str, ...] = (REFERENCE,)
    clock: Clock = time.perf_counter
    precision: str = "f32"


def measure(workload: Workload, path: Path, plan: Plan) -> Result:
    import plait  # Here, so that models can be exported before plait is built.

    reference = open_session(path, plan.threads)
    result = Result()
    try:
        start = time.perf_counter()
        program = plait.compile(path, threads=plan.threads, precision=plan.precision, cache=False)
        result.compile_seconds = time.perf_counter() - start

        checked = workload if plan.precision == "f32" else _narrowed(workload)
        for case, inputs in {"the timed inputs": checked.inputs, **checked.also_checked}.items():
            feeds = inputs(np.random.default_rng(0))
            error, fault = _check(checked, feeds, program.run, reference)
            result.error = max(error, result.error or 0.0)
            if fault:
                result.failure = f"wrong at {case}: {fault}"
                return result
        result.kernels = len(program.kernels)

        if plan.rounds:
            feeds = workload.inputs(np.random.default_rng(0))
            peers = _open_peers(workload, path, plan, feeds, reference, result)
            sides = {"plait": program.run, **peers}
            work = [partial(workload.perform, run, feeds) for run in sides.values()]
            times = interleave(work, plan.rounds, plan.clock)
            for side, seconds in zip(sides, times, strict=True):
                result.seconds[side] = [total / workload.steps for total in seconds]
    except plait.Error as refusal:
        result.failure = f"refused with {type(refusal).__name__}: {refusal}"
    return result


def _narrowed(workload: Workload) -> Workload:
    """What a side that rounds is compared on: one step, since it may go on to other tokens."""
    return replace(workload, also_checked={}, tolerance=NARROW_TOLERANCE, steps=1)


def _check(workload: Workload, feeds: Feeds, ours: Run, reference: Run) -> tuple[float, str | None]:
    found, expected = workload.perform(ours, feeds), workload.perform(reference, feeds)
    if workload.original is None:
        return compare(found, expected, workload.tolerance)
    original = workload.perform(open_session(model_path(workload.original), 1), feeds)
    error, _, fault = compare_quantized(found, expected, original)
    return error, fault


def _open_peers(
    workload: Workload, path: Path, plan: Plan, feeds: Feeds, reference: Run, result: Result
) -> dict[str, Run]:
    """Those that can run the workload. Their errors, and their failures, go in the result."""
    peers = {REFERENCE: reference} if REFERENCE in plan.peers else {}
    remarks = []
    for name in (name for name in plan.peers if name != REFERENCE):
        try:
            run = PEERS[name](workload, path, plan.threads, feeds)
            if run is None:
                continue
            result.peers_errors[name], fault = _check(_narrowed(workload), feeds, run, reference)
        except Exception as error:  # Whatever stops a peer is no fault of plait's.
            remarks.append(peer_failure(name, error))
            continue
        peers[name] = run
        if fault:
            remarks.append(f"{name} differs from {REFERENCE}")
    result.remark = "; ".join(remarks)
    return peers
