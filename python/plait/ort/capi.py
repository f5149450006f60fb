"""Stands for `onnxruntime.capi`, and for each of its modules that other libraries import."""

import sys
from typing import Any

from plait.ort import _real
from plait.ort._binding import IOBinding
from plait.ort._errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoaded,
    NoModel,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from plait.ort._metadata import ModelMetadata, NodeArg
from plait.ort._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from plait.ort._providers import get_all_providers, get_available_providers, get_device
from plait.ort._random import set_seed
from plait.ort._session import InferenceSession
from plait.ort._values import OrtValue

SUBMODULES = ("_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection")

__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "ModelMetadata",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def __getattr__(name: str) -> Any:
    """The real package's tools also need some of its native functions, such as to quantize."""
    if name in SUBMODULES:
        return sys.modules[__name__]
    if name[:1].islower() and _real.is_installed():
        return getattr(_real.load("capi._pybind_state"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
