"""Models of ai.onnx.ml, and ONNX Runtime's results for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import plait


def ml(op, inputs="x", outputs="y", **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), domain="ai.onnx.ml", **attributes)


def model_of(*nodes, shape=("n", 4), dtype=np.float32, outputs=None, version=3, **constants):
    """Its input is `x`, and its outputs are by default those of its last node."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "main",
        [helper.make_tensor_value_info("x", element, shape)],
        [onnx.ValueInfoProto(name=n) for n in (outputs.split() if outputs else nodes[-1].output)],
        [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def peer_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(found, expected):
    """Each is a list of outputs, which may be strings or maps."""
    for ours, theirs in zip(found, expected, strict=True):
        if isinstance(theirs, list):
            assert [list(row) for row in ours] == [list(row) for row in theirs]
            ours, theirs = (np.array([[*row.values()] for row in side]) for side in (ours, theirs))
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_like_peer(model, *inputs):
    program, peer = plait.compile(model), peer_of(model)
    for x in inputs:
        assert_same(program.run({"x": x}).values(), peer.run(None, {"x": x}))
