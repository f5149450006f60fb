"""Inductor as a peer. Import this before PyTorch: it does all that the workloads have in common."""

import os

from bench.models.cache import cache_folder

# Compiling takes minutes, and the folder that Inductor would choose does not last.
os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "inductor"))
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # No idle compilers stay behind.

import torch
from torch._inductor import compile_fx, config, cpu_vec_isa  # noqa: F401

_EMITS_VECTORS = bool(cpu_vec_isa.pick_vec_isa())


def prepare(threads: int) -> None:
    if not _EMITS_VECTORS:
        raise RuntimeError("Inductor would not emit vector code with this C++ compiler")
    torch.set_num_threads(threads)
    config.freezing = True
