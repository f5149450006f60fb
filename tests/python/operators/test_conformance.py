"""ONNX's own node suite, unmodified, through plait.backend and with the suite's own comparison.

Every case must pass, but for those in remaining_cases.txt, which says what each must do instead.
"""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.backend.test.runner import Runner

import plait
from operators.node_suite import CASES, REMAINING, assert_similar, kind_of, values
from plait import backend

ORDINARY = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE"
ORDINARY_TYPES = {TensorProto.DataType.Value(name) for name in ORDINARY.split()}


def cases(kind):
    chosen = [case for case in CASES if kind_of(case) == kind]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def runs(case):
    """The inputs, plait's outputs and the stored ones, for each of the case's sets of data."""
    prepared = backend.prepare(case.model)
    assert case.data_sets
    return [(values(x), prepared.run(values(x)), values(y)) for x, y in case.data_sets]


@cases("passing")
def test_case(case):
    for _, found, expected in runs(case):
        assert_similar(case, found, expected)


@cases("refused")
def test_refused_case(case):
    with pytest.raises(plait.UnsupportedError, match=REMAINING[case.name][1]):
        runs(case)


@cases("random")
def test_random_case(case):
    for _, found, expected in runs(case):
        assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]


@cases("disputed")
def test_disputed_case(case):
    session = onnxruntime.InferenceSession(case.model.SerializeToString())
    for inputs, found, stored in runs(case):
        feeds = {x.name: np.asarray(y) for x, y in zip(session.get_inputs(), inputs, strict=True)}
        assert_similar(case, found, session.run(None, feeds))
        with pytest.raises(AssertionError):
            assert_similar(case, found, stored)


@cases("noisy")
def test_noisy_case(case):
    for _, found, expected in runs(case):
        Runner.assert_similar_outputs(expected, found, case.rtol, float(REMAINING[case.name][1]))


def test_the_list_names_only_cases_of_the_suite():
    assert REMAINING.keys() <= {case.name for case in CASES}
    assert {kind for kind, _ in REMAINING.values()} <= {"refused", "random", "disputed", "noisy"}


def has_ordinary_types(case):
    graph = case.model.graph
    return {x.type.tensor_type.elem_type for x in [*graph.input, *graph.output]} <= ORDINARY_TYPES


def share_passing(counted):
    return sum(case.name not in REMAINING for case in counted) / len(counted)


def test_the_share_of_cases_that_pass():
    assert share_passing(CASES) >= 0.978
    # A random case can be neither passed nor failed on its values.
    comparable = [case for case in CASES if kind_of(case) != "random"]
    assert share_passing([case for case in comparable if has_ordinary_types(case)]) >= 0.99
