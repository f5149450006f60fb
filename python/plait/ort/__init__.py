"""ONNX Runtime's Python API, with plait behind it.

>>> import plait.ort
>>> plait.ort.install()  # From here on, `import onnxruntime` gives this module.
"""

import sys
import warnings

from plait.ort import _real, capi
from plait.ort._binding import IOBinding
from plait.ort._fallback import FallbackWarning
from plait.ort._metadata import ModelMetadata, NodeArg
from plait.ort._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from plait.ort._provider import provider_library
from plait.ort._providers import get_all_providers, get_available_providers, get_device
from plait.ort._random import set_seed
from plait.ort._session import InferenceSession
from plait.ort._values import OrtValue

# The release of ONNX Runtime that the tests compare this module with.
__version__ = "1.32.0"

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "FallbackWarning",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "install",
    "preload_dlls",
    "provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def install() -> None:
    """Makes `import onnxruntime` give this module, whether or not the real one is installed.

    If it is, its tools can still be imported, such as `onnxruntime.quantization`.
    """
    this, imported = sys.modules[__name__], sys.modules.get("onnxruntime")
    if imported is this:
        return
    if imported is not None:
        warnings.warn(
            "onnxruntime has been imported already, and whatever imported it goes on using it; "
            "call plait.ort.install() first",
            RuntimeWarning,
            stacklevel=2,
        )
    _real.step_aside()
    if (folder := _real.folder()) and str(folder) not in __path__:
        __path__.append(str(folder))
    sys.modules["onnxruntime"] = this
    sys.modules["onnxruntime.capi"] = capi
    for name in capi.SUBMODULES:
        sys.modules[f"onnxruntime.capi.{name}"] = capi
