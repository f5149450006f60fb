"""plait.ort beside ONNX Runtime: the same calls give the same values, descriptions and errors."""

import multiprocessing
import pickle
import queue
import re
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import plait
import plait.ort
from plait.ort import capi
from support.graphs import normal
from support.platforms import EMULATED, REAL, on
from support.processes import PACKAGE
from support.producer import Library

CPU = "CPUExecutionProvider"
GPUS = {"cuda": "CUDAExecutionProvider", "hip": "ROCMExecutionProvider"}


def parse(graph, ir_version=10, opset=21):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "unused": 1]>'
    return onnx.parser.parse_model(header + graph)


LOOKUP = parse("""
    lookup (float[N, 2] x, int64[?] rows, float scale, float[1] shift = {1.0})
        => (float[N, 2] y, float[] z, float[picks, width] picked) {
      y = Add(x, shift)
      z = Mul(x, scale)
      picked = Gather(x, rows)
    }""").SerializeToString()
X = normal(3, 2)
FEED = {"x": X, "rows": np.array([2, 0]), "scale": np.array(2, np.float32)}
ADD = parse(
    "add (float[N] a, float[N] b) => (float[N] sum) { sum = Add(a, b) }"
).SerializeToString()

sides = pytest.mark.parametrize("ort", [onnxruntime, plait.ort], ids=["real", "plait"])


def open_session(ort, model, **settings):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    for name, value in settings.items():
        setattr(options, name, value)
    return ort.InferenceSession(model, options, providers=[CPU])


@pytest.fixture(scope="module")
def lookups():
    return {ort: open_session(ort, LOOKUP) for ort in (onnxruntime, plait.ort)}


@pytest.fixture
def session(ort, lookups):
    return lookups[ort]


def description(session):
    groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(arg.name, arg.type, arg.shape, str(arg)) for arg in group] for group in groups]


def assert_equal(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_equal(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "model",
    [
        LOOKUP,
        parse("g (float[-1, 3] x) => (float[-1, ?] y, int64[?] s) { y = Relu(x) s = Shape(x) }"),
        parse("g (float[] x) => (float[] y) { y = Relu(x) }"),
        parse("g (float[N] x) => (int64[1, ?] y) { y = NonZero(x) }"),
        parse("g (float[2] x, float[1] w = {1.0}) => (float[2] y) { y = Add(x, w) }", 3, 8),
        parse("""g (seq(float[N]) s, optional(float[2]) o) => (seq(float[N]) t, bool h) {
                   t = Identity(s) h = OptionalHasElement(o) }"""),
    ],
    ids=["named", "negative", "unranked", "nonzero", "old", "containers"],
)
def test_inputs_and_outputs_are_described_alike(model):
    model = model if isinstance(model, bytes) else model.SerializeToString()
    found, expected = (description(open_session(ort, model)) for ort in (plait.ort, onnxruntime))
    assert found == expected


def test_every_element_type_has_the_same_name_and_number():
    numbers = [*range(1, 8), *range(9, 14), *range(16, 23), 24, 25, 26]
    outputs = ", ".join(f"y{number}" for number in numbers)
    casts = " ".join(f"y{number} = Cast<to = {number}>(x)" for number in numbers)
    model = parse(f"g (float[2] x) => ({outputs}) {{ {casts} }}", opset=25).SerializeToString()
    ours = open_session(plait.ort, model)
    assert description(ours) == description(open_session(onnxruntime, model))
    values = ours.run_with_ort_values(None, {"x": plait.ort.OrtValue.ortvalue_from_numpy(X[0])})
    assert [value.element_type() for value in values] == numbers


@sides
def test_metadata(ort, session, save):
    assert session.get_modelmeta().version == 2**63 - 1
    assert session._model_path is None
    model = onnx.load_from_string(ADD)
    model.producer_name, model.domain, model.model_version = "maker", "org.example", -7
    model.doc_string, model.graph.doc_string = "Adds", "Sums"
    entries = {"character": "a\n字\n" * 100, "empty": ""}
    onnx.helper.set_model_props(model, entries)
    path = save(model)
    loaded = open_session(ort, path)
    meta = loaded.get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.version) == ("maker", "org.example", -7)
    assert (meta.graph_name, meta.description, meta.graph_description) == ("add", "Adds", "Sums")
    assert meta.custom_metadata_map == entries
    assert loaded._model_path == str(path)


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        (None, {}),
        ([], {"x": normal(2, 5).T}),
        (("picked", "y", "y"), {"x": [[1, 2], [3, 4], [5, 6]], "rows": [1]}),
        (None, {"x": normal(0, 2), "rows": np.zeros(0, np.int64)}),
        (["y"], {"shift": np.array([5], np.float32)}),
        (["z"], {"scale": np.array([3], np.float32)}),
    ],
    ids=["all", "strided", "lists", "empty", "initializer", "vector-for-scalar"],
)
def test_runs_give_the_same_arrays(lookups, names, changes):
    found, expected = (lookups[ort].run(names, FEED | changes) for ort in (plait.ort, onnxruntime))
    assert_equal(found, expected)
    assert all(array.flags.writeable for array in found)


