"""Compares a model's outputs and speed with ONNX Runtime's, on the same inputs and threads."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

import plait
from plait._tensors import TYPE_NAMES, Array, quote
from plait._timing import interleave


class Difference(NamedTuple):
    """`relative` is the L2 distance over the reference's norm, and infinite if there is none."""

    relative: float
    text: str


def difference(actual: Array, expected: Array) -> Difference:
    if actual.shape != expected.shape:
        return Difference(math.inf, f"ONNX Runtime's shape is {list(expected.shape)}")
    if expected.dtype.kind != "f":
        if unequal := int(np.count_nonzero(actual != expected)):
            return Difference(math.inf, f"{unequal} of {expected.size} elements differ")
        return Difference(0, "equal")
    found, wanted = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(found) & np.isfinite(wanted)
    alike = finite | (found == wanted) | (np.isnan(found) & np.isnan(wanted))
    if unlike := int(np.count_nonzero(~alike)):
        return Difference(math.inf, f"NaNs or infinities differ in {unlike} of {alike.size} places")
    errors = np.abs(found[finite] - wanted[finite])
    remark = "" if finite.all() else f" ({np.count_nonzero(~finite)} NaN or infinite in both)"
    if not errors.any():
        return Difference(0, "equal" + remark)
    scale = max(errors.max(), np.abs(wanted[finite]).max())  # So that no square overflows.
    norm = float(np.linalg.norm(wanted[finite] / scale))
    relative = float(np.linalg.norm(errors / scale)) / norm if norm else math.inf
    return Difference(
        relative, f"relative error {relative:.2g}, largest difference {errors.max():.2g}{remark}"
    )


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """A sequence's elements are numbered, and a classifier's list of dicts is one table."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield name, np.array([[row[key] for key in sorted(row)] for row in value], np.float32)
    elif isinstance(value, list):
        yield from ((f"{name}[{n}]", np.asarray(element)) for n, element in enumerate(value))
    elif value is not None:
        yield name, np.asarray(value)


def _flattened(outputs: dict[str, Any]) -> dict[str, Array]:
    return dict(part for name, value in outputs.items() for part in _arrays(name, value))


def _inputs(request: argparse.Namespace) -> dict[str, Array]:
    """The given ones, and the others made up at typical sizes."""
    flags = [
        f"--{flag}={text}" for flag in ("input", "dim", "hint") for text in getattr(request, flag)
    ]
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "inputs.npz")
        program = str(Path(plait.__file__).parent / "bin/plait")
        line = [program, "inputs", "--typical", f"--output={archive}", *flags, "--", request.model]
        if status := subprocess.run(line, check=False).returncode:
            sys.exit(status)
        with np.load(archive) as arrays:
            return dict(arrays)


def _feeds(arrays: dict[str, Array], program: plait.Program) -> dict[str, Any]:
    named = {unquote(key): array for key, array in arrays.items()} | arrays
    feeds: dict[str, Any] = {}
    for tensor in program.inputs + program.defaults:
        keys = takewhile(named.__contains__, (f"{tensor.name}[{n}]" for n in count()))
        if tensor.is_sequence and (elements := [named[key].view(tensor.dtype) for key in keys]):
            feeds[tensor.name] = elements
        elif tensor.name in named:
            array = named[tensor.name]
            feeds[tensor.name] = array.view(tensor.dtype) if array.dtype.kind == "V" else array
    return feeds


def _import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise plait.Error(
            f"compare needs ONNX Runtime: pip install onnxruntime ({error})"
        ) from None
    return onnxruntime


def _reference(
    onnxruntime: Any, model: str, threads: int, feeds: dict[str, Any]
) -> tuple[Callable[[], Any], list[dict[str, Array]]]:
    """A run of ONNX Runtime, and the outputs of two."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Its errors are raised too.
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        results = [session.run(None, feeds) for _ in range(2)]
    except Exception as error:  # Its classes have no other base.
        raise plait.Error(f"ONNX Runtime cannot run {quote(model)}: {error}") from None
    names = [output.name for output in session.get_outputs()]
    outputs = [_flattened(dict(zip(names, result, strict=True))) for result in results]
    return lambda: session.run(None, feeds), outputs


