"""A model that plait refuses runs on the real ONNX Runtime, behind plait's classes."""

import pickle
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest

import plait
import plait.ort
from ort.sessions import (
    ADD,
    CPU,
    WITHOUT_THE_REAL,
    X,
    assert_equal,
    description,
    open_session,
    parse,
    run_python,
)
from plait.ort import FallbackWarning, capi
from support.provider import needs_provider

WORDS = parse("""
    words (string[N] text, float[N, 2] x) => (string[N] twice, float[N, 2] y)
        <float[2] shift = {1.0, 2.0}> {
      twice = StringConcat(text, text)
      y = Add(x, shift)
    }""").SerializeToString()
FEED = {"text": np.array(["a", "bc", ""], object), "x": X}
RESULTS = [np.array(["aa", "bcbc", ""], object), X + np.float32([1, 2])]


def fallen_back(model=WORDS, **settings):
    with pytest.warns(FallbackWarning, match="StringConcat") as warned:
        session = open_session(plait.ort, model, **settings)
    assert [warning.filename.endswith("sessions.py") for warning in warned] == [True]
    return session


def test_it_gives_the_same_results_and_descriptions():
    session, real = fallen_back(), open_session(onnxruntime, WORDS)
    assert description(session) == description(real)
    assert session.get_modelmeta().graph_name == "words"
    session.set_providers(session.get_providers())
    for copy in (session, pickle.loads(pickle.dumps(session))):
        assert_equal(copy.run(None, FEED), RESULTS)
        assert_equal(copy.run(["y"], FEED, plait.ort.RunOptions()), RESULTS[1:])
        assert copy.get_providers() == [CPU]


@needs_provider
def test_plait_runs_what_it_can_of_the_model(capfd):
    with pytest.warns(FallbackWarning, match="runs StringConcat, and plait the rest"):
        plait.ort.InferenceSession(WORDS)
    assert not capfd.readouterr().err


@needs_provider
def test_the_seed_reaches_plaits_part(monkeypatch):
    model = parse("""g (float[N, 2] x) => (float[N, 2] y, string twice) <string a = {"a"}> {
        twice = StringConcat(a, a)  y = RandomNormalLike(x) }""").SerializeToString()

    def drawn(seed):
        monkeypatch.setattr(plait.ort._random, "seed", seed)
        return fallen_back(model).run(["y"], {"x": X})[0].tolist()

    assert drawn(2**64 - 1) == drawn(2**64 - 1) != drawn(2)


@needs_provider
def test_the_provider_serves_after_install():
    stderr = run_python(f"""
        import plait.ort
        plait.ort.install()
        import onnxruntime
        twice, y = onnxruntime.InferenceSession({WORDS!r}).run(None, dict(text=["a"], x=[[1, 1]]))
        assert (twice.tolist(), y.tolist()) == (["aa"], [[2, 3]])
    """)
    assert "ONNX Runtime runs StringConcat, and plait the rest" in stderr


def test_without_the_provider_onnxruntime_runs_it_all():
    stderr = run_python(f"""
        import numpy as np, pathlib, plait.ort
        plait.ort._provider._LIBRARY = pathlib.Path("absent")
        plait.ort.install()
        import onnxruntime
        feed = dict(text=["a"], x=[[1, 1]])
        twice, y = onnxruntime.InferenceSession({WORDS!r}).run(None, feed)
        assert (twice.tolist(), y.tolist()) == (["aa"], [[2, 3]])
        assert sys.modules["onnxruntime"] is plait.ort
        assert sys.modules["onnxruntime.capi"] is plait.ort.capi
    """)
    assert "ONNX Runtime runs all of this model" in stderr
    assert "StringConcat" in stderr


def test_it_takes_plaits_values_and_raises_plaits_exceptions():
    session, y = fallen_back(), np.zeros_like(X)
    values = FEED | {"x": plait.ort.OrtValue.ortvalue_from_numpy(X)}
    assert_equal(session.run_with_ort_values(["y"], values)[0].numpy(), RESULTS[1])
    with pytest.raises(capi.InvalidArgument, match="INVALID_ARGUMENT"):
        session.run(None, FEED | {"x": X[0]})
    with pytest.raises(ValueError, match="text"):
        session.run(None, {"x": X})

    constant = parse("""g (float[N, 2] x) => (float[N, 2] y, string twice) <string a = {"a"}> {
        twice = StringConcat(a, a)  y = Neg(x) }""")
    session = fallen_back(constant.SerializeToString())
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_equal(y, -X)


def test_the_options_reach_it():
    options = plait.ort.SessionOptions()
    options.graph_optimization_level = plait.ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_free_dimension_override_by_name("N", 3)
    shift = np.float32([5, 6])
    options.add_initializer("shift", plait.ort.OrtValue.ortvalue_from_numpy(shift))
    with pytest.warns(FallbackWarning):
        session = plait.ort.InferenceSession(WORDS, options)
    shift[:] = 0
    assert session.get_inputs()[1].shape == [3, 2]
    assert_equal(session.run(["y"], FEED), [X + np.float32([5, 6])])


def test_a_file_that_has_changed_is_not_taken_for_the_model(tmp_path):
    path = tmp_path / "words.onnx"
    path.write_bytes(WORDS)
    session = fallen_back(path)
    other = onnx.load(path)
    other.graph.node[1].op_type = "PRelu"
    onnx.save(other, path)
    with pytest.raises(capi.Fail, match="has changed"):
        session.set_providers([CPU])
    assert_equal(session.run(None, FEED), RESULTS)


def test_it_reads_no_file_that_plait_would_not(tmp_path, monkeypatch):
    model, path = onnx.load_from_string(WORDS), tmp_path / "words.onnx"
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2]), "shift"))
    onnx.save(model, path, save_as_external_data=True, location="shift.bin", size_threshold=0)
    assert_equal(fallen_back(path).run(None, FEED), RESULTS)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(plait.ModelError, match=r"shift\.bin"):
        plait.ort.InferenceSession(path.read_bytes())

    options = plait.ort.SessionOptions()
    shift = plait.ort.OrtValue.ortvalue_from_numpy(np.float32([5, 6]))
    options.add_external_initializers(["shift"], [shift])
    with pytest.warns(FallbackWarning):
        session = plait.ort.InferenceSession(path.read_bytes(), options)
    assert_equal(session.run(["y"], FEED), [X + shift.numpy()])


def test_it_takes_onnxruntimes_own_format(tmp_path):
    path = tmp_path / "add.ort"
    open_session(onnxruntime, ADD, optimized_model_filepath=str(path))
    for model in (path, path.read_bytes()):
        with pytest.warns(FallbackWarning):
            session = open_session(plait.ort, model)
        assert_equal(session.run(None, {"a": X[0], "b": X[1]}), [X[0] + X[1]])


def test_it_can_be_forbidden():
    with pytest.raises(capi.NotImplemented, match="StringConcat"):
        plait.ort.InferenceSession(WORDS, enable_fallback=False)
    with warnings.catch_warnings(), pytest.raises(FallbackWarning):
        warnings.simplefilter("error", FallbackWarning)
        plait.ort.InferenceSession(WORDS)


def test_without_onnxruntime_it_is_an_error():
    run_python(f"""{WITHOUT_THE_REAL}
        import plait.ort
        plait.ort.install()
        try:
            plait.ort.InferenceSession({WORDS!r})
        except plait.ort.capi.NotImplemented as error:
            assert "StringConcat" in str(error), error
        else:
            raise AssertionError("it was loaded")
    """)
