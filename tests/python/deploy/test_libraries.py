"""Models compiled ahead of time, as Python and the command use them."""

import os
import pickle
import re
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import plait
from support.platforms import on
from support.processes import PACKAGE, assert_holds_in_a_child
from support.small_models import (
    X,
    assert_mentions,
    assert_same,
    identity,
    lookup,
    parse,
    scale,
    scale_inputs,
    shift,
    summing,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")


@pytest.fixture
def loaded(tmp_path):
    """Saves a program, or a model's, and loads it."""

    def save_and_load(model, **options):
        program = model if isinstance(model, plait.Program) else plait.compile(model)
        return plait.load(program.save(tmp_path / "model.so", **options)[0])

    return save_and_load


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_library_is_the_same_program(loaded):
    program = plait.compile(scale())
    library = loaded(program)
    assert (library.inputs, library.outputs) == (program.inputs, program.outputs)
    assert (library.kernels, library.target, library.compilations) == (program.kernels, "cpu", 0)
    results = {rows: library.run(scale_inputs(rows)) for rows in (0, 1, 2, 70000)}
    assert len(library.profile(scale_inputs())) == len(program.kernels)
    del library
    for rows, outputs in results.items():
        for name, expected in program.run(scale_inputs(rows)).items():
            assert_same(outputs[name], expected)


def test_it_is_small_and_needs_only_the_c_library(tmp_path):
    path, header = plait.compile(shift(width=1 << 18)).save(tmp_path / "libshift-1.so")
    assert header == tmp_path / "libshift-1.h"
    assert path.stat().st_size - (4 << 18) < 500_000
    described = subprocess.check_output(["readelf", "-dW", "--dyn-syms", path], text=True)
    for needed in re.findall(r"NEEDED.*\[(.*)\]", described):
        assert re.match(r"libc\.|libm\.|libpthread\.|ld-linux", needed)
    exported = re.findall(r"GLOBAL +DEFAULT +\d+ (\w+)", described)
    assert sorted(exported) == ["plait_entry", "plait_get_shift_1"]
    assert "TEXTREL" not in described


def test_checks_fail_as_they_do_in_the_compiler(loaded):
    sizes = parse("""m (float[n] x) => (float[m, 2] y) <int64[2] to = {-1, 2}> {
        y = Reshape(x, to) }""")
    for model, bad, good in [(lookup(), [7], [1]), (sizes, X[0, :3], X[0])]:
        program = plait.compile(model)
        library, messages = loaded(program), []
        for side in (program, library):
            with pytest.raises(plait.InputError) as raised:
                side(np.array(bad))
            messages.append(str(raised.value))
        assert messages[0] == messages[1]
        assert_same(library(np.array(good)), program(np.array(good)))


def test_it_serves_the_variants_that_it_was_given_and_refuses_the_rest(loaded):
    program = plait.compile(summing())
    with pytest.raises(plait.InputError, match="--input NAME=FILE"):
        loaded(program)
    program(X, np.array([0]))
    library = loaded(program, calls=[{"x": X, "axes": np.array([1])}])
    for axis in (0, 1):
        assert_same(library(X.T, np.array([axis])), X.T.sum(axis, keepdims=True))
    for axes, reason in [([-1], 'input "axes" is [0]'), ([0, 1], "has the size 1")]:
        with pytest.raises(plait.InputError) as raised:
            library(X, np.array(axes))
        assert_mentions(raised.value, "not compiled for this call", reason)


def test_guards_choose_among_its_variants(loaded):
    model = parse("squeeze (float[a, b] x) => (float[] y) { y = Squeeze(x) }")
    library = loaded(model, calls=[{"x": X}, {"x": X[:1]}])
    for x in (X[:1, :3], X.T):
        assert_same(library(x), x.squeeze())
    with pytest.raises(plait.InputError, match=r"not compiled for this call.*\"b\" = 1"):
        library(X[:, :1])


def test_defaults_and_shared_names_are_assumed_and_checked(loaded):
    model = parse("""m (float[n] x, float[n] z, float[1] b) => (float[n] y, float[n] w)
        <float[1] b = {2}> { y = Add(x, b)  w = Neg(z) }""")
    library, b = loaded(model), np.float32([5])
    assert [tensor.name for tensor in library.defaults] == ["b"]
    assert_same(library(X[0], X[1])[0], X[0] + 2)
    with pytest.raises(plait.InputError, match='input "b" is left out'):
        library(X[0], X[1], b=b)
    with pytest.raises(plait.InputError, match='axis 0 of input "z" equals axis 0 of input "x"'):
        library(X[0], X[1, :2])
    library = loaded(model, calls=[{"x": X[0], "z": X[1], "b": b}])
    assert_same(library(X[0], X[1], b=b)[0], X[0] + 5)


def rows_as_a_sequence():
    return parse("""m (float[n, 4] x) => (seq(float[1, 4]) rows, int64[2, k] places) {
        rows = SplitToSequence(x)  places = NonZero(x) }""")


def test_sequences_and_sizes_that_depend_on_data(loaded):
    library = loaded(rows_as_a_sequence())
    for x in (X, X[:0]):
        rows, places = library(x)
        assert_same(places, np.array(np.nonzero(x)))
        assert [row.tolist() for row in rows] == [[row] for row in x.tolist()]

    model = parse("m (seq(float[n]) s) => (float[m] y) { y = ConcatFromSequence<axis = 0>(s) }")
    library = loaded(model, calls=[{"s": list(X)}])
    assert_same(library(list(X)), X.ravel())
    with pytest.raises(plait.InputError, match='input "s" has the length 2'):
        library([X[0]])


def test_narrow_types_and_random_operators(loaded):
    types = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, np.bool_]
    builder = plait.Builder()
    copies = {f"y{n}": builder.input(f"x{n}", dtype, ["n"]) for n, dtype in enumerate(types)}
    arrays = [X[0].astype(dtype) for dtype in types]
    for found, expected in zip(loaded(builder.finish(copies))(*arrays), arrays, strict=True):
        assert_same(found, expected)

    program = plait.compile(parse("r (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }"))
    library = loaded(program)
    for _ in range(2):
        assert_same(library(X[0]), program(X[0]))


