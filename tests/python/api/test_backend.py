"""plait.backend, beyond what the conformance suite asks of it."""

import numpy as np
import pytest
from onnx import helper

import plait
from plait import backend
from support.graphs import build, normal

X, Y = normal(3, seed=1), normal(3, seed=2)


def test_inputs_and_outputs_by_position_and_by_name():
    model = build("float[3] x, float[3] y", "d = Sub(x, y)  n = Neg(x)", "d, n")
    prepared = backend.prepare(model, threads=1)
    assert prepared.program.threads == 1
    for inputs in ([X, Y], (X, Y), {"y": Y, "x": X}):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs[0], X - Y)
        np.testing.assert_array_equal(outputs["n"], -X)
    with pytest.raises(plait.InputError, match=r'too many inputs: found 3.*"x", "y"'):
        prepared.run([X, Y, Y])


def test_a_lone_array_is_one_input():
    [y] = backend.run_model(build("float[3] x", "y = Neg(x)"), X)
    np.testing.assert_array_equal(y, -X)


def test_a_node_runs_at_the_opset_that_is_asked_for():
    node, x = helper.make_node("Softmax", ["x"], ["y"], axis=0), np.zeros((2, 4), np.float32)
    assert backend.run_node(node, [x])[0][0, 0] == 1 / 2
    assert backend.run_node(node, [x], opset_version=11)[0][0, 0] == 1 / 8


def test_other_devices_are_refused():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA:99")
    with pytest.raises(plait.DeviceError, match="CUDA"):
        backend.prepare(build("float[3] x", "y = Neg(x)"), "CUDA:99")


def test_onnx_is_imported_only_for_the_backend(python_stderr):
    code = "import sys, plait; assert 'onnx' not in sys.modules; plait.backend.prepare"
    assert python_stderr("-c", code) == ""
