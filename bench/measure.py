"""Checks one workload against ONNX Runtime, then times the two in turns.

A shared machine's speed drifts by more than the differences of interest, so the result is the ratio
of neighbouring turns, never a ratio of times taken minutes apart.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime

from bench.workloads import Feeds, Workload

TOLERANCE = 1e-4
MOST_ERROR_RATIO = 1.1  # Of a quantized model, to the peer's.
TURN_SECONDS = 0.5
FEWEST_RUNS_IN_A_TURN = 3
PAUSE_SECONDS = 0.3  # For the other side's threads to stop spinning.


@dataclass
class Result:
    failure: str | None = None
    compile_seconds: float | None = None
    kernels: int | None = None
    error: float | None = None  # The largest, over all outputs and inputs.
    remark: str = ""
    rounds: list[tuple[float, float]] = field(default_factory=list)  # Seconds: plait's, the peer's.


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors.
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def measure(workload: Workload, path: Path, threads: int, rounds: int) -> Result:
    import plait  # Here, so that models can be exported before plait is built.

    session = open_session(path, threads)
    names = [output.name for output in session.get_outputs()]

    result = Result()
    try:
        start = time.perf_counter()
        program = plait.compile(path, threads=threads)
        result.compile_seconds = time.perf_counter() - start
        result.kernels = len(program.kernels)

        for case, inputs in {"the timed inputs": workload.inputs, **workload.also_checked}.items():
            feeds = inputs(np.random.default_rng(0))
            expected = dict(zip(names, session.run(names, feeds), strict=True))
            error, fault = compare(program.run(feeds), expected)
            result.error = max(error, result.error or 0.0)
            if fault:
                result.failure = f"wrong at {case}: {fault}"
                return result

        feeds = workload.inputs(np.random.default_rng(0))
        result.rounds = interleave(
            lambda: program.run(feeds), lambda: session.run(names, feeds), rounds
        )
    except plait.Error as refusal:
        result.failure = f"refused with {type(refusal).__name__}: {refusal}"
    return result


def compare(actual: Feeds, expected: Feeds, limit: float = TOLERANCE) -> tuple[float, str | None]:
    """The largest relative L2 error of any output, and what is wrong, if anything is."""
    if list(actual) != list(expected):
        return np.inf, f"the outputs are {list(actual)}, not {list(expected)}"
    worst = 0.0
    for name, right in expected.items():
        found = actual[name]
        if (found.dtype, found.shape) != (right.dtype, right.shape):
            return np.inf, f"{name} is {found.dtype}{found.shape}, not {right.dtype}{right.shape}"
        if right.dtype.kind != "f" and not np.array_equal(found, right):
            return np.inf, f"{name} is {found}, not {right}"
        exact = right.astype(np.float64)
        error = float(np.linalg.norm(found - exact) / (np.linalg.norm(exact) or 1.0))
        if not np.isfinite(error):
            return np.inf, f"{name} is not finite"
        if error > limit:
            return error, f"{name} is off by {error:.1e}, and the limit is {limit:.0e}"
        worst = max(worst, error)
    return worst, None


def compare_quantized(
    ours: Feeds, peers: Feeds, original: Feeds
) -> tuple[float, float, str | None]:
    """Each side's relative L2 error over all outputs together, and what is wrong, if anything."""
    _, fault = compare(ours, peers, limit=np.inf)
    if fault:
        return np.inf, np.inf, fault

    def flat(results: Feeds) -> np.ndarray:
        return np.concatenate([output.ravel() for output in results.values()], dtype=np.float64)

    exact = flat(original)
    error, peers_error = (
        float(np.linalg.norm(flat(side) - exact) / np.linalg.norm(exact)) for side in (ours, peers)
    )
    if error > MOST_ERROR_RATIO * peers_error:
        fault = f"it is {error:.3g} from the f32 model, and ONNX Runtime is {peers_error:.3g}"
    return error, peers_error, fault


def interleave(
    ours: Callable[[], object], theirs: Callable[[], object], rounds: int
) -> list[tuple[float, float]]:
    """The seconds that each side takes, in each round. They take turns to go first."""
    times = []
    for number in range(rounds):
        order = (ours, theirs) if number % 2 == 0 else (theirs, ours)
        seconds = {side: _turn(side) for side in order}
        times.append((seconds[ours], seconds[theirs]))
    return times


def _turn(run: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    run()  # Wakes the threads and refills the caches.
    times: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while len(times) < FEWEST_RUNS_IN_A_TURN or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
