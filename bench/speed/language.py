"""Times the kernels of examples/kernels against NumPy and torch.compile, in turns.

Each has at least 16 MB of input, and its outputs are checked first. The aims: none is slower than
NumPy; in geometric mean they are 3 times as fast as NumPy and faster than torch.compile; and each
compiles in under 200 ms.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import plait
from bench.models.examples import EXAMPLES, Example, agree

TURN_SECONDS = 0.15
PAUSE_SECONDS = 0.1  # For the other sides' threads to stop spinning.


def in_torch(name: str) -> Callable[..., Any]:
    """As one would write each example in PyTorch."""
    import torch

    def rmsnorm(x: Any, gain: Any) -> Any:
        return [x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * gain]

    def stencil(u: Any, rate: Any) -> Any:
        centre = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return [centre + rate * (around - 4 * centre)]

    def distances(a: Any, b: Any) -> Any:
        distance = torch.cdist(a, b)
        return [distance, distance.argmin(1)]

    def histogram(bins: Any, weight: Any) -> Any:
        total = torch.zeros(256).index_add(0, bins, weight)
        return [
            total,
            torch.full((256,), -torch.inf).scatter_reduce(0, bins.long(), weight, "amax"),
        ]

    def spmv(row: Any, column: Any, value: Any, x: Any) -> Any:
        return [torch.zeros_like(x).index_add(0, row, value * x[column])]

    def compact(x: Any, threshold: Any) -> Any:
        return [x[x > threshold]]

    def attention(q: Any, k: Any, v: Any) -> Any:
        return [torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]]

    functions = (rmsnorm, stencil, distances, histogram, spmv, compact, attention)
    compiled: Callable[..., Any] = torch.compile(next(f for f in functions if f.__name__ == name))
    return compiled


def turn(run: Callable[[], object], clock: Callable[[], float]) -> float:
    time.sleep(PAUSE_SECONDS)
    run()
    times: list[float] = []
    while len(times) < 2 or sum(times) < TURN_SECONDS:
        start = clock()
        run()
        times.append(clock() - start)
    return statistics.median(times)


def measure(example: Example, options: argparse.Namespace) -> tuple[float, dict[str, list[float]]]:
    """The seconds to compile, and each side's seconds in each round."""
    clock = time.process_time if options.cpu_time else time.perf_counter
    inputs = example.inputs(example.large)
    start = clock()
    program = plait.compile(example.path, threads=options.threads, cache=False)
    compile_seconds = clock() - start

    feeds = {tensor.name: array for tensor, array in zip(program.inputs, inputs, strict=True)}
    sides: dict[str, Callable[[], Any]] = {
        "plait": lambda: list(program.run(feeds).values()),
        "numpy": lambda: example.numpy(*inputs),
    }
    if not options.no_torch:
        import torch

        torch.set_num_threads(options.threads)
        compiled, tensors = in_torch(example.name), [torch.from_numpy(x) for x in inputs]
        sides["torch"] = lambda: [y.numpy() for y in compiled(*tensors)]
    expected = sides["numpy"]()
    for name, run in sides.items():
        if not agree(run(), expected):
            raise SystemExit(f"{example.name}: {name} does not give what NumPy gives")

    times: dict[str, list[float]] = {name: [] for name in sides}
    order = list(sides)
    for _ in range(options.rounds):
        for name in order:
            times[name].append(turn(sides[name], clock))
        order = order[1:] + order[:1]
    return compile_seconds, times


def main() -> int:
    names = [example.name for example in EXAMPLES]
    parser = argparse.ArgumentParser(prog="python -m bench.speed.language", description=__doc__)
    parser.add_argument("examples", nargs="*", metavar="EXAMPLE", help=", ".join(names))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-torch", action="store_true", help="leave out torch.compile")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    if unknown := set(options.examples) - set(names):
        parser.error(f"there is no example {min(unknown)}; expected {', '.join(names)}")

    peers = ["numpy"] if options.no_torch else ["numpy", "torch"]
    print(f"{'':10} {'compile':>10} {'plait':>10}" + "".join(f" {p:>10} {'':6}" for p in peers))
    speedups: dict[str, list[float]] = {peer: [] for peer in peers}
    slowest_compile = 0.0
    for example in EXAMPLES:
        if options.examples and example.name not in options.examples:
            continue
        compile_seconds, times = measure(example, options)
        slowest_compile = max(slowest_compile, compile_seconds)
        ms = {side: 1e3 * statistics.median(seconds) for side, seconds in times.items()}
        line = f"{example.name:10} {1e3 * compile_seconds:7.0f} ms {ms['plait']:7.2f} ms"
        for peer in peers:
            ratios = [
                theirs / ours for theirs, ours in zip(times[peer], times["plait"], strict=True)
            ]
            speedups[peer].append(statistics.median(ratios))
            line += f" {ms[peer]:7.2f} ms {speedups[peer][-1]:5.2f}x"
        print(line, flush=True)

    means = {peer: statistics.geometric_mean(ratios) for peer, ratios in speedups.items()}
    print(f"{'geometric mean':32}" + "".join(f" {'':10} {means[p]:5.2f}x" for p in peers))
    aims = {
        "none slower than NumPy": min(speedups["numpy"]) >= 1,
        "3 times as fast as NumPy": means["numpy"] >= 3,
        "each compiled in under 200 ms": slowest_compile < 0.2,
    }
    if not options.no_torch:
        aims["faster than torch.compile"] = means["torch"] > 1
    for aim, is_met in aims.items():
        print(f"{'met' if is_met else 'MISSED':7}{aim}")
    return 0 if all(aims.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
