"""Times several sides in turns.

A shared machine's speed drifts by more than the differences of interest, so the result is the ratio
of neighbouring turns, never a ratio of times taken minutes apart.
"""

import statistics
import time
from collections.abc import Callable, Sequence

TURN_SECONDS = 0.1
QUIET_SECONDS, LONGEST_PAUSE_SECONDS = 0.015, 0.5

Clock = Callable[[], float]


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
    wait_for_quiet()
    times: list[float] = []
    deadline = clock() + TURN_SECONDS
    while (start := clock()) < deadline or not times:
        run()
        times.append(clock() - start)
    # The first run wakes the threads and refills the caches, which a long one does not notice.
    return statistics.median(times[1:] or times)


def wait_for_quiet() -> None:
    """Until the last side's threads have stopped spinning."""
    for _ in range(round(LONGEST_PAUSE_SECONDS / QUIET_SECONDS)):
        before = time.process_time()
        time.sleep(QUIET_SECONDS)
        if time.process_time() - before < QUIET_SECONDS / 10:
            return
