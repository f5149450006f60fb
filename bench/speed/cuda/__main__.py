"""Runs the checks on a GPU, and then times plait against PyTorch there.

The cases compile side by side, and are then timed one at a time. Whatever is unfinished when the
time is up is reported as such. The exit status tells of failures, and not of aims that were missed.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path

import plait
from bench.speed.cuda.cases import CASES
from bench.speed.cuda.checks import CHECKS, run_checks
from bench.speed.cuda.contest import Result, Settings, serve

CHECKS_SHARE = 0.35  # Of the time, if there are cases too.
SECONDS_TO_TIME_A_CASE = 6
SIDES = ["plait", "eager", "compiled", "compiled with graphs", "copy"]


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
    names = ", ".join([*CHECKS, *CASES])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these, of {names}")
    parser.add_argument("--seconds", type=float, default=450, help="for everything (default: 450)")
    parser.add_argument("--tests", default="", metavar="EXPRESSION", help="for pytest's -k")
    parser.add_argument("--no-tests", action="store_true", help="leave out all the checks")
    parser.add_argument("--no-torch-compile", action="store_true")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="all figures, with each kernel's time"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="at tiny sizes, with PyTorch on the CPU"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - CASES.keys() - CHECKS.keys():
        parser.error(f"there is no check or case {min(unknown)}")
    return options


def main() -> int:
    options = parse_arguments()
    start = time.monotonic()
    device = next(target for target in plait.targets() if target.name == "cuda")
    if not device.runs:
        print(f"cuda cannot run here: {device.reason}", file=sys.stderr)
        return 1
    names = options.names or [*CHECKS, *CASES]
    checks = [name for name in names if name in CHECKS and not options.no_tests]
    cases = [name for name in names if name in CASES]
    deadline = start + options.seconds * (CHECKS_SHARE if cases else 1)
    verdicts = run_checks(checks, options.tests, deadline)
    settings = Settings(
        "cuda",
        "cpu" if options.rehearse else "cuda",
        options.rehearse,
        not options.no_torch_compile,
    )
    results = run_benchmarks(cases, settings, start + options.seconds)

    print(f"\n{device.description}, after {time.monotonic() - start:.0f} s.")
    for name, outcome in verdicts.items():
        print(f"{name}: {outcome}")
    if results:
        print_table(results)
    if options.json:
        figures = {name: asdict(result) for name, result in results.items()}
        whole = {"version": 2, "device": device.description, "checks": verdicts, "cases": figures}
        options.json.write_text(json.dumps(whole, indent=1))
    passed = set(verdicts.values()) <= {"passed"}
    return 0 if passed and not any(result.failure for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
