"""The peer `torch.compile`. Importing this does all that its workloads have in common."""

import os

from bench.models.cache import cache_folder
from bench.models.feeds import Feeds, Run

# Compiling takes minutes, and the folder that Inductor would choose does not last.
os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "inductor"))
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # No idle compilers stay behind.

import torch
from torch._inductor import compile_fx, config, cpu_vec_isa  # noqa: F401
from torch.utils import _pytree as pytree

from bench.models import export

_EMITS_VECTORS = bool(cpu_vec_isa.pick_vec_isa())


def compile_model(name: str, threads: int) -> Run | None:
    if name not in export.EXPORTS:
        return None
    if not _EMITS_VECTORS:
        raise RuntimeError("Inductor would not emit vector code with this C++ compiler")
    torch.set_num_threads(threads)
    config.freezing = True
    source = export.create(name)
    compiled = torch.compile(source.module.eval())
    nesting = pytree.tree_structure(source.example)

    def run(feeds: Feeds) -> Feeds:
        tensors = [torch.from_numpy(feeds[name]) for name in source.inputs]
        with torch.no_grad():
            results = pytree.tree_leaves(compiled(*pytree.tree_unflatten(tensors, nesting)))
        return {name: y.numpy() for name, y in zip(source.outputs, results, strict=True)}

    return run