@sides
def test_sequences_and_optionals(ort):
    model = parse("""g (seq(float[N]) s, optional(float[2]) o) => (seq(float[N]) t, bool h) {
                       t = Identity(s) h = OptionalHasElement(o) }""")
    session, pair = open_session(ort, model.SerializeToString()), [X[0], X[1]]
    assert_equal(session.run(None, {"s": pair}), [pair, np.array(False)])
    assert_equal(session.run(["h"], {"s": pair, "o": X[0]}), [np.array(True)])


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


NOISE = parse("""
    noise (float[8] x) => (float[8] y, float[8] own) {
      y = RandomNormalLike(x)
      own = RandomNormalLike<seed = 3.0>(x)
    }""")


def draw(session):
    return [tuple(y.tolist()) for y in session.run(None, {"x": np.zeros(8, np.float32)})]


@pytest.fixture
def noise(save, monkeypatch):
    """Its path. A seed that the test sets is forgotten afterwards."""
    monkeypatch.setattr(plait.ort._random, "seed", None)
    return str(save(NOISE))


@sides
def test_random_numbers_differ_between_processes_unless_they_are_seeded(ort, noise):
    script = f"""
        import {ort.__name__} as ort
        for seed in (None, 1):
            if seed:
                ort.set_seed(seed)
            for y in ort.InferenceSession({noise!r}).run(None, {{"x": [0.0] * 8}}):
                print(y.tolist(), file=sys.stderr)
    """
    first, second = ([*re.findall(r"^\[.*", run_python(script), re.M)] for _ in range(2))
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, True, True, True]
    assert first[1] == first[3]


def test_cached_unpickled_and_forked_sessions_draw_their_own_numbers(noise, cache):
    original, cached = open_session(plait.ort, noise), open_session(plait.ort, noise)
    assert cached._program.cache_hits == 1
    stored = pickle.dumps(original)
    forking = multiprocessing.get_context("fork")
    drawn = forking.SimpleQueue()
    child = forking.Process(target=lambda: drawn.put(draw(original)))
    child.start()
    child.join()
    assert child.exitcode == 0
    sessions = [original, cached, pickle.loads(stored), pickle.loads(stored)]
    free, own = zip(drawn.get(), *map(draw, sessions), strict=True)
    assert (len(set(free)), len(set(own))) == (5, 1)


def test_a_seed_gives_the_compilers_numbers_without_compiling_again(noise, cache):
    open_session(plait.ort, noise)
    for seed in (0, 2**63 + 1):
        plait.ort.set_seed(seed)
        session = open_session(plait.ort, noise)
        assert session._program.cache_hits == 1
        program = plait.compile(noise, seed=seed)
        for _ in range(2):
            expected = [tuple(y.tolist()) for y in program(np.zeros(8, np.float32))]
            assert draw(pickle.loads(pickle.dumps(session))) == draw(session) == expected


@sides
def test_terminate_and_asynchronous_runs(ort, session):
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(ort.capi._pybind_state.Fail, match="terminate"):
        session.run(None, FEED, options)

    answers = queue.Queue()
    threaded = open_session(ort, LOOKUP, intra_op_num_threads=2)
    threaded.run_async(["y"], FEED, lambda *answer: answers.put(answer), "first")
    results, *rest = answers.get(timeout=60)
    assert_equal(results, [X + 1])
    assert rest == ["first", ""]
    bad = FEED | {"rows": np.array([9])}
    threaded.run_async(None, bad, lambda *answer: answers.put(answer), "second")
    results, tag, trouble = answers.get(timeout=60)
    assert (results, tag) == ([], "second")
    assert "Gather" in trouble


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


