"""What the cases are made with."""

import numpy as np
import onnx

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def build(signature, body, opset=18, **initializers):
    """Make a model from ONNX text syntax; keyword arguments become initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} main {signature} {{ {body} }}")
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def normal(seed, *shape):
    return f32(np.random.default_rng(seed).standard_normal(shape))
