"""Small models, and sessions on them in either runtime."""

import subprocess
import sys
import textwrap

import numpy as np
import onnx
import onnxruntime
import pytest

import plait
import plait.ort
from support.graphs import normal
from support.processes import PACKAGE

CPU = "CPUExecutionProvider"
GPUS = {"cuda": "CUDAExecutionProvider", "hip": "MIGraphXExecutionProvider"}


def parse(graph, ir_version=10, opset=21):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "unused": 1]>'
    return onnx.parser.parse_model(header + graph)


LOOKUP = parse("""
    lookup (float[N, 2] x, int64[?] rows, float scale, float[1] shift = {1.0})
        => (float[N, 2] y, float[] z, float[picks, width] picked) {
      y = Add(x, shift)
      z = Mul(x, scale)
      picked = Gather(x, rows)
    }""").SerializeToString()
X = normal(3, 2)
FEED = {"x": X, "rows": np.array([2, 0]), "scale": np.array(2, np.float32)}
ADD = parse(
    "add (float[N] a, float[N] b) => (float[N] sum) { sum = Add(a, b) }"
).SerializeToString()

# The start of a script, after which ONNX Runtime is not installed as far as it can tell.
WITHOUT_THE_REAL = """
        import numpy, os, sys
        sys.path[:] = [path for path in sys.path if not os.path.isdir(f"{path}/onnxruntime")]
"""

sides = pytest.mark.parametrize("ort", [onnxruntime, plait.ort], ids=["real", "plait"])


def open_session(ort, model, **settings):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    for name, value in settings.items():
        setattr(options, name, value)
    return ort.InferenceSession(model, options, providers=[CPU])


def description(session):
    groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(arg.name, arg.type, arg.shape, str(arg)) for arg in group] for group in groups]


def assert_equal(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_equal(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def run_python(script):
    line = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r})\n"]
    line[-1] += textwrap.dedent(script)
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stderr
