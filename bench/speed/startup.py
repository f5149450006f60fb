"""How soon a model answers in a new process: from a library, from the cache, and on ONNX Runtime.

    python -m bench.speed.startup [MODEL...]

Every sample is a new process, and the sides take turns. The files are in the system's cache.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import plait
from bench.models import model_path
from bench.models.feeds import Feeds
from bench.models.workloads import GROUPS, WORKLOADS
from bench.reference import open_session

EXAMPLE = Path(__file__).parents[2] / "examples/c/embed.c"
LENGTHS = (16, 128)
MOST_EXTRA_BYTES = 1_000_000
MOST_WARM_SECONDS = 0.1

# Python's start and its imports are not counted for either side.
_PLAIT = """
import plait
start = time.perf_counter()
program = plait.compile(path, threads=threads)
assert program.cache_hits == program.compilations or not is_warm
"""
_ONNXRUNTIME = """
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = threads, 3
feeds = {name: numpy.array(value) for name, value in feeds.items()}
start = time.perf_counter()
session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
if feeds:
    session.run(None, feeds)
"""


def _in_python(script: str, **values: object) -> float:
    opening = "import json, sys, time; globals().update(json.loads(sys.argv[1]))"
    whole = f"{opening}\n{script}\nprint(time.perf_counter() - start)"
    line = [sys.executable, "-c", whole, json.dumps(values, default=str)]
    return float(subprocess.check_output(line))


def _until_first_line(line: Iterable[str | Path]) -> float:
    """The whole of a process is counted, from before it exists."""
    start = time.perf_counter()
    with subprocess.Popen([*line], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        answer = process.stdout.readline()
        seconds = time.perf_counter() - start
    assert answer and process.returncode == 0
    return seconds


def _in_turns(rounds: int, *sides: Callable[[], float]) -> list[float]:
    samples = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*samples, strict=True)]


def _sentence(length: int) -> Feeds:
    ids = np.random.default_rng(length).integers(1000, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def _weight_bytes(library: Path) -> int:
    sections = subprocess.check_output(["size", "-A", library], text=True)
    return int(re.findall(r"\.plait\.weights +(\d+)", sections)[0])


def from_a_library(folder: Path, threads: int, rounds: int) -> bool:
    """MiniLM, in the C example."""
    path = model_path("minilm")
    library, _ = plait.compile(path, threads=threads).save(folder / "encoder.so")
    subprocess.run(["cc", "-O1", "-I", folder, EXAMPLE, library, "-o", folder / "c"], check=True)
    needed = re.findall(
        r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", library], text=True)
    )
    extra = library.stat().st_size - _weight_bytes(library)
    print(
        f"MiniLM's library needs {', '.join(needed)}; it has {extra:,} bytes beyond its weights.\n"
    )
    print("| Length | Error | C program | ONNX Runtime | Ratio |\n|---|---|---|---|---|")
    holds = extra < MOST_EXTRA_BYTES
    sentences = [_sentence(length) for length in LENGTHS]
    texts = [" ".join(map(str, feeds["input_ids"][0])) for feeds in sentences]
    printed = subprocess.check_output([folder / "c", *texts], text=True).splitlines()
    reference = open_session(path, threads)
    for feeds, text, found in zip(sentences, texts, np.loadtxt(printed), strict=True):
        expected = reference(feeds)["last_hidden_state"][0].mean(0)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        lists = {name: array.tolist() for name, array in feeds.items()}
        ours, theirs = _in_turns(
            rounds,
            partial(_until_first_line, [folder / "c", text]),
            partial(_in_python, _ONNXRUNTIME, path=path, threads=threads, feeds=lists),
        )
        times = f"{1e3 * ours:.1f} ms | {1e3 * theirs:.1f} ms | {ours / theirs:.2f}"
        print(f"| {feeds['input_ids'].size} | {error:.1e} | {times} |", flush=True)
        holds &= bool(error < 1e-4) and ours < theirs / 4
    return holds


def from_the_cache(models: list[str], threads: int, rounds: int) -> bool:
    print("\n| Model | Warm `plait.compile` | ONNX Runtime's session | Ratio |\n|---|---|---|---|")
    holds = True
    for model in models:
        given = {"path": model_path(model), "threads": threads}
        _in_python(_PLAIT, **given, is_warm=False)
        ours, theirs = _in_turns(
            rounds,
            partial(_in_python, _PLAIT, **given, is_warm=True),
            partial(_in_python, _ONNXRUNTIME, **given, feeds={}),
        )
        times = f"{1e3 * ours:.1f} ms | {1e3 * theirs:.1f} ms | {ours / theirs:.2f}"
        print(f"| {model} | {times} |", flush=True)
        holds &= ours < theirs and (model != "minilm" or ours < MOST_WARM_SECONDS)
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="for the cache (default: those of `bench`)")
    parser.add_argument("--rounds", type=int, default=3, help="samples of each side")
    options = parser.parse_args()
    models = options.models or list(
        dict.fromkeys(WORKLOADS[name].model for name in GROUPS["models"])
    )
    threads = len(os.sched_getaffinity(0))
    with TemporaryDirectory() as folder:
        os.environ["PLAIT_CACHE_DIR"] = folder
        os.environ.pop("PLAIT_CACHE_SIZE", None)
        holds = from_a_library(Path(folder), threads, options.rounds)
        holds &= from_the_cache(models, threads, options.rounds)
    print(f"\nOn {threads} threads, {'every' if holds else 'NOT every'} aim is met.")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
