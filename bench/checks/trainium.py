"""Runs whole models for Trainium, simulated unless there is a device, against ONNX Runtime.

Each output must agree within 1e-3, both in relative L2 and in every element.
"""

import argparse
import sys
import time

import numpy as np

from bench.models import model_path
from bench.models.workloads import WORKLOADS
from bench.reference import compare, open_session

TOLERANCE = 1e-3


def main() -> int:
    import plait

    parser = argparse.ArgumentParser("python -m bench.checks.trainium", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["minilm-128", "resnet18"])
    parser.add_argument("--target", default="nki", help="(default: %(default)s)")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"there is no {unknown[0]!r}; expected one of {', '.join(WORKLOADS)}")

    failed = False
    for name in options.workloads:
        workload = WORKLOADS[name]
        path = model_path(workload.model)
        peer = open_session(path, threads=1)
        start = time.perf_counter()
        program = plait.compile(path, options.target, cache=False)
        seconds = time.perf_counter() - start
        on_host = sum("@nki.jit" not in kernel.source for kernel in program.kernels)
        print(
            f"{name}: {len(program.kernels) - on_host} kernels and {on_host} host functions, "
            f"compiled in {seconds:.1f} s"
        )
        for label, inputs in ({"its own inputs": workload.inputs} | workload.also_checked).items():
            feeds = inputs(np.random.default_rng(0))
            found = program.run(feeds)
            expected = peer(feeds)
            error, fault = compare(found, expected, TOLERANCE)
            largest = max(np.abs(found[key] - expected[key]).max() for key in found)
            if not fault and not largest <= TOLERANCE:
                fault = "an element differs by more than that"
            print(f"  {label}: relative L2 {error:.1e}, largest {largest:.1e}, {fault or 'ok'}")
            failed |= fault is not None
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
