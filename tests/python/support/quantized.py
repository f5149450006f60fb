"""One-node models of quantized and com.microsoft operators, and quantization in NumPy."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import plait
from support.graphs import assert_results

MICROSOFT = "com.microsoft"


def codes(dtype, *shape, seed=0):
    """Random integers over the type's whole range."""
    limits = np.iinfo(dtype)
    rng = np.random.default_rng([seed, *shape])
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def scales(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(0.01, 0.03, shape), np.float32)


def quantize(x, scale, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(x / scale) + zero, limits.min, limits.max).astype(zero.dtype)


class Fed:
    """An input that is fed rather than stored. `sizes` names its axes; `_` keeps one fixed."""

    def __init__(self, array, sizes=""):
        self.array = np.asarray(array)
        names = sizes.split() or "_" * self.array.ndim
        pairs = zip(names, self.array.shape, strict=True)
        self.dims = [size if name == "_" else name for name, size in pairs]


def one_node(op, inputs, outputs="y", domain="", version=21, **attributes):
    """The model and its feeds. An input is Fed, an array to store, or None to leave it out."""
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    fed = {name: x for name, x in zip(names, inputs, strict=True) if isinstance(x, Fed)}
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs.split(","), domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.array.dtype), x.dims)
            for n, x in fed.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs.split(",") if name],
        [
            onnx.numpy_helper.from_array(np.asarray(x), name)
            for name, x in zip(names, inputs, strict=True)
            if name and name not in fed
        ],
    )
    imports = [helper.make_opsetid("", version), helper.make_opsetid(MICROSOFT, 1)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return model, {name: x.array for name, x in fed.items()}


def run(model, feeds):
    return list(plait.compile(model).run(feeds).values())


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_agree(*cases):
    """Compiles the first case's model, and compares it with ONNX Runtime on each case's feeds."""
    model = cases[0][0]
    program = plait.compile(model)
    for _, feeds in cases:
        assert_results(program, feeds, *run_onnxruntime(model, feeds))