def test_text_from_the_model_stays_text(loaded, tmp_path):
    name = 'a"*/\n#error \\??/ %s é\\'
    model = identity(shape=[name], input_name=name, output_name=name + "!")
    model.graph.node[0].CopyFrom(helper.make_node("Neg", [name], [name + "!"], name))
    library = loaded(model)
    assert (library.inputs[0].name, library.inputs[0].shape) == (name, (name,))
    assert_same(library.run({name: X[0]})[name + "!"], -X[0])
    strict = ["-fsyntax-only", "-Wall", "-Wextra", "-Wno-trigraphs", "-pedantic", "-Werror"]
    for language in (["-xc", "-std=c99"], ["-xc++", "-std=c++11"]):
        subprocess.run(["cc", *language, *strict, tmp_path / "model.h"], check=True)


def test_a_path_that_is_saved_again_loads_as_the_new_model_beside_the_old(loaded):
    libraries = [loaded(shift(offset)) for offset in (1, 2)]
    assert [library(X)[0, 0] for library in libraries] == [1, 2]


def test_threads_children_and_pickles_run_it(loaded, tmp_path):
    library, x = loaded(shift(width=1 << 16)), np.ones((8, 1 << 16), np.float32)

    def check(factor=1):
        assert_same(library(x * factor), x * factor + 1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(16)))
    assert_holds_in_a_child(check)
    stored = pickle.dumps(library)
    (tmp_path / "model.so").unlink()
    assert_same(pickle.loads(pickle.dumps(pickle.loads(stored)))(x), x + 1)


def test_weights_in_a_side_file(tmp_path):
    x = np.zeros((1, 1 << 18), np.float32)
    written = plait.compile(shift(2, x.size)).save(tmp_path / "m.so", side_file=True)
    library, _, side = written
    assert sorted(tmp_path.iterdir()) == sorted(written)
    assert library.stat().st_size < 500_000
    program = plait.load(library, threads=1)
    assert_same(program(x), x + 2)
    assert str(side) in Path("/proc/self/maps").read_text()
    del program

    os.truncate(side, 100)
    with pytest.raises(plait.ModelError, match="has 100 bytes"):
        plait.load(library)
    side.unlink()
    with pytest.raises(plait.ModelError, match=f"cannot open .*{side.name}"):
        plait.load(library)