def _differences(actual: dict[str, Array], expected: dict[str, Array]) -> dict[str, Difference]:
    return {
        name: difference(actual[name], expected[name])
        if name in actual and name in expected
        else Difference(math.inf, f"{'ONNX Runtime' if name in actual else 'plait'} gives none")
        for name in actual | expected
    }


def _print_differences(found: dict[str, Difference], arrays: dict[str, Array]) -> None:
    """Of many outputs, only those that differ most."""
    most = 8
    worst = sorted(found, key=lambda name: -found[name].relative)[:most]
    rows = [
        (
            name if name.isprintable() else quote(name),
            f"{TYPE_NAMES.get(arrays[name].dtype, 'string')}{list(arrays[name].shape)}",
            found[name].text,
        )
        for name in found
        if name in worst
    ]
    name_width, type_width = (max((len(row[n]) for row in rows), default=0) for n in (0, 1))
    for name, type_text, text in rows:
        print(f"{name:{name_width}}  {type_text:{type_width}}  {text}")
    if len(found) > most:
        print(f"and {len(found) - most} more, which differ no further")


def _seconds_text(seconds: float) -> str:
    if seconds < 999.5e-6:
        return f"{seconds * 1e6:.3g} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 999.5e-3 else f"{seconds:.2f} s"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _print_times(ours: list[float], theirs: list[float], program: plait.Program, peer: str) -> None:
    threads = _counted(program.threads, "thread")
    place = threads if program.target.startswith("cpu") else program.target
    print(f"plait: {_seconds_text(statistics.median(ours))} on {place}")
    print(f"{peer}: {_seconds_text(statistics.median(theirs))} on {threads}")
    ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
    print(
        f"speed-up: {statistics.median(ratios):.2f}x, from {min(ratios):.2f} to {max(ratios):.2f} "
        f"in {_counted(len(ratios), 'interleaved round')}"
    )


def _at_least(least: int, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) >= least:
            raise argparse.ArgumentTypeError(f"expected at least {least}, found {quote(text)}")
        return value

    return number


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("plait compare", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("model", metavar="MODEL", help="An .onnx file")
    for flag, form, meaning in [
        ("--input", "NAME=FILE.npy|FILE.npz", "An input, or an archive of them (default: made up)"),
        ("--dim", "NAME=SIZE", "A named size to run at"),
        ("--hint", "NAME=SIZE", "A typical value of a named size"),
    ]:
        add(flag, action="append", default=[], metavar=form, help=meaning)
    add("--threads", type=_at_least(0), metavar="N", help="For each side (default: all)")
    add("--target", default="cpu", metavar="NAME", help="plait's; ONNX Runtime runs on the CPU")
    add("--precision", default="f32", metavar="TYPE", help="What plait's contractions round to")
    add("--exact", action="store_true", help="Leave out the guarded shortcuts")
    add("--no-cache", action="store_true", help="Skip the compile cache")
    add("--rounds", type=_at_least(1), default=9, metavar="N", help="Of timing (default: 9)")
    add(
        "--tolerance",
        type=_at_least(0, float),
        default=math.inf,
        metavar="X",
        help="Fail at a larger relative error",
    )
    return parser.parse_args(arguments)


def main(arguments: Sequence[str]) -> None:
    request = _parse(arguments)
    onnxruntime = _import_onnxruntime()
    arrays = _inputs(request)
    program = plait.compile(
        Path(request.model),
        request.target,
        threads=request.threads,
        hints={name: int(size) for name, size in (text.split("=") for text in request.hint)},
        precision=request.precision,
        exact=request.exact,
        cache=not request.no_cache,
    )
    feeds = _feeds(arrays, program)
    actual = _flattened(program.run(feeds))
    reference, (expected, again) = _reference(onnxruntime, request.model, program.threads, feeds)

    found = _differences(actual, expected)
    _print_differences(found, expected | actual)
    if any(change.relative for change in _differences(again, expected).values()):
        print("ONNX Runtime's own outputs change from run to run, so the model seems to be random")
    sys.stdout.flush()
    ours, theirs = interleave([lambda: program.run(feeds), reference], request.rounds)
    _print_times(ours, theirs, program, f"ONNX Runtime {onnxruntime.__version__}")

    if beyond := [quote(name) for name in found if found[name].relative > request.tolerance]:
        raise plait.Error(f"beyond the tolerance of {request.tolerance:g}: {', '.join(beyond)}")
