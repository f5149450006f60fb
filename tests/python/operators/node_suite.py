"""The cases of ONNX's node suite, and their comparison. Importing this makes them all."""

import warnings
from pathlib import Path

from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner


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


def values(stored):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in stored]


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