def test_a_side_file_with_other_contents_is_refused(tmp_path):
    x = np.zeros((1, 5 << 20), np.float32)
    library, _, side = plait.compile(shift(np.arange(x.size), x.size)).save(
        tmp_path / "m.so", side_file=True
    )
    whole, block = side.read_bytes(), 2 << 20
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in (0, 9_000_001, len(whole) - 1)
    ]
    swapped = whole[block : 2 * block] + whole[:block] + whole[2 * block :]
    for threads, other in enumerate([*flipped, swapped]):
        side.write_bytes(other)
        with pytest.raises(plait.ModelError, match=f"{side.name} holds other weights"):
            plait.load(library, threads=threads)
    side.write_bytes(whole)
    for threads in (1, 2):
        assert_same(
            plait.load(library, threads=threads)(x), x + np.arange(x.size, dtype=np.float32)
        )


def test_saving_again_harms_no_library_copy_or_pickle(tmp_path):
    path, _, side = plait.compile(shift(1)).save(tmp_path / "m.so", side_file=True)
    live, copy = plait.load(path), shutil.copy(path, tmp_path / "copy.so")
    stored, weights = pickle.dumps(live), side.read_bytes()
    for offset, side_file in [(1, True), (2, True), (3, False)]:
        plait.compile(shift(offset)).save(path, side_file=side_file)
        assert_same(plait.load(path)(X), X + offset)
        assert side.read_bytes() == weights
        for old in (live, plait.load(copy), pickle.loads(stored)):
            assert_same(old(X), X + 1)


def test_a_library_that_is_copied_over_goes_on_serving(tmp_path):
    first, second = (plait.compile(shift(n)).save(tmp_path / f"{n}.so")[0] for n in (1, 2))

    def check():
        live = plait.load(first)
        shutil.copy(second, first)
        for program, offset in [
            (live, 1),
            (pickle.loads(pickle.dumps(live)), 1),
            (plait.load(first), 2),
        ]:
            assert_same(program(X), X + offset)

    assert_holds_in_a_child(check)


def test_a_side_file_that_is_written_over_while_loaded_gives_no_wrong_answer(tmp_path):
    path, _, side = plait.compile(shift()).save(tmp_path / "m.so", side_file=True)
    live, weights = plait.load(path), side.read_bytes()
    for other, reason in [(bytes(len(weights)), "holds other weights"), (b"", "has 0 bytes")]:
        changed = side.stat().st_ctime_ns
        while side.stat().st_ctime_ns == changed:
            side.write_bytes(other)
        with pytest.raises(plait.ModelError, match=reason):
            live(X)
        side.write_bytes(weights)
        assert_same(live(X), X + 1)
    side.touch()
    side.unlink()
    assert_same(live(X), X + 1)


