"""Runs the CUDA tests, and then times plait against PyTorch on the same GPU.

The cases compile side by side, and are then timed one at a time. Whatever is unfinished when the
time is up is reported as such. The exit status tells of failures, and not of aims that were missed.
"""

import argparse
import importlib.util
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path

import plait
from bench.speed.cuda.cases import CASES
from bench.speed.cuda.contest import Result, Settings, serve

ROOT = Path(__file__).parents[3]
TESTS_SHARE = 0.3  # Of the time.
SECONDS_TO_TIME_A_CASE = 6
SIDES = ["plait", "eager", "compiled", "compiled with graphs", "copy"]


def run_tests(seconds: float, only: str) -> bool:
    folder = ROOT / "tests/python"
    files = [
        str(file)
        for file in sorted(folder.rglob("test_*.py"))
        if "from support.platforms " in file.read_text()
    ]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-m",
        "device",
        "-k",
        only,
        *files,
    ]
    if importlib.util.find_spec("xdist") is not None:
        command += ["-n", str(min(len(os.sched_getaffinity(0)), 8))]
    environment = os.environ | {"PLAIT_TEST_PLATFORMS": "cuda"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, process_group=0) as tests:
        try:
            return tests.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            print(f"\nThe tests were stopped after {seconds:.0f} s.")
            return False
        finally:
            with suppress(ProcessLookupError):
                os.killpg(tests.pid, signal.SIGKILL)


def receive(child: Connection, deadline: float) -> Result:
    try:
        if child.poll(max(deadline - time.monotonic(), 0)):
            result: Result = child.recv()
            return result
    except EOFError:
        return Result(failure="its process died")
    return Result(failure="not finished in time")


def run_benchmarks(names: list[str], settings: Settings, deadline: float) -> dict[str, Result]:
    context = multiprocessing.get_context("spawn")
    # Left alone, each case's torch.compile would start a process for every core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    processes, children, results = {}, {}, {}
    try:
        for name in names:
            children[name], parent = context.Pipe()
            processes[name] = context.Process(target=serve, args=(name, settings, parent))
            processes[name].start()
            parent.close()
        for name in names:
            results[name] = receive(children[name], deadline - SECONDS_TO_TIME_A_CASE * len(names))
            print(f"{name}: {results[name].failure or 'ready'}", file=sys.stderr)
            if results[name].failure:
                processes[name].kill()
        for name in names:
            if not results[name].failure:
                children[name].send("measure")
                results[name] = receive(children[name], deadline)
                processes[name].join(timeout=3)  # Its end would disturb the next one's timing.
    finally:
        for process in processes.values():
            process.kill()
    return results


def verdict(name: str, result: Result) -> str:
    case, seconds = CASES[name], result.seconds
    sides = ["compiled", "compiled with graphs"] if case.rival == "torch.compile" else [case.rival]
    rivals = [seconds[side] for side in sides if side in seconds]
    if result.failure or not rivals:
        return result.failure or f"{case.rival} was not run"
    share = min(rivals) / seconds["plait"]
    rate = f"{result.bytes_moved / seconds['plait'] / 1e9:.0f} GB/s, " if result.bytes_moved else ""
    outcome = "met" if share >= case.aim else "missed"
    return f"{rate}{share:.0%} of {case.rival}'s speed (aim {case.aim:.0%}: {outcome})"


def print_table(results: dict[str, Result]) -> None:
    rows = [["ms", *SIDES, "error", "compile s", ""]]
    for name, result in results.items():
        times = [
            f"{1e3 * result.seconds[side]:.3f}" if side in result.seconds else "" for side in SIDES
        ]
        error = "" if result.error is None else f"{result.error:.0e}"
        compiling = "" if result.compile_seconds is None else f"{result.compile_seconds:.1f}"
        rows.append([name, *times, error, compiling, verdict(name, result).partition("\n")[0]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *middle, last in rows:
        cells = (cell.rjust(width) for cell, width in zip(middle, widths[1:], strict=False))
        print(first.ljust(widths[0]), *cells, last, sep="  ")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.speed.cuda", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--seconds", type=float, default=420, help="for everything (default: 420)")
    parser.add_argument("--tests", default="", metavar="EXPRESSION", help="for pytest's -k")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--no-torch-compile", action="store_true")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="all figures, with each kernel's time"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="at tiny sizes, with PyTorch on the CPU"
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}")
    return options


def main() -> int:
    options = parse_arguments()
    start = time.monotonic()
    device = next(target for target in plait.targets() if target.name == "cuda")
    if not device.runs:
        print(f"cuda cannot run here: {device.reason}", file=sys.stderr)
        return 1
    passed = options.no_tests or run_tests(TESTS_SHARE * options.seconds, options.tests)
    settings = Settings(
        "cuda",
        "cpu" if options.rehearse else "cuda",
        options.rehearse,
        not options.no_torch_compile,
    )
    results = run_benchmarks(options.cases or list(CASES), settings, start + options.seconds)

    tests = "not run" if options.no_tests else "passed" if passed else "FAILED"
    print(f"\n{device.description}, after {time.monotonic() - start:.0f} s. Tests: {tests}.")
    print_table(results)
    if options.json:
        cases = {name: asdict(result) for name, result in results.items()}
        figures = {"version": 1, "device": device.description, "tests": tests, "cases": cases}
        options.json.write_text(json.dumps(figures, indent=1))
    return 0 if passed and not any(result.failure for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
