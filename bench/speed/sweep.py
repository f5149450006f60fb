"""A table of many small cases, each measured in a process of its own, and its summary."""

import os
import resource
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from statistics import geometric_mean

from bench import report
from bench.result import EAGER, INDUCTOR, REFERENCE, Result
from bench.speed import operators
from bench.speed.measure import Plan
from plait._timing import interleave

FLOORS = (0.9, 0.5)
MOST_SECONDS = 120  # For all of a case.
TIMING_SECONDS = 5  # A slow case gets fewer rounds.
F16_TOLERANCE = 3e-3


@dataclass(frozen=True)
class Group:
    """Its package has `cases(scale)`, and in `contest` it has `measure(name, scale, plan)`."""

    package: str
    peers: tuple[str, ...]  # Results are checked against the first.

    def names(self) -> list[str]:
        return list(import_module(self.package).cases())

    def measure(self, name: str, scale: int, plan: Plan) -> Result:
        result: Result = import_module(f"{self.package}.contest").measure(name, scale, plan)
        return result


GROUPS = {
    "operators": Group("bench.speed.operators", (REFERENCE,)),
    "aten": Group("bench.speed.aten", (EAGER, INDUCTOR)),
}


def run(group: Group, names: list[str], scale: int, plan: Plan, has_memory: bool) -> int:
    """Prints a table and its summary, and returns the exit status."""
    results: dict[str, Result] = {}

    def each_result() -> Iterator[tuple[str, Result]]:
        for name in names:
            results[name] = _measure_apart(group, name, scale, plan)
            yield name, results[name]

    layout = report.Layout(
        plan.peers if plan.rounds else (), has_memory, has_remarks=True, reference=group.peers[0]
    )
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


def time_for_a_while(
    sides: Mapping[str, Callable[[], object]], plan: Plan
) -> dict[str, list[float]]:
    calls, start = list(sides.values()), time.perf_counter()
    first = interleave(calls, 1, plan.clock)
    rounds = min(plan.rounds, int(TIMING_SECONDS / (time.perf_counter() - start)))
    later = interleave(calls, rounds - 1, plan.clock)
    return {side: one + others for side, one, others in zip(sides, first, later, strict=True)}


def _measure_apart(group: Group, name: str, scale: int, plan: Plan) -> Result:
    start = time.monotonic()
    setup = ["bench.speed.inductor_setup"] if INDUCTOR in plan.peers and plan.rounds else []
    imports = [*setup, f"{group.package}.contest", "plait"]
    result = report.apart(_measure_within_limits, group, name, scale, plan, imports=imports)
    if result.failure and time.monotonic() - start >= MOST_SECONDS:
        return Result(failure=f"unfinished after {MOST_SECONDS} s")
    return result


def _measure_within_limits(group: Group, name: str, scale: int, plan: Plan) -> Result:
    """So that a case whose cost explodes is a row of the table, and not the end of the machine."""
    most_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    signal.alarm(MOST_SECONDS)
    return group.measure(name, scale, plan)
