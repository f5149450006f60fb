"""Running a region: the program for the weights at hand, or PyTorch if there can be none.

Weights are compiled in as constants, which is what lets plait pack them. Dynamo uses one graph for
every module of a kind, so a region has a program for each set of weights that is alive.
"""

import threading
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

import plait
from plait.torch._call import Call
from plait.torch._fallback import warn
from plait.torch._layout import Permuted
from plait.torch._memory import host_array
from plait.torch._results import Results
from plait.torch._settings import Settings
from plait.torch._traced import example_of, symbols_of, tensors_of
from plait.torch._translate import Region, Translation
from plait.torch._weights import Contents, contents_of

# A weight becomes an input once its changes have ended this many programs, each in few calls.
_MOST_WASTED = 3
_FEW_CALLS = 100
_MOST_PROGRAMS = 128  # Further sets of weights share one program, as its inputs.

# For each weight that is a constant: its position, and its Contents' serial.
_Key = tuple[tuple[int, int], ...]


@dataclass
class _Compiled:
    call: Call
    is_in_place: bool
    watches: list[Any] = field(default_factory=list)
    calls: int = 0


def _can_be_constant(node: fx.Node) -> bool:
    return isinstance(example_of(node), torch.Tensor) and not any(symbols_of(node))


def _key_of(constants: Mapping[int, Contents]) -> _Key:
    return tuple((position, contents.serial) for position, contents in constants.items())


def _block_of(weight: torch.Tensor, node: fx.Node) -> torch.Tensor:
    return Permuted.of(example_of(node)).block_of(weight.detach()).cpu()


class Runner:
    """Compiles on the first call, since only then are the weights real."""

    def __init__(self, region: Region, weights: Set[fx.Node], settings: Settings) -> None:
        self._region = region
        self._device = example_of(region.outputs[0]).device
        self._results = Results(region)
        self._options = settings.for_device(self._device)
        self._is_frozen = settings.frozen_weights
        self._weights = {
            position: (example_of(node).dtype, example_of(node).shape)
            for position, node in enumerate(region.inputs)
            if node in weights and _can_be_constant(node)
        }
        self._programs: dict[_Key, _Compiled] = {}
        self._short_lived: list[_Key] = []  # Programs that have ended since the last compile.
        self._wasted: Counter[int] = Counter()  # By weight.
        self._is_refused = False
        self._compiling = threading.Lock()

    def __call__(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        compiled = None if self._is_refused else self._program_for(arguments)
        if compiled is None:
            return self._results.delivered(self._run_in_pytorch(arguments), arguments)
        compiled.calls += 1
        try:
            blocks = self._results.blocks(arguments, compiled.is_in_place)
            compiled.call(arguments, blocks)
            return self._results.from_blocks(blocks, arguments)
        except plait.InputError as error:
            # For an index that is out of range, say, this raises what eager mode would.
            results = self._run_in_pytorch(arguments)
            if isinstance(error, plait.PartlyWrittenError) and compiled.is_in_place:
                raise  # Those results may have come from inputs that were mutated already.
            warn(f"plait leaves this call to PyTorch: {error}")
            return self._results.delivered(results, arguments)

    def _constants_of(self, arguments: Sequence[Any]) -> dict[int, Contents]:
        """Dynamo may skip its guards on parameters, so even their shapes are checked."""
        return {
            position: contents
            for position, traced in self._weights.items()
            if (arguments[position].dtype, arguments[position].shape) == traced
            and (contents := contents_of(arguments[position], self._is_frozen))
        }

    def _program_for(self, arguments: Sequence[Any]) -> _Compiled | None:
        constants = self._constants_of(arguments) if self._weights else {}
        if compiled := self._programs.get(_key_of(constants) if constants else ()):
            return compiled
        with self._compiling:
            ended, self._short_lived = self._short_lived, []
            changed = set().union(*ended) - set(_key_of(constants))
            self._wasted.update({position for position, _ in changed})
            self._weights = {
                n: traced for n, traced in self._weights.items() if self._wasted[n] < _MOST_WASTED
            }
            constants = {n: contents for n, contents in constants.items() if n in self._weights}
            if _key_of(constants) not in self._programs and len(self._programs) >= _MOST_PROGRAMS:
                constants = {}
            return self._programs.get(_key_of(constants)) or self._compile(constants, arguments)

    def _compile(
        self, constants: dict[int, Contents], arguments: Sequence[Any]
    ) -> _Compiled | None:
        blocks = {n: _block_of(arguments[n], self._region.inputs[n]) for n in constants}
        # Compiling copies what it needs, and the program must not keep a discarded model alive.
        arrays = {n: host_array(block, keeps_alive=False) for n, block in blocks.items()}
        try:
            graph, feeds = Translation(self._region, arrays).finish()
            program = plait.compile(graph, **self._options)
        except (plait.ModelError, plait.UnsupportedError, plait.InternalError) as error:
            names = sorted({str(node.target) for node in self._region.nodes if tensors_of(node)})
            warn(f"plait leaves a graph of {', '.join(names)} to PyTorch: {error}")
            self._is_refused = True
            return None
        call = Call(program, feeds, len(self._region.outputs), self._device)
        # A refusal is known only after the run, when PyTorch must still find the old values.
        compiled = _Compiled(call, is_in_place=bool(self._region.mutations) and not call.refusals)
        key = _key_of(constants)
        compiled.watches = [self._watch(key, contents) for contents in constants.values()]
        self._programs[key] = compiled
        return compiled

    def _watch(self, key: _Key, contents: Contents) -> Any:
        """Drops the program as soon as the weight is freed, or is seen to have changed."""
        runner = weakref.ref(self)

        def retire(_: object) -> None:
            if (alive := runner()) is not None:
                alive._retire(key)

        return weakref.ref(contents, retire)

    def _retire(self, key: _Key) -> None:
        compiled = self._programs.pop(key, None)
        if compiled is not None and compiled.calls < _FEW_CALLS:
            self._short_lived.append(key)

    def _run_in_pytorch(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        """Mutates nothing."""
        values = dict(zip(self._region.inputs, arguments, strict=True))
        for node in self._region.nodes:
            positional, named = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*positional, **named)
        return [values[node] for node in self._region.outputs]
