"""plait compiles ONNX models to fused kernels, and runs them.

>>> program = plait.compile("model.onnx")
>>> outputs = program.run({"input_ids": ids})
"""

from importlib import import_module
from types import ModuleType

from plait import _native
from plait._compiler import (
    Comparison,
    OperatorInfo,
    TargetInfo,
    check,
    compile,
    explain,
    operators,
    targets,
)
from plait._device import DeviceArray, to_device
from plait._program import KernelInfo, Program
from plait._tensors import TensorInfo
from plait.errors import (
    DeviceError,
    Error,
    InputError,
    InternalError,
    ModelError,
    SimulatedWarning,
    UnsupportedError,
)

__version__ = _native.version()

__all__ = [
    "Comparison",
    "DeviceArray",
    "DeviceError",
    "Error",
    "InputError",
    "InternalError",
    "KernelInfo",
    "ModelError",
    "OperatorInfo",
    "Program",
    "SimulatedWarning",
    "TargetInfo",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "check",
    "compile",
    "explain",
    "operators",
    "targets",
    "to_device",
]


def __getattr__(name: str) -> ModuleType:
    if name == "backend":  # Imported on first use, since it needs onnx.
        return import_module("plait.backend")
    raise AttributeError(f"module 'plait' has no attribute {name!r}")