def test_a_session_pickles(lookups):
    original = lookups[plait.ort]
    restored = pickle.loads(pickle.dumps(original))
    assert description(restored) == description(original)
    assert_equal(restored.run(None, FEED), original.run(None, FEED))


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
def test_values_share_their_arrays_memory(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([3, 2], "tensor(float)", 1)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 24)
    assert (value.has_value(), value.is_tensor(), value.is_tensor_sequence()) == (True, True, False)
    assert value.data_ptr() == value.numpy().ctypes.data == array.ctypes.data
    value.update_inplace(2 * X)
    for view in (array, np.asarray(value), ort.OrtValue.from_dlpack(array).numpy()):
        assert_equal(view, 2 * X)
    with pytest.raises(RuntimeError):
        value.update_inplace(X[0])
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy([1.0])

    assert ort.OrtValue.ortvalue_from_shape_and_type([2, 0], 7).numpy().dtype == np.int64
    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    narrow = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    assert narrow.data_type() == "tensor(bfloat16)"


@sides
def test_each_way_of_binding(ort, session):
    x, rows, y = X.copy(), FEED["rows"], np.zeros_like(X)
    z = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_input("rows", "cpu", 0, np.int64, rows.shape, rows.ctypes.data)
    binding.bind_ortvalue_input("scale", ort.OrtValue.ortvalue_from_numpy(FEED["scale"]))
    binding.bind_output("picked")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    assert not binding.get_outputs()[0].has_value()
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        expected = [x[rows], x + 1, 2 * x]
        assert_equal([value.numpy() for value in binding.get_outputs()], expected)
        assert_equal(binding.copy_outputs_to_cpu(), expected)
        assert_equal([y, z.numpy()], expected[1:])


@sides
def test_a_cache_grows_from_nothing_through_a_binding(ort):
    model = parse("""g (float[1, past, 2] cache, float[1, 1, 2] new)
                       => (float[1, total, 2] grown) { grown = Concat<axis = 1>(cache, new) }""")
    session = open_session(ort, model.SerializeToString())
    binding = session.io_binding()
    binding.bind_input("cache", "cpu", 0, np.float32, [1, 0, 2], X.ctypes.data)
    for row in X:
        binding.bind_cpu_input("new", row[None, None])
        binding.bind_output("grown")
        session.run_with_iobinding(binding)
        [cache] = binding.get_outputs()
        binding.bind_ortvalue_input("cache", cache)
    assert_equal(cache.numpy(), X[None])


@sides
def test_a_bad_binding_raises_the_same_class(ort, session):
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="other"):
        binding.bind_cpu_input("other", X)
    with pytest.raises(ValueError, match="element_type"):
        binding.bind_output("y", buffer_ptr=X.ctypes.data)
    with pytest.raises(ValueError, match="session"):
        open_session(ort, ADD).run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    for name, array in FEED.items():
        binding.bind_cpu_input(name, array)
    for shape, dtype in [([2, 2], np.float32), ([3, 2], np.float64)]:
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type(shape, dtype))
        with pytest.raises(RuntimeError, match="output"):
            session.run_with_iobinding(binding)


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (("cpu", 0, np.float32, [3, 2], 0), "address 0"),
        (("cpu", 0, np.float32, [-3, -2], X.ctypes.data), "negative"),
        (("cpu", 0, onnx.TensorProto.INT4, [3, 2], X.ctypes.data), "element type"),
        (("npu", 0, np.float32, [3, 2], X.ctypes.data), "npu"),
    ],
    ids=["null", "negative", "packed", "device"],
)
def test_a_buffer_that_cannot_be_read_is_refused(lookups, arguments, mention):
    with pytest.raises(RuntimeError, match=mention):
        lookups[plait.ort].io_binding().bind_input("x", *arguments)


@on(*EMULATED, *REAL)
def test_a_gpu_provider_keeps_bound_values_on_its_device(target):
    ort = plait.ort
    assert GPUS[target] in ort.get_available_providers()
    assert ort.get_device() == "GPU"
    session = ort.InferenceSession(ADD, providers=[(GPUS[target], {"device_id": 0}), CPU])
    assert session.get_providers() == [GPUS[target], CPU]
    assert "__global__" in session._program.kernels[0].source

    a = ort.OrtValue.ortvalue_from_numpy(X[0], target)
    a.update_inplace(X[2])
    assert_equal(session.run(None, {"a": a, "b": X[1]}), [X[2] + X[1]])
    binding = session.io_binding()
    binding.bind_input("a", target, 0, np.float32, [2], a.data_ptr())
    binding.bind_cpu_input("b", X[1])
    binding.bind_output("sum", target)
    session.run_with_iobinding(binding)
    [total] = binding.get_outputs()
    assert total.device_name() != "cpu"
    assert_equal(binding.copy_outputs_to_cpu(), [X[2] + X[1]])

    binding.bind_ortvalue_input("b", total)
    binding.bind_ortvalue_output("sum", a)
    session.run_with_iobinding(binding)
    assert_equal(a.numpy(), X[2] + (X[2] + X[1]))
    with pytest.raises(capi.EPFail):
        session.set_providers([(GPUS[target], {"device_id": 99})])


