"""ONNX's own node suite, unmodified, through plait.backend and with the suite's own comparison.

Every case must pass, but for those in remaining_cases.txt, which says what each must do instead.
"""

import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import plait
from plait import backend

ORDINARY = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE"
ORDINARY_TYPES = {TensorProto.DataType.Value(name) for name in ORDINARY.split()}


def read_remaining():
    """By the case's name: its kind, and the text that follows that in its section's heading."""
    remaining = {}
    for line in Path(__file__).with_name("remaining_cases.txt").read_text().splitlines():
        if line.startswith("["):
            kind, _, text = line.strip("[]").partition(": ")
        elif line and not line.startswith("#"):
            remaining[line] = kind, text
    return remaining


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # The cases overflow and divide by zero on purpose.
    CASES = load_model_tests(kind="node")
REMAINING = read_remaining()


def kind_of(case):
    return REMAINING[case.name][0] if case.name in REMAINING else "passing"


def cases(kind):
    chosen = [case for case in CASES if kind_of(case) == kind]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def values(stored):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in stored]


def runs(case):
    """The inputs, plait's outputs and the stored ones, for each of the case's sets of data."""
    prepared = backend.prepare(case.model)
    assert case.data_sets
    return [(values(x), prepared.run(values(x)), values(y)) for x, y in case.data_sets]


def assert_similar(case, found, expected):
    """The suite's comparison, and also the lengths of sequences, which that leaves out."""
    for value, wanted in zip(found, expected, strict=True):
        if wanted is None:
            assert value is None
        elif isinstance(wanted, list):
            assert isinstance(value, list)
            assert_similar(case, value, wanted)
        else:
            Runner.assert_similar_outputs([wanted], [value], case.rtol, case.atol)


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
    assert share_passing(CASES) >= 0.977
    # A random case can be neither passed nor failed on its values.
    comparable = [case for case in CASES if kind_of(case) != "random"]
    assert share_passing([case for case in comparable if has_ordinary_types(case)]) >= 0.99
