"""What the two commands share: their options, a process for each workload, and the table."""

import argparse
import multiprocessing
import os
import platform
import re
import sys
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import onnxruntime

from bench.measure import Result

CHECK_COLUMNS = ["Workload", "Result", "Relative L2", "Kernels", "Compile s"]
TIME_COLUMNS = ["plait ms", "ORT ms", "Speed-up", "Range over rounds"]


def command_line(name: str, about: str, workloads: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=name, description=about)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(workloads)} (all)"
    )
    cpus = len(os.sched_getaffinity(0))
    parser.add_argument("--threads", type=int, default=cpus, help=f"for each side ({cpus})")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each side (7)")
    return parser


def parse(
    parser: argparse.ArgumentParser, arguments: list[str] | None, workloads: Collection[str]
) -> argparse.Namespace:
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.workloads if name not in workloads]:
        parser.error(f"no workload is named {', '.join(unknown)}; there are {', '.join(workloads)}")
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    options.workloads = options.workloads or list(workloads)
    return options


def apart(measure: Callable[..., Result], *arguments: object) -> Result:
    """In a fresh process, so that no workload inherits another's threads, memory or crash."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            return process.submit(measure, *arguments).result()
        except BrokenProcessPool:
            return Result(failure="crashed")


def print_table(
    results: Iterable[tuple[str, Result]], threads: int, is_timed: bool, has_remarks: bool = False
) -> int:
    """Prints each result as it comes, then the failures, and returns the exit status."""
    if find_spec("plait") is None:
        print("plait is not installed: run `pip install .`, or use `make`", file=sys.stderr)
        return 1
    columns = CHECK_COLUMNS + TIME_COLUMNS * is_timed
    print(f"{_processor()}; threads: {threads}; ONNX Runtime {onnxruntime.__version__}\n")
    _print_row(columns + ["Remark"] * has_remarks)
    _print_row(["---"] * (len(columns) + has_remarks))
    failures = []
    for name, result in results:
        _print_row([name, *_cells(result)][: len(columns)] + [result.remark] * has_remarks)
        if result.failure:
            failures.append(f"{name}: {result.failure}")
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _cells(result: Result) -> list[str]:
    verdict = f"**{result.failure.split()[0]}**" if result.failure else "ok"
    figures = [(result.error, ".1e"), (result.kernels, "d"), (result.compile_seconds, ".2f")]
    cells = [verdict, *("" if value is None else format(value, spec) for value, spec in figures)]
    if not result.rounds:
        return cells + [""] * len(TIME_COLUMNS)
    ratios = [theirs / ours for ours, theirs in result.rounds]
    times = [f"{1000 * median(side):.2f}" for side in zip(*result.rounds, strict=True)]
    return [*cells, *times, f"{median(ratios):.2f}", f"{min(ratios):.2f}-{max(ratios):.2f}"]


def _print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _processor() -> str:
    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return named[1] if named else platform.machine()
