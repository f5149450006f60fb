"""plait compiles ONNX models and index formulas to fused kernels, and runs them.

>>> program = plait.compile("model.onnx")
>>> outputs = program.run({"input_ids": ids})
"""

from importlib import import_module
from types import ModuleType

from plait import _native, build
from plait._builder import Builder
from plait._compiler import (
    Comparison,
    OperatorInfo,
    TargetInfo,
    check,
    compile,
    explain,
    operators,
    passes,
    targets,
)
from plait._device import DeviceArray, to_device
from plait._evaluate import evaluate
from plait._graph import Graph, from_json, parse
from plait._labels import Labels
from plait._lowered import AtomicInfo, FunctionInfo, Lowered, atomic_support, lower, to_json
from plait._program import KernelInfo, Program, load
from plait._report import Report, report
from plait._tensors import TensorInfo
from plait._weights import with_weights
from plait.errors import (
    DeviceError,
    Error,
    InputError,
    InternalError,
    ModelError,
    PartlyWrittenError,
    SimulatedWarning,
    UnsupportedError,
)

__version__ = _native.version()

__all__ = [
    "AtomicInfo",
    "Builder",
    "Comparison",
    "DeviceArray",
    "DeviceError",
    "Error",
    "FunctionInfo",
    "Graph",
    "InputError",
    "InternalError",
    "KernelInfo",
    "Labels",
    "Lowered",
    "ModelError",
    "OperatorInfo",
    "PartlyWrittenError",
    "Program",
    "Report",
    "SimulatedWarning",
    "TargetInfo",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "atomic_support",
    "build",
    "check",
    "compile",
    "evaluate",
    "explain",
    "from_json",
    "load",
    "lower",
    "operators",
    "parse",
    "passes",
    "report",
    "targets",
    "to_device",
    "to_json",
    "with_weights",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("backend", "generate", "ort"):  # Imported on first use; the first needs onnx.
        return import_module(f"plait.{name}")
    raise AttributeError(f"module 'plait' has no attribute {name!r}")
