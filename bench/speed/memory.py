"""Peak memory. Neither side is imported until it is measured, so that its library counts too."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.models.feeds import Feeds, Run
from bench.models.workloads import Workload

RUNS = 3


def peak_megabytes(is_plait: bool, workload: Workload, path: Path, threads: int) -> float:
    """The most resident memory while plait or ONNX Runtime runs, in a process of its own."""
    feeds = workload.inputs(np.random.default_rng(0))
    before = _megabytes("VmRSS")
    run = _load(is_plait, path, threads)
    _forget_the_peak()
    for _ in range(RUNS):
        workload.perform(run, feeds)
    return _megabytes("VmHWM") - before


def added_megabytes(run: Callable[[], Feeds]) -> tuple[Feeds, float]:
    """Its outputs, and the most that it adds to the resident memory."""
    _forget_the_peak()
    before = _megabytes("VmRSS")
    return run(), _megabytes("VmHWM") - before


def _forget_the_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def _load(is_plait: bool, path: Path, threads: int) -> Run:
    if is_plait:
        import plait

        return plait.compile(path, threads=threads, cache=False).run
    from bench.reference import open_session

    return open_session(path, threads)


def _megabytes(entry: str) -> float:
    found = re.search(rf"{entry}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) * 1024 / 1e6
