"""Calling a program on PyTorch's tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

import plait
from plait._native import Lending, run_lent
from plait.torch._memory import dense_output, to_tensor


class Feed(NamedTuple):
    """An input or output of a program: which tensor of a list it is, and how that is passed."""

    name: str
    position: int
    order: list[int] | None  # A tensor that is row-major in this order needs no converting.
    convert: Callable[[Any], Any]


class Call:
    """The program's first `count` outputs are results. Any other says whether to refuse a call."""

    def __init__(
        self, program: plait.Program, feeds: list[Feed], count: int, device: torch.device
    ) -> None:
        self._program, self._feeds, self._device = program, feeds, device
        self._is_on_cpu = device.type == "cpu"
        self._results = [
            Feed(output.name, n, list(range(len(output.shape or ()))), dense_output)
            for n, output in enumerate(program.outputs[:count])
        ]
        self._read = Lending(torch._C._const_dlpack_exchange_api(), feeds)
        self._written = Lending(torch._C._dlpack_exchange_api(), self._results)
        self.refusals = {n: output.name for n, output in enumerate(program.outputs) if n >= count}

    def __call__(self, arguments: Sequence[Any], blocks: list[Any]) -> None:
        """Writes the results to `blocks`, and puts a new tensor in place of each None."""
        outputs = None
        if self._is_on_cpu:
            outputs = run_lent(self._program._native, self._written, blocks, self._read, arguments)
        if outputs is None:
            outputs = self._run_on_arrays(arguments, blocks)
        for n in self.refusals:
            if np.asarray(outputs[n]):
                raise plait.InputError(self.refusals[n])
        for n, block in enumerate(blocks):
            if block is None:
                blocks[n] = to_tensor(outputs[n])

    def _run_on_arrays(self, arguments: Sequence[Any], blocks: list[Any]) -> list[Any]:
        """This can compile a variant, and use a GPU."""
        # These come first, since making a tensor writable may move it.
        out, inputs = _arrays(self._results, blocks), _arrays(self._feeds, arguments)
        with torch.cuda.device(-1 if self._is_on_cpu else self._device):
            return list(self._program.run(inputs, out).values())


def _arrays(feeds: list[Feed], tensors: Sequence[Any]) -> dict[str, Any]:
    return {name: convert(tensors[n]) for name, n, _, convert in feeds if tensors[n] is not None}
