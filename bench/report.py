"""What the commands share: their options, a process for each workload, and the table."""

import argparse
import multiprocessing
import os
import platform
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TypeVar

import onnxruntime

from bench.result import EAGER, REFERENCE, RIVALS, Result

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Layout:
    """The columns beyond those of the check."""

    peers: tuple[str, ...] = ()
    has_memory: bool = False
    has_remarks: bool = False
    reference: str = REFERENCE


def command_line(
    name: str, about: str, workloads: Collection[str], default: list[str] | None = None
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=name, description=about)
    parser.add_argument(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        default=default or list(workloads),
        help=f"any of {', '.join(workloads)} ({' '.join(default or ['all'])})",
    )
    cpus = len(os.sched_getaffinity(0))
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[cpus], help=f"a table for each ({cpus})"
    )
    parser.add_argument("--rounds", type=int, default=15, help="turns for each side (15)")
    return parser


def parse(
    parser: argparse.ArgumentParser, arguments: list[str] | None, workloads: Collection[str]
) -> argparse.Namespace:
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.workloads if name not in workloads]:
        parser.error(f"no workload is named {', '.join(unknown)}; there are {', '.join(workloads)}")
    if min(*options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    return options


def in_fresh_process(
    work: Callable[..., _Answer], *arguments: object, imports: Sequence[str] = ()
) -> _Answer:
    """So that no workload inherits another's threads, memory, crash or compiled programs.

    Modules that are slow to load, and the same for all workloads, may be named as `imports`.
    """
    multiprocessing.set_forkserver_preload(list(imports))
    start = multiprocessing.get_context("forkserver" if imports else "spawn")
    with (
        TemporaryDirectory() as empty,
        ProcessPoolExecutor(1, start, os.putenv, ("PLAIT_CACHE_DIR", empty)) as process,
    ):
        return process.submit(work, *arguments).result()


def apart(
    measure: Callable[..., Result], *arguments: object, imports: Sequence[str] = ()
) -> Result:
    try:
        return in_fresh_process(measure, *arguments, imports=imports)
    except BrokenProcessPool:
        return Result(failure="crashed")


def heading(threads: int, reference: str = REFERENCE) -> str:
    machine = f"{_processor()}; threads: {threads}"
    if reference == EAGER:
        return f"{machine}; PyTorch {version('torch')}"
    return f"{machine}; ONNX Runtime {onnxruntime.__version__}"


def print_table(results: Iterable[tuple[str, Result]], threads: int, layout: Layout) -> int:
    """Prints each result as it comes, then the failures, and returns the exit status."""
    if find_spec("plait") is None:
        print("plait is not installed: run `pip install .`, or use `make`", file=sys.stderr)
        return 1
    columns = ["Workload", *(title for title, _ in _cells(Result(), layout))]
    print(f"{heading(threads, layout.reference)}\n")
    print_row(columns)
    print_row(["---"] * len(columns))
    failures = []
    for name, result in results:
        print_row([name, *(text for _, text in _cells(result, layout))])
        if result.failure:
            failures.append(f"{name}: {result.failure}")
    print()
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _cells(result: Result, layout: Layout) -> list[tuple[str, str]]:
    """Each column's title, and its text for this result."""

    def figure(value: float | None, spec: str) -> str:
        return "" if value is None else format(value, spec)

    def milliseconds(side: str) -> tuple[str, str]:
        seconds = result.seconds.get(side)
        value = 1000 * median(seconds) if seconds else None
        return f"{side} ms", figure(value, ".2g" if value and value < 0.1 else ".2f")

    cells = [
        ("Result", f"**{result.failure.split()[0]}**" if result.failure else "ok"),
        ("Relative L2", figure(result.error, ".1e")),
        ("Kernels", figure(result.kernels, "d")),
        ("Compile s", figure(result.compile_seconds, ".2f")),
        *([milliseconds("plait")] if layout.peers else []),
    ]
    for peer in layout.peers:
        ratios = result.speed_ups(peer)
        text = f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})" if ratios else ""
        cells += [milliseconds(peer), ("Speed-up (range)", text)]
        if peer in RIVALS and layout.reference == REFERENCE != peer:
            cells.append(("Its relative L2", figure(result.peers_errors.get(peer), ".1e")))
    if len(set(layout.peers) & set(RIVALS)) > 1:
        cells.append(("Against the fastest", figure(result.least_speed_up(), ".2f")))
    if layout.has_memory:
        sizes = [f"{size:.0f}" for size in result.megabytes] or ["", ""]
        cells += zip(["plait MB", f"{layout.reference} MB"], sizes, strict=True)
    return [*cells, ("Remark", result.remark)] if layout.has_remarks else cells


def peer_failure(peer: str, error: Exception) -> str:
    """A remark that fits in a cell."""
    first_line = str(error).strip().partition("\n")[0].replace("|", "/")
    return f"{peer} failed: {first_line[:100]}"


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _processor() -> str:
    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return named[1] if named else platform.machine()