def test_what_is_not_a_whole_library_for_this_machine_is_refused(tmp_path):
    path, _ = plait.compile(shift()).save(tmp_path / "m.so")
    whole, middle = path.read_bytes(), path.stat().st_size // 2
    subprocess.run(["strip", path], check=True)
    assert_same(plait.load(path)(X), X + 1)
    for damaged, reason in [
        (b"", "not a library"),
        (Path(shutil.which("true")).read_bytes(), "not a library"),
        (whole[:middle], "cut short"),
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "damaged"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(plait.ModelError, match=reason):
            plait.load(path)
    with pytest.raises(plait.ModelError, match="cannot read"):
        plait.load(tmp_path / "none.so")
    with pytest.raises(plait.UnsupportedError, match="--emit"):
        plait.compile(shift(), "nki").save(path)

    [foreign, *_] = [t.name for t in plait.targets() if "this machine is" in t.reason]
    program = plait.compile(shift(), foreign)
    with pytest.raises(plait.DeviceError, match="cannot run here"):
        program(X)
    with pytest.raises(plait.DeviceError, match="this machine is"):
        plait.load(program.save(path)[0])


def test_the_command_compiles_runs_and_times_a_library(command, save, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "axes.npy", [1])
    inputs, path = ["--input", "x=x.npy", "--input", "axes=axes.npy"], save(summing())
    assert "--input" in command("compile", path, status=1).stderr
    assert command("compile", path, *inputs).stdout.split() == ["model.so", "model.h"]
    path.unlink()
    assert "loaded in" in command("run", "model.so", *inputs, "-o", "y.npz").stdout
    assert_same(np.load(tmp_path / "y.npz")["y"], X.sum(1, keepdims=True))
    assert "median" in command("bench", "model.so", *inputs, "--runs", 2, "--profile").stdout
    assert "already compiled" in command("run", "model.so", "--exact", status=1).stderr
    assert "compiled library" in command("check", "model.so", status=1).stderr


class TestAFailureChangesNothing:
    @pytest.fixture(autouse=True)
    def existing(self, tmp_path, monkeypatch):
        """An older library, which must be all that there is afterwards."""
        self.folder, temporary = tmp_path / "out", tmp_path / "temporary"
        self.folder.mkdir()
        temporary.mkdir()
        monkeypatch.setenv("TMPDIR", str(temporary))
        self.path = self.folder / "m.so"
        plait.compile(shift()).save(self.path, side_file=True)
        before = contents(self.folder)
        yield
        assert contents(self.folder) == before
        assert list(temporary.iterdir()) == []

    def script(self, text):
        path = self.folder.parent / "linker"
        path.write_text("#!/bin/sh\n" + text)
        path.chmod(0o755)
        return str(path)

    def test_the_linker_is_missing_or_fails(self, monkeypatch):
        program = plait.compile(shift(2))
        for variable, value, reason in [
            ("PATH", "/nowhere", "needs a C compiler with its linker"),
            ("PLAIT_CC", "/nowhere/cc", "no such program"),
            ("PLAIT_CC", self.script("echo half > model.so; echo no room; exit 1"), "no room"),
            ("TMPDIR", "/nowhere", "TMPDIR"),
        ]:
            with monkeypatch.context() as patch, pytest.raises(plait.Error, match=reason):
                patch.setenv(variable, value)
                program.save(self.path)

    def test_the_path_cannot_be_written(self):
        program = plait.compile(shift(2))
        for path in (self.folder / "none/m.so", self.path / "m.so", self.folder / "m.onnx"):
            with pytest.raises(plait.InputError, match=re.escape(str(path))):
                program.save(path)

    def test_the_side_file_does_not_fit(self):
        program = plait.compile(shift(2, 1 << 21))

        def is_refused():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))
            with pytest.raises(plait.InputError, match=r"cannot write .*weights"):
                program.save(self.path, side_file=True)

        assert_holds_in_a_child(is_refused)

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
    def test_the_command_is_interrupted(self, save, monkeypatch, number):
        started = self.folder.parent / "started"
        monkeypatch.setenv("PLAIT_CC", self.script(f"echo > model.so; touch {started}; sleep 600"))
        line = ["env", "--default-signal", PACKAGE / "bin/plait", "compile", save(shift(2))]
        with subprocess.Popen([*line, "-o", self.path]) as process:
            while not started.exists() and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(number)
        assert process.returncode == -number

    def test_python_is_interrupted_while_writing(self):
        def interrupt(stage, *_):
            if stage == "writing":
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            plait.compile(shift(2), progress=interrupt).save(self.path, side_file=True)


@on("pocl", "emulated-cuda", "emulated-hip", "cuda")
def test_a_library_for_a_gpu(target):
    with TemporaryDirectory() as folder:
        path, _ = plait.compile(lookup(), target).save(Path(folder) / "m.so")
        library = plait.load(path)
        copies = Path("/proc/self/maps").read_text().count("memfd:plait")
        assert plait.load(path).target == library.target == target
        assert Path("/proc/self/maps").read_text().count("memfd:plait") <= copies
    with pytest.raises(plait.InputError, match="7"):
        library(np.array([7]))
    for ids in ([1, 0, 1], []):
        assert_same(library(np.array(ids, np.int64)), np.float32([10, 20])[ids])
    assert len(library.profile({"ids": np.array([0])})) == len(library.kernels)

    def is_refused():
        with pytest.raises(plait.DeviceError, match="after a fork"):
            library(np.array([0]))

    assert_holds_in_a_child(is_refused)


@on("emulated-cuda", "cuda")
def test_arrays_stay_on_the_gpu(target):
    with TemporaryDirectory() as folder:
        call = {"x": X, "axes": np.array([1])}
        path, _ = plait.compile(summing(), target).save(Path(folder) / "m.so", calls=[call])
        library = plait.load(path)
    y = library(**{name: plait.to_device(array, target) for name, array in call.items()})
    assert_same(y.numpy(), X.sum(1, keepdims=True))
    with pytest.raises(plait.InputError, match="not compiled for this call"):
        library(X, plait.to_device(np.array([0]), target))


@on("emulated-cuda")
def test_a_gpu_that_does_not_suit_is_refused(target):
    with TemporaryDirectory() as folder:
        path, _ = plait.compile(lookup(), f"{target}:sm_90@1").save(Path(folder) / "m.so")
        with pytest.raises(plait.DeviceError, match=r"cannot run here: .* is sm_75"):
            plait.load(path)
