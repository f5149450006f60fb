"""Checks one workload against ONNX Runtime, then times plait and its peers in turns.

A shared machine's speed drifts by more than the differences of interest, so the result is the ratio
of neighbouring turns, never a ratio of times taken minutes apart.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from bench.models import model_path
from bench.peers import PEERS, REFERENCE, RIVALS, open_session
from bench.workloads import TOLERANCE, Feeds, Run, Workload

MOST_ERROR_RATIO = 1.1  # Of a quantized model, to the peer's.
PEERS_TOLERANCE = 1e-3
TURN_SECONDS = 0.1
QUIET_SECONDS, LONGEST_PAUSE_SECONDS = 0.015, 0.5

Clock = Callable[[], float]


@dataclass(frozen=True)
class Plan:
    threads: int
    rounds: int
    peers: tuple[str, ...] = (REFERENCE,)
    clock: Clock = time.perf_counter


@dataclass
class Result:
    failure: str | None = None
    compile_seconds: float | None = None
    kernels: int | None = None
    error: float | None = None  # The largest, over all outputs and inputs.
    remark: str = ""
    seconds: dict[str, list[float]] = field(default_factory=dict)  # By side, in each round.
    megabytes: list[float] = field(default_factory=list)  # plait's, and ONNX Runtime's.

    def speed_ups(self, peer: str) -> list[float]:
        """One for each round; none if the peer did not run."""
        pairs = zip(self.seconds.get("plait", []), self.seconds.get(peer, []), strict=False)
        return [theirs / ours for ours, theirs in pairs]

    def least_speed_up(self) -> float | None:
        """The median over the rounds, against the fastest peer."""
        ratios = [statistics.median(some) for peer in RIVALS if (some := self.speed_ups(peer))]
        return min(ratios, default=None)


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
            first_line = str(error).strip().partition("\n")[0].replace("|", "/")
            remarks.append(f"{name} failed: {first_line[:100]}")
            continue
        peers[name] = run
        _, fault = compare(found, workload.perform(reference, feeds), PEERS_TOLERANCE)
        if fault and workload.original is None:
            remarks.append(f"{name} differs from {REFERENCE}")
    return peers, "; ".join(remarks)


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
    sides: Sequence[Callable[[], object]], rounds: int, clock: Clock = time.perf_counter
) -> list[list[float]]:
    """For each side, the seconds that it takes in each round. They take turns to go first."""
    times: list[list[float]] = [[] for _ in sides]
    for number in range(rounds):
        for turn in range(len(sides)):
            side = (number + turn) % len(sides)
            times[side].append(_turn(sides[side], clock))
    return times


def _turn(run: Callable[[], object], clock: Clock) -> float:
    _wait_for_quiet()
    times: list[float] = []
    deadline = clock() + TURN_SECONDS
    while (start := clock()) < deadline or not times:
        run()
        times.append(clock() - start)
    # The first run wakes the threads and refills the caches, which a long one does not notice.
    return statistics.median(times[1:] or times)


def _wait_for_quiet() -> None:
    """Until the last side's threads have stopped spinning."""
    for _ in range(round(LONGEST_PAUSE_SECONDS / QUIET_SECONDS)):
        before = time.process_time()
        time.sleep(QUIET_SECONDS)
        if time.process_time() - before < QUIET_SECONDS / 10:
            return
