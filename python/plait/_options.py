"""The options of a compile, checked and in the form that the native module reads."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias, TypedDict

from plait._progress import ProgressLine
from plait._shutdown import delaying_exit, stop_if_exiting
from plait._tensors import quote
from plait.errors import InputError

ProgressCallback: TypeAlias = Callable[[str, int, int], object]


class Keywords(TypedDict, total=False):
    """The options that `compile` describes, for the functions that take them too."""

    threads: int | None
    dims: Mapping[str, int] | None
    exact: bool
    seed: int
    deterministic: bool
    precision: str
    extra_outputs: Iterable[str]
    cache: bool | None
    progress: ProgressCallback | None


@dataclass(frozen=True)
class Options:
    target: str
    threads: int
    dims: dict[str, int]
    exact: bool
    seed: int
    deterministic: bool
    progress: ProgressCallback
    precision: str
    extra_outputs: list[str]
    cache: bool | None


def _count(value: object, what: str, bits: int) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**bits:
        raise InputError(f"{what} must be a whole number from 0 to 2^{bits} - 1, but is {value!r}")
    return int(value)


def thread_count(threads: int | None) -> int:
    return 0 if threads is None else _count(threads, "threads", bits=31)


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, but is {value!r}")
    return value


@contextmanager
def compiling(
    target: str = "cpu",
    *,
    threads: int | None = None,
    dims: Mapping[str, int] | None = None,
    exact: bool = False,
    seed: int = 0,
    deterministic: bool = True,
    precision: str = "f32",
    extra_outputs: Iterable[str] = (),
    cache: bool | None = None,
    progress: ProgressCallback | None = None,
) -> Iterator[Options]:
    """The options for one compile, which is watched until the block ends."""
    if not isinstance(dims, Mapping | None):
        raise InputError(f"dims must be a dict of sizes by name, but is {dims!r}")
    sizes = {
        _text(name, "a size's name"): _count(size, f"size {quote(name)}", bits=63)
        for name, size in (dims or {}).items()
    }
    target = _text(target, "target")
    threads = thread_count(threads)
    seed = _count(seed, "seed", bits=64)
    precision = _text(precision, "precision")
    if isinstance(extra_outputs, str) or not isinstance(extra_outputs, Iterable):
        raise InputError(f"extra_outputs must be a list of names, but is {extra_outputs!r}")
    names = [_text(name, "an extra output's name") for name in extra_outputs]
    with watching(progress) as advance:
        yield Options(
            target,
            threads,
            sizes,
            bool(exact),
            seed,
            bool(deterministic),
            advance,
            precision,
            names,
            None if cache is None else bool(cache),
        )


@contextmanager
def watching(progress: ProgressCallback | None) -> Iterator[ProgressCallback]:
    """The function that one compile reports to. Any progress line is erased when it ends."""
    line = ProgressLine()
    listener = line.show if progress is None else progress

    def advance(stage: str, done: int, total: int) -> None:
        stop_if_exiting()
        listener(stage, done, total)

    with delaying_exit():
        try:
            yield advance
        finally:
            line.erase()
