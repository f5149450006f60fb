"""Noticing a call in which a mutated input overlaps another.

A graph that was traced on separate tensors does not show a write to one in the other, and Dynamo
has no guard against running it on views of one.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from plait.torch._memory import span_of
from plait.torch._traced import example_of, is_mutation


class OverlapError(Exception):
    """Raised before anything has run."""


class Aliases:
    def __init__(self, graph: fx.Graph) -> None:
        inputs = dict(enumerate(graph.find_nodes(op="placeholder")))
        # By position. AOTAutograd has its own guards for inputs that were traced with one storage.
        self._traced = {
            position: example.untyped_storage()
            for position, node in inputs.items()
            if isinstance(example := example_of(node), torch.Tensor)
            and example.layout == torch.strided
        }
        self._mutated = [
            position
            for position in self._traced
            if any(is_mutation(u) and u.args[0] is inputs[position] for u in inputs[position].users)
        ]

    def check(self, arguments: Sequence[Any]) -> None:
        if not self._mutated:
            return
        sharers: dict[int, list[int]] = {}
        for position in self._traced:
            sharers.setdefault(torch._C._storage_id(arguments[position]), []).append(position)
        for position in self._mutated:
            for other in sharers[torch._C._storage_id(arguments[position])]:
                is_new = self._traced[other] is not self._traced[position]
                if is_new and _overlap(arguments[position], arguments[other]):
                    raise OverlapError(
                        "a mutated input overlaps another, unlike when it was traced"
                    )


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    firsts, ends = zip(span_of(a), span_of(b), strict=True)
    return max(firsts) < min(ends)
