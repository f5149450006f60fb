"""ONNX Runtime's settings. Most of them tune an interpreter, so plait keeps them and uses a few."""

import copy
import enum
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from plait import _native
from plait._tensors import quote
from plait.ort import _real
from plait.ort._errors import NotImplemented
from plait.ort._values import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Settings:
    """The class's attributes are the defaults. A setting keeps the type of its default."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            kind = type(getattr(self, name))
            if kind in (int, bool) and hasattr(value, "__index__"):
                value = kind(operator.index(value))
            if not isinstance(value, kind):
                raise TypeError(f"{name} must be of type {kind.__name__}, but is {value!r}")
        super().__setattr__(name, value)

    def _add_entry(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"an entry is two strings, but this is {key!r} and {value!r}")
        self._entries[key] = value

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"these {type(self).__name__} have no entry {quote(key)}")
        return self._entries[key]


class SessionOptions(_Settings):
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _shared: Mapping[str, OrtValue] = {}  # For whichever models have initializers of these names.
    _external: Mapping[str, OrtValue] = {}  # The model must have these.
    _libraries: tuple[str, ...] = ()

    def __init__(self) -> None:
        super().__init__()
        self._dims: dict[str, int] = {}

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._add_entry(key, value)

    def get_session_config_entry(self, key: str, /) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._dims[name] = operator.index(size)

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """A session copies it, in place of its model's initializer of that name."""
        self._shared = _added(self._shared, [name], [value])

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        """Likewise, for initializers whose external data need then not exist."""
        self._external = _added(self._external, names, values)

    def register_custom_ops_library(self, path: str, /) -> None:
        if not _real.is_installed():
            raise NotImplemented.saying(
                f"plait cannot run the operators in the library {quote(path)}, "
                "and ONNX Runtime, which can, is not installed"
            )
        self._libraries += (path,)

    def _for_compiling(self) -> dict[str, Any]:
        """The keywords of `plait.compile` that hold for any model and device."""
        return {
            "threads": max(self.intra_op_num_threads, 0),
            "exact": self.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL,
            "cache": {"0": False, "1": True}.get(self._entries.get("plait.cache", "")),
        }

    def _snapshot(self) -> Self:
        """Later changes do not reach it. The initializers' elements are not copied."""
        same = copy.copy(self)
        same._entries, same._dims = dict(self._entries), dict(self._dims)
        return same


def _added(
    known: Mapping[str, OrtValue], names: Sequence[str], values: Sequence[OrtValue]
) -> dict[str, OrtValue]:
    if len(names) != len(values):
        raise RuntimeError(f"there are {len(names)} names for {len(values)} initializers")
    more = dict(known)
    for name, value in zip(names, values, strict=True):
        if not (isinstance(name, str) and isinstance(value, OrtValue) and value.is_tensor()):
            raise TypeError(
                f"an initializer is a name and a tensor's OrtValue, but found {name!r}, {value!r}"
            )
        if name in more:
            raise RuntimeError(f"an initializer named {quote(name)} has been added already")
        more[name] = value
    return more


class RunOptions(_Settings):
    only_execute_path_to_fetches: bool = False

    def __init__(self) -> None:
        super().__init__()
        self._stop = _native.Stop()
        self._followers: list[Any] = []

    @property
    def terminate(self) -> bool:
        """Any thread may set it. While it is set, the runs that have these options fail."""
        return self._stop.is_requested()

    @terminate.setter
    def terminate(self, is_set: bool) -> None:
        self._stop.request(is_set)
        for follower in list(self._followers):
            follower.terminate = is_set

    @contextmanager
    def _leading(self, follower: Any) -> Iterator[None]:
        """Passes `terminate` on to the real ONNX Runtime's options for one run."""
        self._followers.append(follower)
        try:
            if self.terminate:
                follower.terminate = True
            yield
        finally:
            self._followers.remove(follower)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._add_entry(key, value)

    def get_run_config_entry(self, key: str, /) -> str:
        return self._entry(key)


def set_default_logger_severity(severity: int, /) -> None:
    """plait logs nothing."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """plait logs nothing."""


def enable_telemetry_events() -> None:
    """plait has no telemetry."""


def disable_telemetry_events() -> None:
    """plait has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """plait finds a vendor's libraries when it first needs them."""
