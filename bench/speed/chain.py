"""How compiling grows with a graph's length: python -m bench.speed.chain [NODES...]

Each chain is compiled in a process of its own, on a thread with a stack of 1 MiB, and its result
is checked.
"""

import multiprocessing
import resource
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import onnx
from onnx import helper, numpy_helper

import plait

# Each undoes the rest, so that the result is exact at any length, and no rule shortens the chain.
CYCLE = [("Add", ["bias"]), ("Neg", []), ("Transpose", []), ("Abs", []), ("Sub", ["bias"])]


def chain(nodes: int) -> bytes:
    steps = [CYCLE[n % len(CYCLE)] for n in range(nodes)]
    graph = helper.make_graph(
        [
            helper.make_node(op, [f"t{n}", *rest], [f"t{n + 1}"])
            for n, (op, rest) in enumerate(steps)
        ],
        "chain",
        [helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, ["rows", 8])],
        [onnx.ValueInfoProto(name=f"t{nodes}")],
        [numpy_helper.from_array(np.array(3, np.float32), "bias")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    return bytes(model.SerializeToString())


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(nodes: int) -> tuple[float, float, int]:
    """Seconds of CPU time, the growth of peak memory in MiB, and the number of kernels."""
    assert nodes % (2 * len(CYCLE)) == 0, "the length must be a multiple of 10"
    model = chain(nodes)
    plait.compile(chain(10), cache=False)
    memory, start = peak_megabytes(), time.process_time()
    threading.stack_size(1 << 20)
    with ThreadPoolExecutor(1) as thread:
        program = thread.submit(plait.compile, model, cache=False).result()
    figures = time.process_time() - start, peak_megabytes() - memory, len(program.kernels)
    x = np.arange(24, dtype=np.float32).reshape(3, 8)
    np.testing.assert_array_equal(program(x), x)
    return figures


def main() -> None:
    print(f"{'nodes':>8} {'seconds':>8} {'MiB':>8} {'kernels':>8}")
    for nodes in map(int, sys.argv[1:] or ["5000", "50000"]):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, megabytes, kernels = process.submit(measure, nodes).result()
        print(f"{nodes:8} {seconds:8.2f} {megabytes:8.0f} {kernels:8}", flush=True)


if __name__ == "__main__":
    main()
