"""The peer `torch.compile`."""

from bench.speed import inductor_setup  # isort: skip

import torch
from torch.utils import _pytree as pytree

from bench.models import export
from bench.models.feeds import Feeds, Run


def compile_model(name: str, threads: int) -> Run | None:
    if name not in export.EXPORTS:
        return None
    inductor_setup.prepare(threads)
    source = export.create(name)
    compiled = torch.compile(source.module.eval())
    nesting = pytree.tree_structure(source.example)

    def run(feeds: Feeds) -> Feeds:
        tensors = [torch.from_numpy(feeds[name]) for name in source.inputs]
        with torch.no_grad():
            results = pytree.tree_leaves(compiled(*pytree.tree_unflatten(tensors, nesting)))
        return {name: y.numpy() for name, y in zip(source.outputs, results, strict=True)}

    return run
