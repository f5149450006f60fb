"""How long Ctrl-C takes to stop a run or a compile.

    python -m bench.speed.interruption [MODEL.onnx ...]

Each piece of work is done again and again, and gets SIGINT at a different moment each time.
"""

import argparse
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import plait

RUNS = {
    "a product of matrices": ("y[i, k] = sum(j, x[i, j] * x[j, k])", (12_000, 12_000)),
    "distances between rows": ("y[i, k] = sum(j, abs(x[i, j] - x[k, j]))", (12_000, 4_000)),
    "a sum over all pairs": ("y[i] = sum(j, abs(x[i, 0] - x[j, 0]))", (2_000_000, 1)),
    "a loop": ("y = for t < m * m, v = x { w[i, j] = v[i, j] + 1.0\n yield w }", (100_000, 1)),
}


def delay(work: Callable[[], object], moment: float) -> float | None:
    """Seconds from the signal to KeyboardInterrupt, or None if the work ends before the moment."""
    timer = threading.Timer(moment, os.kill, [os.getpid(), signal.SIGINT])
    start = time.perf_counter()
    try:
        timer.start()
        work()
        timer.cancel()
        timer.join()
    except KeyboardInterrupt:
        return time.perf_counter() - start - moment
    return None


def chain(length: int) -> onnx.ModelProto:
    steps = " ".join(f"t{n + 1} = {('Softmax', 'Tanh')[n % 2]}(t{n})" for n in range(length))
    return onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        f"chain (float[m, n] t0) => (float[m, n] t{length}) {{ {steps} }}"
    )


def cases(models: list[Path]) -> Iterator[tuple[str, Callable[[], object], float]]:
    """A name, the work, and the seconds over which to spread the signals."""
    for name, (body, shape) in RUNS.items():
        program = plait.compile(plait.parse(f"kernel k(x: f32[m, n]) -> (y) {{ {body} }}"))
        yield f"running {name}", partial(program, np.ones(shape, np.float32)), 1.0
    sources: dict[str, Path | onnx.ModelProto] = {"a chain of 2,000 nodes": chain(2_000)}
    for name, source in (sources | {path.name: path for path in models}).items():
        work = partial(plait.compile, source, cache=False)
        start = time.perf_counter()
        work()
        yield f"compiling {name}", work, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="further models to compile")
    parser.add_argument("--moments", type=int, default=8, help="signals for each piece of work")
    arguments = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, work, span in cases(arguments.models):
        moments = (np.arange(arguments.moments) + 0.5) * span / arguments.moments
        delays = [found for moment in moments if (found := delay(work, moment)) is not None]
        longest = f"{max(delays):.2f} s at most" if delays else "never reached"
        print(f"{name} ({span:.1f} s): {longest}, over {len(delays)} signals", flush=True)


if __name__ == "__main__":
    main()
