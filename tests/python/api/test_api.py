import gc
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from support import small_models as models
from support.small_models import assert_mentions, assert_same

X, GAIN = models.scale_inputs().values()


@pytest.fixture(scope="module")
def scale():
    return plait.compile(models.scale(), threads=2)


class Foreign:
    """Another library's array: it has nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OnDevice:
    def __dlpack__(self, **_):
        raise BufferError("not in host memory")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


# Compiling


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_a_model_is_a_path_or_bytes(save, form):
    assert_same(plait.compile(form(save(models.scale())))(X, GAIN)[0], X * GAIN)


def test_a_program_describes_itself(scale):
    f32 = np.dtype("float32")
    assert scale.inputs == [
        plait.TensorInfo("x", f32, ("rows", 3)),
        plait.TensorInfo("gain", f32, (3,)),
    ]
    assert scale.outputs == [plait.TensorInfo(name, f32, ("rows", 3)) for name in ("y", "minus")]
    assert {origin for kernel in scale.kernels for origin in kernel.origins} == {
        "multiply",
        "negate",
    }
    assert all(kernel.name and kernel.source for kernel in scale.kernels)
    assert scale.threads == 2


def test_dims_pin_a_size():
    program = plait.compile(models.scale(), dims={"rows": np.int64(2)}, exact=True)
    assert program.inputs[0].shape == program.outputs[0].shape == (2, 3)
    assert_same(program(X, GAIN)[0], X * GAIN)
    with pytest.raises(plait.InputError, match='"x"'):
        program.run(models.scale_inputs(3))


@pytest.mark.parametrize(
    ("model", "error", "parts"),
    [
        ("absent.onnx", plait.ModelError, ["absent.onnx"]),
        ("a\0b", plait.ModelError, ["NUL"]),
        (b"plain text", plait.ModelError, ["ONNX"]),
        (7, plait.ModelError, ["path, bytes or an onnx.ModelProto", "int"]),
        (models.unsupported(), plait.UnsupportedError, ["Twist", "Fold"]),
    ],
)
def test_a_bad_model_is_explained(model, error, parts):
    with pytest.raises(error) as raised:
        plait.compile(model)
    assert isinstance(raised.value, plait.Error)
    assert_mentions(raised.value, *parts)


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ({"dims": {"cols": 2}}, ["cols", "rows"]),
        ({"dims": {"rows": -1}}, ['"rows"', "-1"]),
        ({"dims": {"rows": 2.5}}, ['"rows"', "2.5"]),
        ({"dims": [2]}, ["dims", "dict"]),
        ({"threads": -1}, ["threads", "-1"]),
        ({"threads": 2**40}, ["threads"]),
        ({"target": None}, ["target", "None"]),
    ],
)
def test_a_bad_option_is_explained(options, parts):
    with pytest.raises(plait.InputError) as raised:
        plait.compile(models.scale(), **options)
    assert_mentions(raised.value, *parts)


def test_a_name_need_not_be_utf8():
    model = models.identity(input_name="in??", output_name="out??")
    program = plait.compile(model.SerializeToString().replace(b"??", b"\xff\xfe"))
    outputs = program.run({program.inputs[0].name: GAIN})
    assert_same(outputs[b"out\xff\xfe".decode(errors="surrogateescape")], GAIN)


# Running


@pytest.mark.parametrize("rows", [0, 1, 2, 1000])
def test_run_returns_outputs_in_the_models_order(scale, rows):
    inputs = models.scale_inputs(rows)
    outputs = scale.run(inputs)
    assert list(outputs) == ["y", "minus"]
    assert_same(outputs["y"], inputs["x"] * GAIN)
    assert_same(outputs["minus"], -inputs["x"])


def test_a_call_takes_inputs_by_position_or_name(scale):
    for outputs in (scale(X, GAIN), scale(X, gain=GAIN), scale(gain=GAIN, x=X)):
        assert isinstance(outputs, tuple)
        assert_same(outputs[0], X * GAIN)
    assert_same(plait.compile(models.identity(input_name="self"))(self=GAIN), GAIN)


@pytest.mark.parametrize("dtype", models.DTYPES)
def test_every_type_goes_in_and_out(dtype):
    program = plait.compile(models.identity(dtype))
    x = models.sample(dtype, 37)
    assert program.inputs[0].dtype == program.outputs[0].dtype == dtype
    assert_same(program(x), x)
    assert_same(program(x.astype(x.dtype.newbyteorder(">"))), x)


def test_a_scalar_goes_in_and_out():
    assert_same(plait.compile(models.identity(shape=()))(np.float32(3)), np.array(3, np.float32))


@pytest.mark.parametrize(
    "disguise",
    [np.asfortranarray, read_only, unaligned, Foreign, lambda x: Foreign(np.asfortranarray(x))],
)
def test_any_layout_of_an_input_works(scale, disguise):
    assert_same(scale(disguise(X), GAIN)[0], X * GAIN)


def test_any_view_of_an_array_works():
    program = plait.compile(models.identity("int32", ["a", "b", "c"]))
    whole = models.sample("int32", (4, 5, 6))

    @settings(derandomize=True, deadline=None, database=None)
    @given(st.tuples(*map(st.slices, whole.shape)), st.permutations(range(3)))
    def check(slices, axes):
        view = whole[slices].transpose(axes)
        assert_same(program(view), view)

    check()
    repeated = np.broadcast_to(whole[:1, :, :1], whole.shape)
    assert_same(program(repeated), repeated)


@pytest.mark.parametrize(
    ("inputs", "parts"),
    [
        ({"x": X}, ['"gain"']),
        ({"x": X, "gain": GAIN, "bias": GAIN}, ['"bias"', '"x"', '"gain"']),
        ({"x": X, "gian": GAIN}, ['"gian"', '"gain"']),
        ({"x": X, 1: GAIN}, ["no input named 1"]),
        ({"x": X.astype("float64"), "gain": GAIN}, ['"x"', "f32", "f64"]),
        ({"x": X.astype(">i4"), "gain": GAIN}, ['"x"', "f32", "i32"]),
        ({"x": X.astype("complex64"), "gain": GAIN}, ['"x"', "f32", "complex64"]),
        ({"x": X.astype(object), "gain": GAIN}, ['"x"', "f32", "object"]),
        ({"x": X.tolist(), "gain": GAIN}, ['"x"', "f32", "list"]),
        ({"x": OnDevice(), "gain": GAIN}, ['"x"', "not in host memory"]),
        ({"x": X.T, "gain": GAIN}, ['"x"', "[rows, 3]", "[3, 2]"]),
        ({"x": X.ravel(), "gain": GAIN}, ['"x"', "[rows, 3]", "[6]"]),
        ([X, GAIN], ["dict", "list", '"x", "gain"']),
    ],
)
def test_a_bad_input_is_explained_and_the_program_stays_usable(scale, inputs, parts):
    with pytest.raises(plait.InputError) as raised:
        scale.run(inputs)
    assert_mentions(raised.value, *parts)
    assert_same(scale(X, GAIN)[0], X * GAIN)


def test_a_bad_call_is_explained(scale):
    with pytest.raises(plait.InputError, match="too many inputs: found 3"):
        scale(X, GAIN, GAIN)
    with pytest.raises(plait.InputError, match='"x" is given both by position and by name'):
        scale(X, x=X, gain=GAIN)


def test_an_index_out_of_range_is_an_error():
    program = plait.compile(models.lookup())
    with pytest.raises(plait.InputError, match="123456"):
        program(np.array([0, 123456]))
    assert program(np.array([1, 0])).tolist() == [20, 10]


def test_outputs_own_their_memory():
    program = plait.compile(models.identity())
    x = GAIN.copy()
    first, second = program(x), program(-x)
    x[:] = 0
    second += 1
    del program
    gc.collect()
    plait.compile(models.identity())(x)
    assert_same(first, GAIN)
    assert_same(second, 1 - GAIN)


def test_a_run_lets_go_of_its_inputs(scale):
    x = X.copy()
    before = sys.getrefcount(x)
    outputs = scale(x, GAIN)
    assert sys.getrefcount(x) == before
    assert not any(np.shares_memory(x, output) for output in outputs)


def test_threads_share_a_program(scale):
    def work(rows):
        inputs = models.scale_inputs(rows)
        for _ in range(20):
            assert_same(scale.run(inputs)["y"], inputs["x"] * GAIN)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 50_000, 7, 30_001] * 2))


def test_threads_compile_at_once():
    with ThreadPoolExecutor(4) as pool:
        for program in pool.map(plait.compile, [models.scale() for _ in range(4)]):
            assert_same(program(X, GAIN)[0], X * GAIN)


DAEMON = """
import sys, threading, time, numpy, plait
program, x = plait.compile(sys.argv[1]), numpy.ones(10**6, "float32")
busy = threading.Event()

