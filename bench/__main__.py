"""Checks plait against ONNX Runtime on real models, times both, and prints a Markdown table."""

import argparse
import multiprocessing
import os
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import onnxruntime

from bench.measure import Result, measure
from bench.models import model_path
from bench.workloads import WORKLOADS

CHECK_COLUMNS = ["Workload", "Result", "Relative L2", "Kernels", "Compile s"]
TIME_COLUMNS = ["plait ms", "ORT ms", "Speed-up", "Range over rounds"]


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    paths = {name: model_path(WORKLOADS[name].model) for name in options.workloads}
    if options.export_only:
        print(*dict.fromkeys(paths.values()), sep="\n")
        return 0
    if find_spec("plait") is None:
        print("plait is not installed: run `pip install .`, or use `make bench`", file=sys.stderr)
        return 1

    rounds = 0 if options.check_only else options.rounds
    columns = CHECK_COLUMNS + (TIME_COLUMNS if rounds else [])
    print(f"{_processor()}; threads: {options.threads}; ONNX Runtime {onnxruntime.__version__}\n")
    _print_row(columns)
    _print_row(["---"] * len(columns))
    failures = []
    for name, path in paths.items():
        result = _measure_apart(name, path, options.threads, rounds)
        _print_row([name, *_cells(result)][: len(columns)])
        if result.failure:
            failures.append(f"{name}: {result.failure}")
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)} (all)"
    )
    cpus = len(os.sched_getaffinity(0))
    parser.add_argument("--threads", type=int, default=cpus, help=f"for each side ({cpus})")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each side (7)")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--check-only", action="store_true", help="compare outputs, but time nothing")
    only.add_argument("--export-only", action="store_true", help="prepare and list the model files")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is named {', '.join(unknown)}; there are {', '.join(WORKLOADS)}")
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    options.workloads = options.workloads or list(WORKLOADS)
    return options


def _measure_apart(name: str, path: Path, threads: int, rounds: int) -> Result:
    """In a fresh process, so that no workload inherits another's threads, memory or crash."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            return process.submit(measure, WORKLOADS[name], path, threads, rounds).result()
        except BrokenProcessPool:
            return Result(failure="crashed")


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


if __name__ == "__main__":
    sys.exit(main())
