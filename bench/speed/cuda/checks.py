"""What is checked on the GPU before anything is timed. The checks run side by side."""

import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import plait

ROOT = Path(__file__).parents[3]
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short"]
GRAPHS = 60


def _device_tests(only: str) -> list[str]:
    """Among them are those of `plait.ort`'s binding, and of saved libraries."""
    files = sorted((ROOT / "tests/python").rglob("test_*.py"))
    chosen = [str(file) for file in files if "from support.platforms " in file.read_text()]
    workers = min(len(os.sched_getaffinity(0)), 8)
    side_by_side = ["-n", str(workers)] if importlib.util.find_spec("xdist") else []
    return [*PYTEST, "-m", "device", "-k", only, *side_by_side, *chosen]


def _sanitizer(tool: str) -> list[str]:
    schedules = Path(plait.__file__).parents[2] / "tests/plait_device_tests"
    sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
    return [*sanitizer, str(schedules), "--gtest_brief=1", "--gtest_filter=*/Schedule.*"]


# Each command, from the expression for pytest's -k.
CHECKS: dict[str, Callable[[str], list[str]]] = {
    "tests": _device_tests,
    "pytorch": lambda only: [*PYTEST, "-k", only, "tests/pytorch/on_cuda.py"],
    "differential": lambda _: [
        *(sys.executable, "-m", "differential"),
        *("--target=cuda", f"--graphs={GRAPHS}", "--no-shrinking"),
    ],
    "memcheck": lambda _: _sanitizer("memcheck"),
    "racecheck": lambda _: _sanitizer("racecheck"),
}


def _environment(name: str) -> dict[str, str]:
    folders = [str(ROOT / "tests/python"), *sys.path]
    settings = {"PLAIT_TEST_PLATFORMS": "cuda", "PLAIT_TEST_TARGET": "cuda"}
    if name == "memcheck":
        settings["PLAIT_SEPARATE_BUFFERS"] = "1"
    return os.environ | settings | {"PYTHONPATH": os.pathsep.join(folders)}


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run_checks(names: list[str], only: str, deadline: float) -> dict[str, str]:
    """Each one's verdict. Its output is printed as it ends."""
    verdicts, running = {}, {}
    with ExitStack() as stack:
        for name in names:
            log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            try:
                process = subprocess.Popen(
                    CHECKS[name](only),
                    cwd=ROOT,
                    env=_environment(name),
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    process_group=0,
                )
            except FileNotFoundError as error:
                verdicts[name] = f"not run: {error.filename} is missing"
                continue
            stack.callback(_stop, process)
            running[name] = process, log
        for name, (process, log) in running.items():
            try:
                status = process.wait(max(deadline - time.monotonic(), 0))
                verdicts[name] = "passed" if status == 0 else "FAILED"
            except subprocess.TimeoutExpired:
                verdicts[name] = "not finished in time"
            log.seek(0)
            print(f"== {name}: {verdicts[name]}\n{log.read()}", flush=True)
    return verdicts
