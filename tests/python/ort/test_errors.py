"""A bad run or a bad model raises the class that ONNX Runtime raises."""

import numpy as np
import onnx
import pytest

import plait
import plait.ort
from ort.sessions import ADD, FEED, LOOKUP, X, assert_equal, open_session, parse, sides
from plait.ort import capi


@sides
@pytest.mark.parametrize(
    ("names", "feed", "error", "mention"),
    [
        (None, {"x": X}, ValueError, "rows"),
        (None, FEED | {"x": X.astype(np.float64)}, "InvalidArgument", "INVALID_ARGUMENT"),
        (None, FEED | {"x": X[0]}, "InvalidArgument", r"\bx\b"),
        (None, FEED | {"x": X.T}, "InvalidArgument", r"\bx\b"),
        (None, FEED | {"other": X}, "InvalidArgument", "other"),
        (None, FEED | {"rows": np.array([9])}, "InvalidArgument", "Gather"),
        (None, FEED | {"x": [[1, 2], [3]]}, RuntimeError, "input"),
        (["missing"], FEED, "InvalidArgument", "missing"),
        ("y", FEED, TypeError, "'y'"),
    ],
)
def test_a_bad_run_raises_the_same_class(ort, session, names, feed, error, mention):
    kind = getattr(ort.capi._pybind_state, error) if isinstance(error, str) else error
    with pytest.raises(kind, match=mention):
        session.run(names, feed)
    assert_equal(session.run(["y"], FEED), [X + 1])


@sides
def test_a_bad_model_raises_the_same_class(ort, tmp_path):
    errors = ort.capi.onnxruntime_pybind11_state
    with pytest.raises(
        errors.NoSuchFile, match=r"^\[ONNXRuntimeError\] : 3 : NO_SUCHFILE : .*gone"
    ):
        open_session(ort, tmp_path / "gone.onnx")
    for junk in (b"hello there", LOOKUP[:-25], tmp_path):
        with pytest.raises(errors.InvalidProtobuf):
            open_session(ort, junk)
    with pytest.raises(errors.InvalidGraph, match="Relu"):
        model = parse("g (float[2] x) => (float[2] y) { y = Relu(x, x) }")
        open_session(ort, model.SerializeToString())
    with pytest.raises(TypeError):
        ort.InferenceSession(onnx.load_from_string(ADD))


def test_errors_keep_plaits_classes_and_explanations():
    with pytest.raises(capi.InvalidProtobuf, match="Git LFS") as raised:
        plait.ort.InferenceSession(b"version https://git-lfs.github.com/spec/v1")
    assert isinstance(raised.value, plait.ModelError)
    model = parse("g (float[2] x) => (float[2] y) { y = unused.Novel(x) }")
    with pytest.raises(capi.NotImplemented, match="Novel") as raised:
        plait.ort.InferenceSession(model.SerializeToString())
    assert isinstance(raised.value, plait.UnsupportedError)


def test_a_model_cut_short_anywhere_is_refused():
    for length in range(len(LOOKUP) - 12):  # What is left of the end is the unused domain.
        with pytest.raises((capi.InvalidProtobuf, capi.InvalidGraph)):
            plait.ort.InferenceSession(LOOKUP[:length])
