"""A compiled model."""

import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, SupportsIndex, TypeVar

import numpy as np

from plait import _native
from plait._destinations import Destinations
from plait._labels import Labels, describe_labels, labeller
from plait._options import ProgressCallback, thread_count, watching
from plait._tensors import TensorInfo, dense_inputs, describe, list_names, quote
from plait._values import Value, dense_values, takes_only_tensors
from plait.errors import InputError

BoundRun = Callable[[Mapping[str, object]], dict[str, Any]]
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class KernelInfo:
    """One launch: the kernel's name, its loops as text, and the model's nodes that it computes."""

    name: str
    source: str = field(repr=False)
    origins: list[str]


class Program:
    """What `plait.compile` and `plait.load` return. Any number of threads may run it at once.

    Inputs are NumPy arrays, or anything with `__dlpack__`. A sequence is a list of those, and an
    absent optional is None. Outputs own their memory. They are NumPy's arrays, unless an input is
    on the program's GPU, and then each is a `DeviceArray`.

    A call that changes the graph's structure compiles a variant, which later calls reuse.

    It pickles with its code and weights, so another process need not compile it again.
    """

    def __init__(self, native: _native.Program, progress: ProgressCallback | None = None) -> None:
        self._native = native
        self._progress = progress
        self._inputs = describe(native.inputs())
        self._defaults = describe(native.defaults())
        self._parameters = self._inputs + self._defaults
        self._dense = dense_inputs if takes_only_tensors(self._parameters) else dense_values
        self._outputs = describe(native.outputs())
        self._input_names = [tensor.name for tensor in self._inputs]
        self._output_names = [tensor.name for tensor in self._outputs]
        self._labels = describe_labels(_native.labels_of(native))
        self._labellers = [
            (position, labeller(self._labels[name]))
            for position, name in enumerate(self._output_names)
            if name in self._labels
        ]

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._inputs)

    @property
    def defaults(self) -> list[TensorInfo]:
        """Further inputs, which have an initializer and so may be left out."""
        return list(self._defaults)

    @property
    def outputs(self) -> list[TensorInfo]:
        return list(self._outputs)

    @property
    def labels(self) -> dict[str, Labels]:
        """By name, the outputs that are strings or maps. `outputs` describes their numbers."""
        return dict(self._labels)

    @property
    def kernels(self) -> list[KernelInfo]:
        """Those of the variant that ran last, in launch order."""
        return [KernelInfo(*kernel) for kernel in self._native.kernels()]

    @property
    def target(self) -> str:
        return self._native.target()

    @property
    def threads(self) -> int:
        return self._native.threads()

    @property
    def compilations(self) -> int:
        """How many times the model has been compiled so far."""
        return self._native.compilations()

    @property
    def cache_hits(self) -> int:
        """How many of `compilations` the compile cache had the result of."""
        return self._native.cache_hits()

    def run(
        self, inputs: Mapping[str, object], out: Mapping[str, object] | None = None
    ) -> dict[str, Any]:
        """Returns the outputs by name, in the model's order.

        Those that `out` names are written to its arrays, which are returned for them. An array may
        be one of the inputs: a scatter into that then writes only what changes. One of the wrong
        type or shape, or that is read-only, is an `InputError` before anything is written.
        An output with `labels` is written as its numbers.
        """
        # A keyword here would add a tenth to the time of a small model's call.
        outputs = dict(zip(self._output_names, self._run(inputs, out)))  # noqa: B905
        if out:
            outputs.update(out)
        return outputs

    def __call__(self, /, *positional: object, **named: object) -> Any:
        """Takes inputs in the model's order or by name. Returns one array, or a tuple of them."""
        if len(positional) > len(self._inputs):
            raise InputError(
                f"too many inputs: found {len(positional)}, "
                f"but the model has {list_names(self._inputs)}"
            )
        for name, value in zip(self._input_names, positional):  # noqa: B905
            if name in named:
                raise InputError(f"input {quote(name)} is given both by position and by name")
            named[name] = value
        outputs = self._run(named)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def profile(self, inputs: Mapping[str, object]) -> list[float]:
        """Runs once, and returns the seconds that each of `kernels` took."""
        return self._serve(self._native.profile, inputs)

    def _bind(self, inputs: Mapping[str, object], out: Mapping[str, object]) -> BoundRun:
        """`run` with these arrays and further inputs, of the same names each time.

        These are row-major, and are described to the runtime only once. Only one thread may use
        the function at a time.
        """
        is_plain = self._dense is dense_inputs and not self._labellers
        dense = dense_inputs(inputs, self._parameters) if is_plain else {}
        arrays = _native.BoundArrays(dense, Destinations(out, self._outputs).dense)

        def run(further: Mapping[str, object]) -> dict[str, Any]:
            outputs = arrays.run(self._native, further, None, np.ndarray) if is_plain else None
            if outputs is None:
                return self.run({**inputs, **further}, out)
            return {**dict(zip(self._output_names, outputs, strict=True)), **out}

        return run

    def _run(
        self, inputs: Mapping[str, object], out: Mapping[str, object] | None = None
    ) -> list[Any]:
        is_plain = self._dense is dense_inputs
        outputs = self._native.run_plain(inputs, out, np.ndarray) if is_plain else None
        if outputs is None:
            destinations = Destinations({} if out is None else out, self._outputs)
            outputs = self._serve(partial(self._native.run, destinations.dense), inputs)
            destinations.finish()
        if self._labellers:
            for position, label in self._labellers:
                if outputs[position] is not None:
                    outputs[position] = label(outputs[position])
        return outputs

    def _serve(
        self,
        work: Callable[[Mapping[str, Value], ProgressCallback | None], _Result | None],
        inputs: Mapping[str, object],
    ) -> _Result:
        values = self._dense(inputs, self._parameters)
        result = work(values, None)
        if result is None:
            with watching(self._progress) as advance:
                result = work(values, advance)
        assert result is not None
        return result

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        calls: Iterable[Mapping[str, object]] = (),
        name: str = "",
        side_file: bool = False,
    ) -> list[Path]:
        """Writes a library that needs only the C library, and its header. Returns their paths.

        Linking takes the system's C compiler. If anything fails, no file has been changed. It
        replaces neither the model's files nor a header that plait did not write.

        Args:
            path: It ends in ".so".
            calls: A library cannot compile variants. It has those that have been compiled so far,
                and any that these inputs need.
            name: The header declares `plait_get_NAME`. By default it is the file's, without "lib".
            side_file: Puts the weights beside the library, as is always done for over 1 GiB.
        """
        if isinstance(calls, Mapping):
            raise InputError("calls must be a list of dicts of inputs, but is one dict")
        if not isinstance(name, str):
            raise InputError(f"name must be a string, but is {name!r}")
        given = [dense_values(inputs, self._parameters) for inputs in calls]
        with watching(self._progress) as advance:
            written = _native.save(self._native, _path(path), given, name, bool(side_file), advance)
        return [Path(os.fsdecode(file)) for file in written]

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        stored = _native.to_bytes(self._native).data.toreadonly()
        return _restore, (pickle.PickleBuffer(stored) if int(protocol) >= 5 else bytes(stored),)

    def __copy__(self) -> "Program":
        return self

    def __deepcopy__(self, memo: object) -> "Program":
        return self

    def __repr__(self) -> str:
        return f"<plait.Program from {list_names(self._inputs)} to {list_names(self._outputs)}>"


def _path(path: object) -> bytes:
    if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
        raise InputError(f"expected the path of a library, but found {path!r}")
    return os.fsencode(path)


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Program:
    """Opens a library that `Program.save` or `plait compile` wrote, in any release of plait.

    This runs the library's code, so it must be trusted. By default it uses all the threads that
    affinity and the cgroup quota allow.
    """
    return Program(_native.load(_path(path), thread_count(threads)))


def _restore(stored: bytes | memoryview) -> Program:
    """Pickles call this by its name, so it keeps that name and this place."""
    with watching(None) as advance:
        return Program(_native.from_bytes(np.frombuffer(stored, np.uint8), advance))
