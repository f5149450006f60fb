"""Sessions of the real ONNX Runtime, with plait as their execution provider or without."""

import onnx
import onnxruntime
import pytest

import plait.ort
from support.processes import PACKAGE

NAME = "PlaitExecutionProvider"

needs_provider = pytest.mark.skipif(
    not (PACKAGE / "libplait_provider.so").exists(), reason="it takes `make provider-headers`"
)


def devices():
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def plain_options(threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return options


def _open(model, options):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, enable_fallback=0)


def without_plait(model):
    return _open(model, plain_options())


def with_plait(model, options=None, **settings):
    if not devices():
        onnxruntime.register_execution_provider_library("plait", plait.ort.provider_library())
    options = options or plain_options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_provider_for_devices(devices(), {name: str(x) for name, x in settings.items()})
    return _open(model, options)


def division(session):
    """The operators of each of plait's parts, and those that are left to ONNX Runtime."""
    parts, left = [], []
    for part in session.get_provider_graph_assignment_info():
        operators = sorted(node.op_type for node in part.get_nodes())
        if part.ep_name == NAME:
            parts.append(operators)
        else:
            left += operators
    return sorted(parts), sorted(left)
