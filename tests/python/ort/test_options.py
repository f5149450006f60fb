"""The options of sessions and runs, and the choice of a provider."""

import numpy as np
import onnxruntime
import pytest

import plait
import plait.ort
from ort.sessions import ADD, CPU, GPUS, X, assert_equal, open_session, sides
from plait.ort import capi


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_settings_have_the_same_defaults(name):
    def settings(ort):
        options = getattr(ort, name)()
        values = {field: getattr(options, field) for field in dir(options) if field[0] != "_"}
        return {key: getattr(x, "name", x) for key, x in values.items() if not callable(x)}

    assert settings(onnxruntime) == settings(plait.ort)


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enumerations_have_the_same_members(name):
    members = getattr(onnxruntime, name).__members__
    assert {key: int(value) for key, value in members.items()} == getattr(
        plait.ort, name
    ).__members__


@sides
def test_settings_are_checked(ort):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    options.intra_op_num_threads = np.int64(3)
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    assert (options.intra_op_num_threads, options.execution_mode) == (3, 1)
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    for name, value in [("intra_op_num_threads", "2"), ("graph_optimization_level", 1)]:
        with pytest.raises(TypeError):
            setattr(options, name, value)


@sides
def test_a_named_size_can_be_fixed(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("N", 3)
    options.add_free_dimension_override_by_name("of_another_model", 5)
    session = ort.InferenceSession(ADD, options)
    assert [arg.shape for arg in session.get_inputs() + session.get_outputs()] == [[3]] * 3
    with pytest.raises(ort.capi._pybind_state.InvalidArgument):
        session.run(None, {"a": X[0], "b": X[1]})


def test_options_reach_the_compiler_or_warn():
    assert open_session(plait.ort, ADD, intra_op_num_threads=3)._program.threads == 3
    with pytest.warns(UserWarning, match="enable_profiling has no effect"):
        open_session(plait.ort, ADD, enable_profiling=True)


@sides
def test_a_subclass_with_providers_in_each_form(ort):
    class Named(ort.InferenceSession):
        def __init__(self, **arguments):
            super().__init__(ADD, **arguments)
            self.name = "adder"

    assert CPU in ort.get_available_providers()
    session = Named()
    assert session.get_session_options().intra_op_num_threads == 0
    for arguments in ([[]], [[(CPU, {"arena_extend_strategy": 1})]], [[CPU], [{}]]):
        session.set_providers(*arguments)
        assert (session.get_providers(), session.get_provider_options()) == ([CPU], {CPU: {}})
    assert_equal(session.run(None, {"a": X[0], "b": X[1]}), [X[0] + X[1]])
    for arguments in ([[3]], [[CPU], [{}, {}]], [[(CPU, {})], [{}]], [{CPU}]):
        with pytest.raises(ValueError, match="provider"):
            Named(enable_fallback=0).set_providers(*arguments)


def test_the_cpu_stands_in_only_if_it_is_listed_and_with_a_warning():
    with pytest.warns(UserWarning, match=f"DmlExecutionProvider.*so {CPU} is used") as warned:
        session = plait.ort.InferenceSession(ADD, providers=["DmlExecutionProvider", CPU])
    assert warned[0].filename == __file__
    absent = {"DmlExecutionProvider", *GPUS.values()} - {*plait.ort.get_available_providers()}
    for name in absent:
        with pytest.raises(capi.EPFail, match=f"{name}.*available providers are .*{CPU}"):
            session.set_providers([name])
    assert_equal(session.run(None, {"a": X[0], "b": X[1]}), [X[0] + X[1]])


@sides
def test_the_attributes_that_other_libraries_read(ort):
    session = open_session(ort, ADD)
    assert (session._providers, session._provider_options) == ([CPU], {CPU: {}})
    assert (session._model_path, session._model_bytes) == (None, ADD)
    assert set(GPUS.values()) <= set(ort.get_all_providers())
