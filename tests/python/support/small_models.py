"""Models for the tests of the command and the API, whose results NumPy gives exactly."""

import numpy as np
from onnx import helper, numpy_helper, parser

from support.graphs import build

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["float32", "float64"]


def parse(text):
    return parser.parse_model('<ir_version: 8, opset_import: ["": 17, "made.up": 1]>\n' + text)


def scale():
    """Its outputs are not in alphabetical order, nor are its inputs."""
    return parse("""
        scale (float[rows, 3] x, float[3] gain) => (float[rows, 3] y, float[rows, 3] minus) {
            [multiply] y = Mul(x, gain)
            [negate] minus = Neg(x)
        }""")


def lookup():
    return parse("""
        lookup (int64[n] ids) => (float[n] found) <float[2] table = {10, 20}> {
            found = Gather(table, ids)
        }""")


def unsupported():
    return parse("""
        strange (float[2] x) => (float[2] y) {
            t = made.up.Twist(x)
            y = made.up.Fold(t)
        }""")


def identity(dtype="float32", shape=("n",), input_name="x", output_name="y"):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Identity", [input_name], [output_name])],
        "identity",
        [helper.make_tensor_value_info(input_name, element, shape)],
        [helper.make_tensor_value_info(output_name, element, shape)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def scale_inputs(rows=2):
    x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
    return {"x": x, "gain": np.array([1, 10, 0.5], np.float32)}


def sample(dtype, shape):
    """Values that use every byte of the type."""
    random = np.random.default_rng(0)
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = random.normal(size=shape)
    return np.asarray(values > 0 if dtype.kind == "b" else values, dtype)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_mentions(message, *parts):
    assert [part for part in parts if part not in str(message)] == [], str(message)


X = np.arange(8, dtype=np.float32).reshape(2, 4)


def shift(offset=1.0, width=4):
    model = parse(f"shift (float[n, {width}] x) => (float[n, {width}] y) {{ y = Add(x, b) }}")
    weight = np.full(width, offset, np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weight, "b"))
    return model


def summing():
    return parse("sum (float[a, b] x, int64[k] axes) => (float[] y) { y = ReduceSum(x, axes) }")


HEADS, WIDTH = 2, 64


def appending(element="float"):
    return build(
        f"{element}[b, 2, room, 64] past, {element}[b, 2, n, 64] new, int64[b] at",
        "present = TensorScatter(past, new, at)",
        "present",
        opset=24,
    )
