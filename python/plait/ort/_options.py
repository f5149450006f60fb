"""ONNX Runtime's settings. Most of them tune an interpreter, so plait keeps them and uses a few."""

import enum
import operator
from typing import Any, NoReturn

from plait._tensors import quote
from plait.ort._errors import NotImplemented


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

    def __init__(self) -> None:
        super().__init__()
        self._dims: dict[str, int] = {}

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._add_entry(key, value)

    def get_session_config_entry(self, key: str, /) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._dims[name] = operator.index(size)

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        raise NotImplemented.saying(f"plait cannot run the operators in the library {quote(path)}")


class RunOptions(_Settings):
    terminate: bool = False
    only_execute_path_to_fetches: bool = False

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
