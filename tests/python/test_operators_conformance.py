"""ONNX's own node test cases. Each must pass, or be refused for a reason that is on record."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import plait

PAGE = (Path(__file__).parents[2] / "docs/operators.md").read_text()
TABLE = PAGE.split("## Supported")[1].split("##")[0].split("|---|---|")[1]
OPERATORS = {name for row in re.findall(r"\| ([^|]+) \|$", TABLE, re.M) for name in row.split(", ")}
TYPE_NAMES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT DOUBLE"
TYPES = {TensorProto.DataType.Value(name) for name in TYPE_NAMES.split()}

# The inputs that decide shapes. The cases feed them at run time; here they become initializers.
STRUCTURAL = {
    "ConstantOfShape": [0],
    "Dropout": [1, 2],
    "If": [0],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
    **{name: [1] for name in OPERATORS if name.startswith(("Reduce", "Cum"))},
    **{name: [1] for name in ["Expand", "Reshape", "Split", "Squeeze", "Tile"]},
    **{name: [1] for name in ["Unsqueeze", "Upsample"]},
}
# Likewise the last input of these functions, which the cases expand into supported operators.
SIZED_BY_LAST_INPUT = r"test_(affine_grid|center_crop_pad|unpack|[a-z]+window)_.*"

# Cases that use only supported operators and types, and the limit that each runs into.
REFUSED = {
    r"test_batchnorm_.*_training_mode": "training mode",
    r"test_training_dropout(_default)?(_mask)?": "training mode",
    r"test_(linear_attention|logcumsumexp(?!_empty_axis_-?1))_.*_expanded": '"Scan"',
    r"test_maxpool_with_argmax_.*": "output of indices",
    r"test_resize_.*_antialias": "antialiasing",
    r"test_resize_.*_cubic.*": '"cubic"',
    r"test_resize_tf_crop_and_resize.*": '"tf_crop_and_resize"',
    r"test_resize_.*_not_(larger|smaller)": "keep_aspect_ratio_policy",
}

# Cases whose expected values do not follow from the model, so ONNX Runtime's are used instead.
DISPUTED = [
    # It aligns the corners of a fractional size, where the specification has a whole one.
    r"test_resize_downsample_scales_linear_align_corners",
    # It counts cells beyond the padding, which the other cases with ceil_mode do not.
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # Before opset 29, the expansion computes log(1 + tiny), which rounds to 0.
    r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?",
]

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # The cases overflow and divide by zero on purpose.
    CASES = load_model_tests(kind="node")


def is_in_scope(model):
    graph = model.graph
    types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
    for node in graph.node:
        types += [a.i for a in node.attribute if a.name in ("to", "softmax_precision")]
        types += [a.t.data_type for a in node.attribute if a.HasField("t")]
    return set(types) <= TYPES and all(
        node.op_type in OPERATORS and not node.domain for node in graph.node
    )


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def prepare(case, inputs):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for opset in model.opset_import:
        opset.version = max(opset.version, 7)  # Such cases use operators unchanged since then.
    feeds = {info.name: as_array(x) for info, x in zip(model.graph.input, inputs, strict=True)}
    fixed = [model.graph.input[-1].name] if re.fullmatch(SIZED_BY_LAST_INPUT, case.name) else []
    for node in model.graph.node:
        fixed += [x for n, x in enumerate(node.input) if n in STRUCTURAL.get(node.op_type, [])]
    for name in sorted(feeds.keys() & fixed):
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    return model, feeds


@pytest.mark.parametrize("case", [c for c in CASES if is_in_scope(c.model)], ids=lambda c: c.name)
def test_case(case):
    for inputs, outputs in case.data_sets:
        model, feeds = prepare(case, inputs)
        reasons = [why for pattern, why in REFUSED.items() if re.fullmatch(pattern, case.name)]
        if reasons:
            with pytest.raises(plait.UnsupportedError, match=reasons[0]):
                plait.compile(model)
            continue
        if any(re.fullmatch(pattern, case.name) for pattern in DISPUTED):
            outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
        results = plait.compile(model).run(feeds).values()
        for result, expected in zip(results, map(as_array, outputs), strict=True):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(result, expected, case.rtol, case.atol, strict=True)
            else:
                np.testing.assert_array_equal(result, expected, strict=True)


def test_every_other_case_is_refused():
    others = [case for case in CASES if not is_in_scope(case.model)]
    assert others
    for case in others:
        with pytest.raises(plait.UnsupportedError):
            plait.compile(case.model)
            pytest.fail(f"{case.name} compiles, so docs/operators.md is out of date")


def test_every_documented_operator_has_a_case():
    tested = {n.op_type for c in CASES if is_in_scope(c.model) for n in c.model.graph.node}
    assert tested == OPERATORS
