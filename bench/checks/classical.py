"""Default exports of scikit-learn, LightGBM and XGBoost, on plait and on ONNX Runtime.

Every number must agree within 1e-4 of the output's largest. A label may differ only in a row whose
two best scores are that close, since ONNX Runtime breaks such a tie by its order of summing.
"""

import argparse
import statistics
import sys
import time
from functools import partial
from typing import Any

import numpy as np

from bench.models.classical import MODELS, classical_path
from bench.reference import open_session

TOLERANCE = 1e-4
CHECKED_ROWS, TIMED_ROWS = (1, 3, 1000), (1, 1000)
ROUNDS = 3


def numbers(output: Any) -> Any:
    return np.array([list(row.values()) for row in output]) if type(output) is list else output


def form(output: Any) -> object:
    return [list(row) for row in output] if type(output) is list else (output.dtype, output.shape)


def fault_in(found: dict[str, Any], expected: dict[str, Any]) -> str | None:
    if list(found) != list(expected):
        return f"the outputs are {list(found)}, not {list(expected)}"
    scores = numbers(list(expected.values())[-1])
    limit = TOLERANCE * np.abs(scores).max()
    for name, right in expected.items():
        if form(found[name]) != form(right):
            return f"{name} has another type, shape or keys"
        if numbers(right).dtype.kind == "f":
            if not (error := np.abs(numbers(found[name]) - numbers(right)).max()) <= limit:
                return f"{name} is off by {error:.1e}, and the limit is {limit:.1e}"
            continue
        best = np.sort(scores[found[name] != right])
        if wrong := np.count_nonzero(best[:, -1] - best[:, -2] > limit):
            return f"{name} differs in {wrong} rows that are no tie"
    return None


def main() -> int:
    import plait
    from plait._timing import interleave

    parser = argparse.ArgumentParser("python -m bench.checks.classical", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--time", action="store_true", help="also time both sides, in turns")
    parser.add_argument("--threads", type=int, default=2, help="(default: %(default)s)")
    parser.add_argument("--target", default="cpu", help="(default: %(default)s)")
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in MODELS]:
        parser.error(f"there is no {unknown[0]!r}; expected one of {', '.join(MODELS)}")

    failed = False
    for name in options.models:
        path, rng = classical_path(name), np.random.default_rng(1)
        peer = open_session(path, options.threads)
        start = time.perf_counter()
        program = plait.compile(path, options.target, threads=options.threads, cache=False)
        line = f"{name:20} compiled in {time.perf_counter() - start:.2f} s"
        feeds = {rows: {"X": MODELS[name].rows(rows, rng)} for rows in CHECKED_ROWS}
        faults = [fault_in(program.run(feed), peer(feed)) for feed in feeds.values()]
        fault = next(filter(None, faults), None)
        for rows in TIMED_ROWS if options.time else ():
            sides = [partial(run, feeds[rows]) for run in (program.run, peer)]
            ours, theirs = interleave(sides, ROUNDS)
            ratio = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
            line += f" | {rows} rows {statistics.median(ours) * 1e6:7.1f} us {ratio:5.2f}x"
        print(f"{line} | {fault or 'ok'}", flush=True)
        failed |= fault is not None
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
