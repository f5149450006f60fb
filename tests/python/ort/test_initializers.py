"""Weights that come from the options, or from a folder that they name."""

import pickle

import numpy as np
import onnx
import pytest

import plait
import plait.ort
from ort.sessions import FEED, LOOKUP, X, assert_equal, parse, sides
from support.graphs import normal

FOLDER = "session.model_external_initializers_file_folder_path"
W, OTHER = normal(2, 200), normal(2, 200, seed=1)
ROWS = {"x": np.eye(2, dtype=np.float32)}


def product():
    model = parse("g (float[N, 2] x) => (float[N, 200] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return model


@pytest.fixture
def apart(tmp_path):
    """The model's bytes. Its weights are in a file of the folder."""
    path = tmp_path / "folder/model.onnx"
    path.parent.mkdir()
    onnx.save(product(), path, save_as_external_data=True, location="w.bin")
    return path.read_bytes()


@sides
def test_a_shared_initializer_replaces_the_models_own_and_nothing_else(ort):
    options = ort.SessionOptions()
    values = {"w": OTHER, "x": X, "of_another_model": X}
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in values.items()}
    for name, value in values.items():
        options.add_initializer(name, value)
    with pytest.raises(RuntimeError, match="already"):
        options.add_initializer("w", values["w"])
    session = ort.InferenceSession(product().SerializeToString(), options)
    session.set_providers(session.get_providers())
    assert_equal(session.run(None, ROWS), [OTHER])


@sides
def test_a_shared_initializer_can_still_be_overridden(ort):
    options, shift = ort.SessionOptions(), np.float32([5])
    options.add_initializer("shift", value := ort.OrtValue.ortvalue_from_numpy(shift))
    session = ort.InferenceSession(LOOKUP, options)
    assert_equal(session.run(["y"], FEED), [X + value.numpy()])
    assert_equal(session.run(["y"], FEED | {"shift": -shift}), [X - shift])


def test_an_initializer_must_fit():
    options = plait.ort.SessionOptions()
    options.add_initializer("w", plait.ort.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(plait.ort.capi.InvalidArgument, match=r'"w".*200'):
        plait.ort.InferenceSession(product().SerializeToString(), options)


@sides
def test_external_initializers_need_no_file(ort, apart):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(OTHER)
    options.add_external_initializers(["w"], [value])
    assert_equal(ort.InferenceSession(apart, options).run(None, ROWS), [OTHER])
    options.add_external_initializers(["absent"], [value])
    with pytest.raises(Exception, match="absent"):
        ort.InferenceSession(apart, options)


@sides
def test_bytes_find_their_external_data_in_the_folder_that_is_named(ort, apart, tmp_path):
    options = ort.SessionOptions()
    options.add_session_config_entry(FOLDER, str(tmp_path / "folder"))
    assert_equal(ort.InferenceSession(apart, options).run(None, ROWS), [W])


@pytest.mark.parametrize("is_named", [True, False])
def test_bytes_reach_no_file_outside_that_folder(apart, tmp_path, monkeypatch, is_named):
    options = plait.ort.SessionOptions()
    monkeypatch.chdir(tmp_path / "folder")
    if is_named:
        options.add_session_config_entry(FOLDER, str(tmp_path / "folder"))
        (tmp_path / "folder/w.bin").rename(tmp_path / "outside.bin")
        (tmp_path / "folder/w.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(plait.ModelError, match=r"w\.bin"):
        plait.ort.InferenceSession(apart, options)


def test_the_same_bytes_with_other_weights_are_another_model(apart, tmp_path, cache):
    def session(*entries, **initializers):
        options = plait.ort.SessionOptions()
        for entry in (("plait.cache", "1"), *entries):
            options.add_session_config_entry(*entry)
        for name, array in initializers.items():
            options.add_initializer(name, plait.ort.OrtValue.ortvalue_from_numpy(array))
        return plait.ort.InferenceSession(apart, options)

    OTHER.tofile(tmp_path / "w.bin")
    here, there = (FOLDER, str(tmp_path / "folder")), (FOLDER, str(tmp_path))
    sessions = [session(here), session(there), session(here, w=2 * W)]
    (tmp_path / "w.bin").unlink()
    sessions = pickle.loads(pickle.dumps(sessions))
    for each, weights in zip(sessions, [W, OTHER, 2 * W], strict=True):
        each.set_providers(each.get_providers())
        assert_equal(each.run(None, ROWS), [weights])
