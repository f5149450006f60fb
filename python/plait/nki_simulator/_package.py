"""The modules that simulated text gets for `import nki`. They never enter sys.modules."""

import builtins
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from enum import StrEnum
from types import ModuleType, SimpleNamespace
from typing import NoReturn

# Importing these fills INSTRUCTIONS.
from plait.nki_simulator import _dma, _elementwise, _matmul, _reductions  # noqa: F401
from plait.nki_simulator import _hardware as hardware
from plait.nki_simulator._core import INSTRUCTIONS
from plait.nki_simulator._dtypes import DType
from plait.nki_simulator._language import fori_loop, ndarray
from plait.nki_simulator._operators import OPERATORS
from plait.nki_simulator._rules import Rule, refusal
from plait.nki_simulator._tensor import Span, Tensor

_ADVICE = {
    name: advice
    for names, advice in (
        ("divide mod fmod", "the hardware does not divide; multiply by nisa.reciprocal"),
        ("cos floor ceil", "the hardware has no such activation"),
        ("float64 int64 uint64", "tensors have no 64-bit types"),
        ("arange mgrid", "NKI has dropped it; use slices"),
        ("dynamic_range", "NKI has dropped it; use nl.fori_loop"),
        ("affine_range sequential_range static_range", "it is deprecated; use range"),
        ("load store matmul transpose zeros ones full", "it is experimental; use nisa"),
        ("hbm", "use nl.shared_hbm for a result and nl.private_hbm for scratch"),
    )
    for name in names.split()
}


class StandIn(ModuleType):
    """One of the nki modules."""

    def __init__(self, name: str, members: Mapping[str, object]) -> None:
        super().__init__(name)
        vars(self).update(members)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        near = get_close_matches(name, vars(self), n=3)
        advice = _ADVICE.get(name) or (near and f"the nearest names are {', '.join(near)}")
        problem = f"{self.__name__}.{name} is not among the names that are simulated"
        raise refusal(Rule.API, f"{problem}: {advice}" if advice else problem)


def _members(name: str, choices: type[StrEnum]) -> StandIn:
    return StandIn(f"nki.isa.{name}", {choice.value: choice for choice in choices})


def _isa() -> StandIn:
    enumerations = {
        "engine": hardware.Engine,
        "reduce_cmd": hardware.ReduceCommand,
        "oob_mode": hardware.OutOfBounds,
        "dge_mode": hardware.DescriptorMode,
    }
    members = {name: _members(name, choices) for name, choices in enumerations.items()}
    return StandIn("nki.isa", {**INSTRUCTIONS, **members})


def _language(generation: hardware.Generation) -> StandIn:
    tile_size = SimpleNamespace(
        pmax=hardware.PARTITIONS,
        psum_fmax=hardware.BANK_ELEMENTS,
        gemm_stationary_fmax=hardware.STATIONARY_COLUMNS,
        gemm_moving_fmax=hardware.BANK_ELEMENTS,
        bn_stats_fmax=hardware.STATISTICS_ELEMENTS,
        sbuf_fmax_bytes=generation.sbuf_bytes,
    )
    return StandIn(
        "nki.language",
        {
            **OPERATORS,
            **{"bool_" if dtype is DType.BOOL else dtype.value: dtype for dtype in DType},
            **{space.value: space for space in hardware.Space},
            "NkiTensor": Tensor,
            "ds": Span,
            "fori_loop": fori_loop,
            "ndarray": ndarray,
            "tile_size": tile_size,
        },
    )


def builtins_with_nki(
    generation: hardware.Generation, jit: Callable[..., object]
) -> dict[str, object]:
    """Python's builtins, with an `__import__` that finds the stand-ins."""
    isa, language = _isa(), _language(generation)
    nki = StandIn("nki", {"jit": jit, "isa": isa, "language": language})
    modules = {module.__name__: module for module in (nki, isa, language)}

    def find(
        name: str,
        globals_: Mapping[str, object] | None = None,
        locals_: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if name in modules:
            return modules[name] if fromlist else nki
        if name.partition(".")[0] in ("nki", "neuronxcc"):
            raise refusal(Rule.API, f"{name} is imported; kernels use {', '.join(modules)}")
        return builtins.__import__(name, globals_, locals_, fromlist, level)

    return {**vars(builtins), "__import__": find}
