"""Checks one workload against ONNX Runtime, then times plait and its peers in turns."""

import time
from dataclasses import dataclass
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

PEERS_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Plan:
    threads: int
    rounds: int
    peers: tuple[str, ...] = (REFERENCE,)
    clock: Clock = time.perf_counter


def measure(workload: Workload, path: Path, plan: Plan) -> Result:
    import plait  # Here, so that models can be exported before plait is built.

    reference = open_session(path, plan.threads)
    result = Result()
    try:
        start = time.perf_counter()
        program = plait.compile(path, threads=plan.threads, cache=False)
        result.compile_seconds = time.perf_counter() - start

        for case, inputs in {"the timed inputs": workload.inputs, **workload.also_checked}.items():
            feeds = inputs(np.random.default_rng(0))
            error, fault = _check(workload, feeds, program.run, reference)
            result.error = max(error, result.error or 0.0)
            if fault:
                result.failure = f"wrong at {case}: {fault}"
                return result
        result.kernels = len(program.kernels)

        if plan.rounds:
            feeds = workload.inputs(np.random.default_rng(0))
            peers, result.remark = _open_peers(workload, path, plan, feeds, reference)
            sides = {"plait": program.run, **peers}
            work = [partial(workload.perform, run, feeds) for run in sides.values()]
            times = interleave(work, plan.rounds, plan.clock)
            for side, seconds in zip(sides, times, strict=True):
                result.seconds[side] = [total / workload.steps for total in seconds]
    except plait.Error as refusal:
        result.failure = f"refused with {type(refusal).__name__}: {refusal}"
    return result


def _check(workload: Workload, feeds: Feeds, ours: Run, reference: Run) -> tuple[float, str | None]:
    found, expected = workload.perform(ours, feeds), workload.perform(reference, feeds)
    if workload.original is None:
        return compare(found, expected, workload.tolerance)
    original = workload.perform(open_session(model_path(workload.original), 1), feeds)
    error, _, fault = compare_quantized(found, expected, original)
    return error, fault


def _open_peers(
    workload: Workload, path: Path, plan: Plan, feeds: Feeds, reference: Run
) -> tuple[dict[str, Run], str]:
    """Those that can run the workload, and what there is to say of them."""
    peers = {REFERENCE: reference} if REFERENCE in plan.peers else {}
    remarks = []
    for name in (name for name in plan.peers if name != REFERENCE):
        try:
            run = PEERS[name](workload, path, plan.threads, feeds)
            if run is None:
                continue
            found = workload.perform(run, feeds)
        except Exception as error:  # Whatever stops a peer is no fault of plait's.
            remarks.append(peer_failure(name, error))
            continue
        peers[name] = run
        _, fault = compare(found, workload.perform(reference, feeds), PEERS_TOLERANCE)
        if fault and workload.original is None:
            remarks.append(f"{name} differs from {REFERENCE}")
    return peers, "; ".join(remarks)
