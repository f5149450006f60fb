"""Small models in ONNX's text syntax, and comparisons of their results."""

import numpy as np
import onnx
import onnxruntime

import plait

I64_MIN, I64_MAX = -(2**63), 2**63 - 1


def build(inputs, body, outputs="y", opset=21, **initializers):
    """Outputs have no declared type. Python's numbers and lists become i64 or f32 initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} main ({inputs}) => () {{ {body} }}")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split(", "))
    for name, value in initializers.items():
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def slice_end(end):
    """The end of a Slice, for NumPy: the largest i32 or i64 is no limit, in either direction."""
    return None if end in (2**31 - 1, I64_MAX) else end


def random_feeds(model, **sizes):
    """Normal floats for each input, with named sizes as given."""
    feeds = {}
    for seed, info in enumerate(model.graph.input):
        dims = info.type.tensor_type.shape.dim
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in dims]
        feeds[info.name] = normal(*shape, seed=seed)
    return feeds


def assert_results(program, feeds, *expected, rtol=1e-4, atol=1e-5):
    for result, wanted in zip(program.run(feeds).values(), expected, strict=True):
        if result.dtype.kind == "f":
            assert result.shape == np.shape(wanted)
            np.testing.assert_allclose(result, wanted, rtol, atol)
        else:
            np.testing.assert_array_equal(result, wanted, strict=True)


def assert_like_onnxruntime(model, *sizes):
    """Compiles once, and compares at each set of sizes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    program = plait.compile(model)
    for named in sizes or [{}]:
        feeds = random_feeds(model, **named)
        assert_results(program, feeds, *session.run(None, feeds))


def outputs_of(model, **feeds):
    return list(plait.compile(model).run(feeds).values())