def work():
    while True:
        eval(sys.argv[2])
        busy.set()

class SlowToShutDown:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

sys.modules["slow"] = SlowToShutDown()
threading.Thread(target=work, daemon=True).start()
busy.wait()
"""


@pytest.mark.parametrize("work", ["program(x)", "plait.compile(sys.argv[1])"])
def test_python_exits_cleanly_while_a_daemon_thread_works(python_stderr, save, work):
    assert python_stderr("-c", DAEMON, save(models.identity()), work) == ""


# Looking inside


def test_profile_times_each_kernel(scale):
    times = scale.profile(models.scale_inputs())
    assert len(times) == len(scale.kernels)
    assert min(times) >= 0


def test_check_compares_each_tensor(scale):
    results = plait.check(models.scale(), {"x": np.asfortranarray(X), "gain": GAIN}, threads=2)
    assert {result.tensor for result in results} == {"y", "minus"}
    assert {result.kernel for result in results} == {kernel.name for kernel in scale.kernels}
    assert all(result.matches and result.error == 0 for result in results)


def test_explain_takes_a_stage_and_options():
    assert "[77, 3]" in plait.explain(models.scale(), "graph", dims={"rows": 77})
    with pytest.raises(plait.InputError, match='no stage "done"; expected one of graph, optimized'):
        plait.explain(models.scale(), "done")


def test_every_function_takes_the_options_of_compile_and_no_others():
    model, x = models.identity(), {"x": GAIN}
    options = {
        name: parameter.default
        for name, parameter in inspect.signature(plait.compile).parameters.items()
        if parameter.default is not parameter.empty
    }
    for function, *more in [(plait.explain,), (plait.lower,), (plait.report,), (plait.check, x)]:
        assert function(model, *more, **options)
        with pytest.raises(TypeError, match="thraeds"):
            function(model, *more, thraeds=1)


def test_targets_say_why_they_do_not_run():
    targets = {target.name: target for target in plait.targets()}
    assert targets["cpu"].compiles and targets["cpu"].runs
    assert all(target.runs or target.reason for target in targets.values())


def test_the_library_exports_only_its_own_interface():
    library = (
        Path(plait.__file__).with_name("bin").joinpath("plait").resolve().parent / "libplait.so"
    )
    table = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    names = [line.split(maxsplit=2)[2] for line in table.splitlines()]
    assert any(name.startswith("plait::compile(") for name in names)
    assert [name for name in names if not name.split(" for ")[-1].startswith("plait::")] == []


def test_a_scalar_input_takes_pythons_numbers():
    program = plait.compile(
        models.parse("g (float a, int8 b) => (float x, int8 y) { x = Neg(a) y = Neg(b) }")
    )
    assert program(0.5, 3) == (-0.5, -3)
    assert program(2, True) == (-2, -1)
    for wrong in (3.0, 128, 2**70):
        with pytest.raises(plait.InputError, match='"b" is of type i8'):
            program(0.5, wrong)