@on(*EMULATED)
def test_another_librarys_buffers_are_bound_by_address(target):
    session = plait.ort.InferenceSession(ADD, providers=[GPUS[target]])
    with Library(target) as library:
        address = library.allocate(X.nbytes, (0, X))
        library.finish()
        binding = session.io_binding()
        binding.bind_input("a", target, 0, np.float32, [2], address)
        binding.bind_input("b", target, 0, np.float32, [2], address + 8)
        binding.bind_output("sum", target, 0, np.float32, [2], address + 16)
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].data_ptr() == address + 16
        assert_equal(binding.copy_outputs_to_cpu(), [X[0] + X[1]])


def bind_late_writes(session, target, library):
    """The inputs are still on their way, on a stream that no other waits for."""
    address = library.allocate(X.nbytes, (0, X))
    binding = session.io_binding()
    binding.bind_input("a", target, 0, np.float32, [2], address)
    binding.bind_input("b", target, 0, np.float32, [2], address + 8)
    binding.bind_output("sum")
    return binding


@on(*EMULATED)
def test_synchronizing_waits_for_every_stream(target):
    session = plait.ort.InferenceSession(ADD, providers=[GPUS[target]])
    session.run(None, {"a": X[0], "b": X[1]})
    with Library(target) as library:
        binding = bind_late_writes(session, target, library)
        session.run_with_iobinding(binding)
        assert np.isnan(binding.copy_outputs_to_cpu()).all()
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        assert_equal(binding.copy_outputs_to_cpu(), [X[0] + X[1]])

        seen = np.zeros_like(X)
        library.start_reading(library.tensor(X).managed, seen)
        binding.synchronize_outputs()
        assert_equal(seen, X)


@on(*EMULATED)
def test_a_run_follows_the_users_compute_stream(target):
    with Library(target) as library:
        options = {"user_compute_stream": library.stream.value}
        session = plait.ort.InferenceSession(ADD, providers=[(GPUS[target], options)])
        for _ in range(2):
            binding = bind_late_writes(session, target, library)
            session.run_with_iobinding(binding)
            assert_equal(binding.copy_outputs_to_cpu(), [X[0] + X[1]])


@on(*EMULATED, *REAL)
def test_a_gpu_session_copies_a_host_array_as_it_is_bound(target):
    session = plait.ort.InferenceSession(ADD, providers=[GPUS[target]])
    binding, staging = session.io_binding(), np.empty(2, np.float32)
    for name, row in zip("ab", X, strict=False):
        staging[:] = row
        binding.bind_cpu_input(name, staging)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    assert_equal(binding.copy_outputs_to_cpu(), [X[0] + X[1]])


@sides
def test_the_address_of_a_bound_output_stays_valid(ort):
    session = open_session(ort, ADD)
    binding = session.io_binding()
    binding.bind_output("sum")
    addresses, copies = set(), []
    for row in X:
        binding.bind_cpu_input("a", row)
        binding.bind_cpu_input("b", row)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        addresses.add(binding.get_outputs()[0].data_ptr())
        copies += binding.copy_outputs_to_cpu()
    assert len(addresses) == 1
    assert_equal(copies, list(X + X))


def run_python(script):
    line = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r})\n"]
    line[-1] += textwrap.dedent(script)
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_install_takes_the_name_and_those_of_the_private_modules():
    stderr = run_python("""
        import importlib.util, plait
        plait.ort.install()
        plait.ort.install()
        import onnxruntime.capi._pybind_state as state
        import onnxruntime
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert onnxruntime is plait.ort and InferenceSession is plait.ort.InferenceSession
        assert state.InvalidArgument is InvalidArgument and state.get_device() in ("CPU", "GPU")
        assert importlib.util.find_spec("onnxruntime")
        assert not importlib.util.find_spec("onnxruntime.quantization")
        assert "onnxruntime" not in open("/proc/self/maps").read()
    """)
    assert not stderr
    assert plait.ort.__version__ == onnxruntime.__version__


def test_installing_too_late_warns():
    stderr = run_python("""
        import onnxruntime, plait.ort
        plait.ort.install()
        from onnxruntime.capi._pybind_state import Fail
        assert Fail is plait.ort.capi.Fail
    """)
    assert "call plait.ort.install() first" in stderr
