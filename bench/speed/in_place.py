"""Writing one row of a key/value cache in place, at two capacities, by each way of calling."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import plait
import plait.ort
from bench.speed import pairs
from plait._timing import interleave

CAPACITIES = (64, 32768)
HEADS, WIDTH, POSITION = 8, 64, 40

_MODEL = onnx.parser.parse_model(f"""
    <ir_version: 10, opset_import: ["": 24]>
    main (float[1, {HEADS}, room, {WIDTH}] past, float[1, {HEADS}, 1, {WIDTH}] row, int64[1] at)
        => (float[1, {HEADS}, room, {WIDTH}] present) {{ present = TensorScatter(past, row, at) }}
""").SerializeToString()

Feeds = dict[str, np.ndarray]
Write = Callable[[], object]


def _through_program(program: plait.Program, feeds: Feeds) -> Write:
    return partial(program.run, feeds, {"present": feeds["past"]})


def _through_python(feeds: Feeds, threads: int) -> Write:
    return _through_program(plait.compile(_MODEL, threads=threads), feeds)


def _through_library(feeds: Feeds, threads: int) -> Write:
    with TemporaryDirectory() as folder:
        library, *_ = plait.compile(_MODEL, threads=threads).save(Path(folder) / "cache.so")
        return _through_program(plait.load(library, threads=threads), feeds)


def _through_binding(feeds: Feeds, threads: int) -> Write:
    options = plait.ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = plait.ort.InferenceSession(_MODEL, options)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("present", plait.ort.OrtValue.ortvalue_from_numpy(feeds["past"]))
    return partial(session.run_with_iobinding, binding)


def _through_torch(feeds: Feeds, threads: int) -> Write:
    import torch

    from plait.torch import backend

    def write(past: torch.Tensor, row: torch.Tensor, at: torch.Tensor) -> None:
        past[:, :, at] = row

    compiled = torch.compile(write, backend=backend, dynamic=False, options={"threads": threads})
    return partial(compiled, *map(torch.from_numpy, feeds.values()))


WAYS = {
    "`program.run`": _through_python,
    "`plait.ort`": _through_binding,
    "`torch.compile`": _through_torch,
    "A saved library": _through_library,
}


def checked_write(way: Callable[[Feeds, int], Write], capacity: int, threads: int) -> Write:
    cache = np.ones((1, HEADS, capacity, WIDTH), np.float32)
    row = np.full((1, HEADS, 1, WIDTH), 2, np.float32)
    write = way({"past": cache, "row": row, "at": np.array([POSITION])}, threads)
    write()
    if (cache[:, :, POSITION] != 2).any() or np.count_nonzero(cache != 1) != row.size:
        raise SystemExit(f"{way.__name__} did not write just its row")
    return write


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15, help="turns for each side (15)")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    print("| Through | At {:,}, us | At {:,}, us | Ratio | Range |".format(*CAPACITIES))
    print("|---" * 5 + "|")
    for name, way in WAYS.items():
        writes = [checked_write(way, capacity, options.threads) for capacity in CAPACITIES]
        small, large = interleave(writes, options.rounds, clock)
        print(pairs.row(name, small, large, unit=1e-6, digits=1), flush=True)


if __name__ == "__main__":
    main()
