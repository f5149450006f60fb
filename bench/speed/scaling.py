"""How well each model's kernels would keep many cores busy, predicted from their tasks' times.

A profile with more threads than there are cores runs each task in turn, and replays the pool's
sharing from those times. It counts smaller tiles, repeated work, uneven tasks and launches. It
knows nothing of memory bandwidth, or of the distance between cores, and so it is an upper limit.
"""

import argparse
import sys
from statistics import mean

import numpy as np

from bench import report
from bench.models import model_path
from bench.models.workloads import GROUPS, WORKLOADS

THREADS = (16, 64)
LAUNCH_SECONDS = 1e-6  # To wake the other threads and wait for them, as on two cores.


def predicted_seconds(name: str, threads: int) -> float:
    import plait

    workload = WORKLOADS[name]
    feeds = workload.inputs(np.random.default_rng(0))
    profile = plait.report(model_path(workload.model), feeds, threads=threads, profile=True)
    launch = LAUNCH_SECONDS if threads > 1 else 0
    return float(sum(kernel["seconds"] + launch for kernel in profile.data["kernels"]))


def efficiencies(name: str) -> list[float]:
    alone = predicted_seconds(name, 1)
    return [alone / predicted_seconds(name, threads) / threads for threads in THREADS]


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.speed.scaling", description=__doc__)
    parser.add_argument("names", nargs="*", default=["models", "batched"], metavar="WORKLOAD")
    names = parser.parse_args().names
    if unknown := set(names) - set(GROUPS) - set(WORKLOADS):
        parser.error(f"no workload or group is named {', '.join(unknown)}")

    def print_row(title: str, shares: list[float]) -> None:
        cells = (f"{s * threads:.1f} ({s:.0%})" for s, threads in zip(shares, THREADS, strict=True))
        report.print_row([title, *cells])

    report.print_row(["Workload", *(f"Speed-up at {threads} threads" for threads in THREADS)])
    report.print_row(["---"] * (1 + len(THREADS)))
    for name in names:
        rows = []
        for member in GROUPS.get(name, [name]):
            rows.append(report.in_fresh_process(efficiencies, member))
            print_row(f"`{member}`", rows[-1])
        if name in GROUPS:
            print_row(f"Mean of `{name}`", [mean(column) for column in zip(*rows, strict=True)])
    return 0


if __name__ == "__main__":
    sys.exit(main())
