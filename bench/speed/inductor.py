"""`torch.compile` with plait against Inductor and eager mode: the time to compile, and of a call.

Each back end has a process and an empty cache of its own, and only one of them works at a time.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

from bench.report import print_row
from plait._timing import interleave

BACKENDS = ("plait", "inductor", "eager")
MODELS = ("resnet18", "bert", "gpt2", "mlp-bf16", "deit-s-bf16")
TOKENS = 128
TOLERANCE = 1e-4
BF16_TOLERANCE = 3e-2

_calls: dict[str, Callable[[], Any]] = {}  # In a back end's process, by model.


def create(name: str) -> tuple[Any, Any, dict[str, Any]]:
    """A model with seeded weights, its input at batch 1, and its further arguments."""
    import timm
    import torch
    import torchvision
    import transformers

    torch.manual_seed(0)
    if name == "resnet18":
        return torchvision.models.resnet18(), torch.randn(1, 3, 224, 224), {}
    if name == "mlp-bf16":
        layers = [torch.nn.Linear(1024, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 1024)]
        return torch.nn.Sequential(*layers).bfloat16(), torch.randn(TOKENS, 1024).bfloat16(), {}
    if name == "deit-s-bf16":
        model = timm.create_model("deit_small_patch16_224")
        return model.bfloat16(), torch.randn(1, 3, 224, 224).bfloat16(), {}
    ids = torch.randint(30000, (1, TOKENS))
    further = {"attention_mask": torch.ones_like(ids), "return_dict": False, "use_cache": False}
    if name == "bert":
        return transformers.BertModel(transformers.BertConfig()), ids, further
    return transformers.GPT2LMHeadModel(transformers.GPT2Config()), ids, further


def start(backend: str, threads: int, cache: str) -> float:
    """Returns the seconds to compile one line, which pays for whatever a process does only once."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["PLAIT_CACHE_DIR"] = cache
    # Inductor keeps its precompiled headers in the temporary folder, wherever its cache is.
    tempfile.tempdir = os.environ["TMPDIR"] = cache
    import torch
    from torch._inductor import config, cpu_vec_isa

    from plait.torch import FallbackWarning

    warnings.simplefilter("error", FallbackWarning)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    config.freezing = True  # Inductor, too, may pack the weights.
    before = time.perf_counter()
    torch.compile(lambda x: x.sin() + 1, backend=backend)(torch.ones(64))
    seconds = time.perf_counter() - before
    if backend == "inductor" and not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("Inductor would not emit vector code with this C++ compiler")
    return seconds


def prepare(backend: str, name: str, dynamic: bool) -> tuple[float, float]:
    """Returns the seconds of the first call, and its largest relative L2 error from eager mode."""
    import torch
    from torch.utils._pytree import tree_leaves

    _calls.clear()
    torch.compiler.reset()
    model, x, further = create(name)
    expected = tree_leaves(model.eval()(x, **further))
    compiled = model
    if backend != "eager":
        compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=dynamic)
    _calls[name] = lambda: compiled(x, **further)
    before = time.perf_counter()
    found = tree_leaves(_calls[name]())
    seconds = time.perf_counter() - before
    pairs = zip(found, expected, strict=True)
    return seconds, max(float((a.float() - b).norm() / b.norm()) for a, b in pairs)


def turn(name: str) -> float:
    return interleave([_calls[name]], 1)[0][0]


def contest(sides: dict[str, ProcessPoolExecutor], name: str, rounds: int, dynamic: bool) -> bool:
    """Prints a row, and returns whether plait's results were right."""
    (our_compile, error), (their_compile, _), _ = (
        sides[backend].submit(prepare, backend, name, dynamic).result() for backend in BACKENDS
    )
    times: dict[str, list[float]] = {backend: [] for backend in BACKENDS}
    for number in range(rounds):
        for backend in BACKENDS[:: 1 if number % 2 else -1]:
            times[backend].append(sides[backend].submit(turn, name).result())
    cells = [name, f"{1e3 * statistics.median(times['plait']):.1f}"]
    for peer in BACKENDS[1:]:
        ratios = [theirs / ours for ours, theirs in zip(times["plait"], times[peer], strict=True)]
        cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})")
    print_row([*cells, f"{our_compile:.1f}", f"{their_compile:.1f}", f"{error:.1e}"])
    return error <= (BF16_TOLERANCE if name.endswith("bf16") else TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.speed.inductor", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--dynamic", action="store_true", help="compile for symbolic sizes")
    asked = parser.parse_args()
    if not set(asked.models) <= set(MODELS) or min(asked.rounds, asked.threads) < 1:
        parser.error(f"expected models from {', '.join(MODELS)}, and at least 1 round and thread")

    with ExitStack() as stack:
        sides = {}
        for backend in BACKENDS:
            cache = stack.enter_context(tempfile.TemporaryDirectory(prefix=f"{backend}-"))
            process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            sides[backend] = stack.enter_context(process)
            seconds = process.submit(start, backend, asked.threads, cache).result()
            print(f"{backend} took {seconds:.1f} s to start, which is not counted below.")
        print(
            "\n| Model | plait ms | Inductor | Eager | plait's compile s "
            "| Inductor's compile s | Relative L2 |\n" + "|---" * 7 + "|"
        )
        right = [contest(sides, n, asked.rounds, asked.dynamic) for n in asked.models or MODELS]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
