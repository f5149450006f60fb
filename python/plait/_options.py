"""The options of a compile, checked and in the form that the native module reads."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Annotated, Any, NamedTuple, TypeAlias, TypedDict, TypeVar, Unpack, get_args

from plait._progress import ProgressLine
from plait._shutdown import delaying_exit, stop_if_exiting
from plait._tensors import quote
from plait.errors import InputError

ProgressCallback: TypeAlias = Callable[[str, int, int], object]
Options: TypeAlias = dict[str, Any]  # The target and every keyword, checked.

_Function = TypeVar("_Function", bound=Callable[..., object])


def _count(value: object, what: str, bits: int) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**bits:
        raise InputError(f"{what} must be a whole number from 0 to 2^{bits} - 1, but is {value!r}")
    return int(value)


def thread_count(threads: object, what: str = "threads") -> int:
    return 0 if threads is None else _count(threads, what, bits=31)


def _seed(value: object, what: str) -> int:
    return _count(value, what, bits=64)


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, but is {value!r}")
    return value


def _sizes(value: object, what: str) -> dict[str, int]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{what} must be a dict of sizes by name, but is {value!r}")
    return {
        _text(name, "a size's name"): _count(size, f"size {quote(name)}", bits=63)
        for name, size in (value or {}).items()
    }


def _names(value: object, what: str) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise InputError(f"{what} must be a list of names, but is {value!r}")
    return [_text(name, f"each of {what}") for name in value]


def _flag(value: object, _: str) -> bool:
    return bool(value)


def _flag_or_none(value: object, _: str) -> bool | None:
    return None if value is None else bool(value)


class _Option(NamedTuple):
    default: object
    checked: Callable[[object, str], object] = lambda value, _: value


class Keywords(TypedDict, total=False):
    """The options that `compile` describes. The C++ `Options` has a member of each name."""

    threads: Annotated[int | None, _Option(None, thread_count)]
    dims: Annotated[Mapping[str, int] | None, _Option(None, _sizes)]
    hints: Annotated[Mapping[str, int] | None, _Option(None, _sizes)]
    exact: Annotated[bool, _Option(False, _flag)]
    seed: Annotated[int, _Option(0, _seed)]
    deterministic: Annotated[bool, _Option(True, _flag)]
    precision: Annotated[str, _Option("f32", _text)]
    extra_outputs: Annotated[Iterable[str], _Option((), _names)]
    last_row_only: Annotated[Iterable[str], _Option((), _names)]
    narrowed: Annotated[Iterable[str], _Option((), _names)]
    cache: Annotated[bool | None, _Option(None, _flag_or_none)]
    progress: Annotated[ProgressCallback | None, _Option(None)]


# By name: the type and the _Option.
KEYWORDS = {name: get_args(hint) for name, hint in Keywords.__annotations__.items()}


def spelling_out_keywords(function: _Function) -> _Function:
    """Has `help` and `inspect` show each of the keywords in place of `**options`."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=hint
        )
        for name, (hint, option) in KEYWORDS.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords])
    return function


@contextmanager
def compiling(target: str = "cpu", **given: Unpack[Keywords]) -> Iterator[Options]:
    """The options for one compile, which is watched until the block ends."""
    if unknown := given.keys() - KEYWORDS.keys():
        raise TypeError(
            f"unexpected keyword argument {min(unknown)!r}; the options are {', '.join(KEYWORDS)}"
        )
    options: Options = {"target": _text(target, "target")}
    for name, (_, option) in KEYWORDS.items():
        options[name] = option.checked(given.get(name, option.default), name)
    with watching(options["progress"]) as advance:
        yield options | {"progress": advance}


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
