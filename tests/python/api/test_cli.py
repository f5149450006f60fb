import io
import json
import os
import resource
import signal
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib import format as npy

import plait
from examples import digits
from support import small_models as models
from support.graphs import build
from support.processes import PACKAGE
from support.small_models import assert_mentions, assert_same


@pytest.fixture
def inputs(tmp_path):
    """Saves arrays, and returns the arguments that pass them."""

    def write(**arrays):
        for name, array in arrays.items():
            np.save(tmp_path / name, array)
        return [word for name in arrays for word in ("--input", f"{name}={name}.npy")]

    return write


@pytest.fixture
def outputs(command, tmp_path):
    """Runs a model, and returns the arrays that it saved."""

    def run(*arguments):
        command("run", *arguments, "-o", "out.npz")
        with np.load(tmp_path / "out.npz") as archive:
            return dict(archive)

    return run


def npy_bytes(array, version=(1, 0)):
    file = io.BytesIO()
    npy.write_array(file, array, version)
    return file.getvalue()


def npy_with_header(header, elements=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + elements


# Running


def test_run_shows_outputs_kernels_and_times(command, save, inputs):
    result = command("run", *inputs(**models.scale_inputs(3)), save(models.scale()), "--threads", 1)
    y, minus, summary = result.stdout.splitlines()
    assert y == "y      f32[3, 3]  0 10 1 3 40 2.5 6 70 ..."
    assert minus.startswith("minus  f32[3, 3]  -0 -1 -2")
    assert_mentions(summary, " kernel", "compiled in", "ran in", "on 1 thread")
    assert result.stderr == ""


def test_the_example_reads_its_digits(save, inputs, outputs):
    result = outputs(save(digits.make_model()), *inputs(images=digits.make_images()))
    assert result["digits"].tolist() == digits.MESSAGE
    assert result["confidence"].min() > 0.99


def test_missing_inputs_are_random_and_it_says_so(command, save):
    result = command("run", save(models.scale()))
    assert result.stderr.splitlines() == [
        "plait: made up x: f32[1, 3], gain: f32[3]; chose rows=1 (see --input and --dim)"
    ]


@pytest.mark.parametrize("dtype", models.DTYPES)
def test_random_inputs_are_seeded_and_in_range(save, outputs, dtype):
    first, second = (outputs(save(models.identity(dtype)), "--dim", "n=100")["y"] for _ in range(2))
    assert_same(first, second)
    if first.dtype.kind == "f":
        assert -1 <= first.min() < -0.5 and 0.5 < first.max() < 1
    else:
        assert set(first.tolist()) == {0, 1}


def test_a_size_comes_from_a_given_input_before_dim(command, save, inputs):
    model = models.parse("add (float[n] a, float[n] b) => (float[n] c) { c = Add(a, b) }")
    result = command("run", save(model), *inputs(b=np.ones(5, np.float32)), "--dim", "n=7")
    assert result.stdout.startswith("c  f32[5]")
    assert_mentions(result.stderr, "n=5", "not 7", "a: f32[5]")


# NumPy's files


@pytest.mark.parametrize("dtype", models.DTYPES)
def test_every_type_survives_the_files(save, inputs, outputs, dtype):
    x = models.sample(dtype, 37)
    assert_same(outputs(save(models.identity(dtype)), *inputs(x=x))["y"], x)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 1)])
def test_scalars_and_empty_arrays_survive_the_files(save, inputs, outputs, shape):
    x = models.sample("float32", shape)
    model = models.identity(shape=[f"n{axis}" for axis in range(len(shape))])
    assert_same(outputs(save(model), *inputs(x=x))["y"], x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_every_npy_layout_is_read(save, outputs, tmp_path, version, order, dtype):
    x = models.sample("int32", (2, 3, 4))
    (tmp_path / "x.npy").write_bytes(npy_bytes(x.astype(dtype, order=order), version))
    assert_same(outputs(save(models.identity("int32", x.shape)), "--input", "x=x.npy")["y"], x)


def test_a_header_from_another_writer_is_read(save, outputs, tmp_path):
    header = '{"shape":(2L,),"fortran_order":False,"descr":"u1"}'
    (tmp_path / "x.npy").write_bytes(npy_with_header(header, b"\7\11"))
    assert outputs(save(models.identity("uint8")), "--input", "x=x.npy")["y"].tolist() == [7, 9]


HEADER = "{'descr': '<f4', 'fortran_order': False, 'shape': (%s)}"
BAD_FILES = {
    "not a .npy file": b"1, 2, 3\n",
    ".npz archive": b"PK\3\4",
    "version 9": b"\x93NUMPY\x09\x00",
    "118 bytes of header, found 10": npy_bytes(np.zeros(4, np.float32))[:20],
    "16 bytes of f32[4], found 15": npy_bytes(np.zeros(4, np.float32))[:-1],
    'type "<c8"': npy_bytes(np.zeros(4, np.complex64)),
    'type "|O"': npy_bytes(np.array([None])),
    "records": npy_bytes(np.zeros(4, "f4,i4")),
    'lacks "shape"': npy_with_header("{'descr': '<f4', 'fortran_order': False}"),
    "expected a string": npy_with_header("{'descr"),
    "expected a size": npy_with_header(HEADER % "-1,"),
    "f32[1000000000000], found 0": npy_with_header(HEADER % f"{10**12},"),
    "cannot have the shape": npy_with_header(HEADER % f"{2**62}, {2**62}"),
}


@pytest.mark.parametrize("complaint", BAD_FILES)
def test_a_bad_npy_file_is_explained(command, save, tmp_path, complaint):
    (tmp_path / "bad.npy").write_bytes(BAD_FILES[complaint])
    result = command("run", save(models.identity()), "--input", "x=bad.npy", status=1)
    assert_mentions(result.stderr, 'input "x"', '"bad.npy"', complaint)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("path", ["in.npz", "rate=0.1.npz"])
def test_an_archive_gives_inputs(save, outputs, tmp_path, write, path):
    given = models.scale_inputs(20_000)
    write(tmp_path / path, x=np.asfortranarray(given["x"]), gain=given["gain"])
    assert_same(outputs("--input", path, save(models.scale()))["y"], given["x"] * given["gain"])


def test_archives_and_arrays_mix(save, inputs, outputs, tmp_path):
    x, gain = models.scale_inputs().values()
    np.savez(tmp_path / "x.npz", x=x)
    np.savez(tmp_path / "empty.npz")
    given = ["--input=x.npz", "--input=empty.npz", *inputs(gain=gain)]
    assert_same(outputs(save(models.scale()), *given)["y"], x * gain)


@pytest.mark.parametrize("name", ["a/b=größe", "../up"])
def test_outputs_can_be_given_back_as_inputs(command, save, outputs, tmp_path, name):
    command("run", save(models.identity(output_name=name)), "--dim=n=5", "-o", "first.npz")
    [first] = np.load(tmp_path / "first.npz").values()
    assert_same(outputs(save(models.identity(input_name=name)), "--input=first.npz")["y"], first)


def npz_bytes(write=np.savez, **arrays):
    file = io.BytesIO()
    write(file, **arrays)
    return file.getvalue()


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


LONG = models.sample("float32", 1000)
BAD_ARCHIVES = {
    "not a .npz archive": npy_bytes(LONG),
    "cut short": npz_bytes(x=LONG)[:-30],
    'member "x.npy" is damaged': flipped(npz_bytes(x=LONG), 2000),
    "is damaged, ": flipped(npz_bytes(np.savez_compressed, x=LONG), 2000),
    'no input named "arr_0"; the model\'s inputs are "x"': npz_bytes(x=LONG, arr_0=LONG),
    'input "x": cannot read "bad.npz": its elements': npz_bytes(x=np.array([None])),
}


@pytest.mark.parametrize("complaint", BAD_ARCHIVES)
def test_a_bad_archive_is_explained(command, save, tmp_path, complaint):
    (tmp_path / "bad.npz").write_bytes(BAD_ARCHIVES[complaint])
    assert complaint in command("run", save(models.identity()), "--input=bad.npz", status=1).stderr


def test_an_input_is_given_once_and_its_archive_is_not_overwritten(command, save, inputs, tmp_path):
    np.savez(tmp_path / "in.npz", x=LONG)
    line = [save(models.identity()), "--input=in.npz"]
    assert '"x" is given twice' in command("run", *line, *inputs(x=LONG), status=1).stderr
    for verb in ("run", "inputs"):
        assert "in.npz" in command(verb, *line, "-o", "in.npz", status=1).stderr
    assert_same(np.load(tmp_path / "in.npz")["x"], LONG)


@pytest.mark.parametrize("name", ["/head/Add_output_0", "größe", 'a "b" \\ {} %s', r"a\x41"])
def test_an_output_is_saved_under_its_name(save, outputs, name):
    assert list(outputs(save(models.identity(output_name=name)))) == [name]


@pytest.mark.parametrize(
    ("name", "key"), [("../up", "%2E%2E%2Fup"), ("a\0b", "a%00b"), ("\33c", "%1Bc")]
)
def test_a_name_that_an_archive_cannot_hold_is_encoded(command, save, tmp_path, name, key):
    result = command("run", save(models.identity(output_name=name)), "-o", "out.npz")
    assert key in result.stderr
    with zipfile.ZipFile(tmp_path / "out.npz") as archive:
        assert archive.namelist() == [f"{key}.npy"]
        assert archive.testzip() is None


def test_a_name_that_is_not_utf8_is_encoded(outputs, tmp_path):
    model = models.identity(output_name="caf@").SerializeToString().replace(b"caf@", b"caf\xe9")
    (tmp_path / "model.onnx").write_bytes(model)
    assert list(outputs("model.onnx")) == ["caf%E9"]


def test_names_cannot_drive_the_terminal(command, save):
    result = command("run", save(models.identity(input_name="\33[2J", output_name="y\n\33[H")))
    assert "\33" not in result.stdout + result.stderr
    assert result.stdout.startswith(r'"y\n\x1b[H"')


def test_a_failed_save_leaves_the_old_file_and_nothing_else(command, save, tmp_path):
    (tmp_path / "out.npz").write_text("old")
    result = command("run", save(models.identity(output_name="y" * 70000)), "-oout.npz", status=1)
    assert 'cannot write "out.npz"' in result.stderr
    assert (tmp_path / "out.npz").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "out.npz"]


def test_an_archive_can_go_down_a_pipe(command, save, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    np.save(tmp_path / "x.npy", x := models.sample("float32", 100_000))
    with ThreadPoolExecutor() as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        command("run", save(models.identity()), "--input", "x=x.npy", "-o", "pipe")
    assert_same(np.load(io.BytesIO(received.result()))["y"], x)


def test_a_save_that_runs_out_of_room_leaves_the_old_file(save, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    (out := tmp_path / "out.npz").write_text("old")
    line = [PACKAGE / "bin/plait", "run", save(models.identity()), "--dim", "n=100000", "-o", out]
    result = subprocess.run(line, preexec_fn=limit_files, capture_output=True, text=True)
    assert result.returncode == 1
    assert_mentions(result.stderr, "cannot write", "too large")
    assert out.read_text() == "old"


def test_saving_follows_a_link(save, outputs, tmp_path):
    (tmp_path / "kept").touch()
    (tmp_path / "out.npz").symlink_to("kept")
    assert list(outputs(save(models.identity()))) == ["y"]
    assert (tmp_path / "out.npz").is_symlink()


def test_saving_to_a_pipe_writes_into_it(command, save, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        command("run", save(models.identity()), "-o", "pipe")
        assert list(np.load(io.BytesIO(pipe.read()))) == ["y"]


# The other commands


def test_bench_reports_latency_and_kernels(command, save):
    result = command("bench", save(models.scale()), "--runs", 3, "--profile", "--threads", 2)
    assert_mentions(
        result.stdout, "share", "% memory", "GFLOP/s", "multiply", "median", "3 runs on 2 threads"
    )


def test_bench_json(command, save):
    result = command("bench", save(models.scale()), "--dim=rows=5", "--json", "--profile")
    report = json.loads(result.stdout)
    assert report["inputs"] == {"x": [5, 3], "gain": [3]}
    assert report["runs"] >= 10
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert len(report["profile"]) == report["kernels"]
    assert any("multiply" in kernel["origins"] for kernel in report["profile"])


def test_a_profile_counts_each_kernels_work(command, save):
    model = build("float[rows, 256] x", "y = MatMul(x, w)", w=np.full((256, 512), 0.1, "f4"))
    # A paired product would also read a table for its columns.
    options = ["--dim=rows=300", "--json", "--profile", "--runs=1", "--exact"]
    report = json.loads(command("bench", save(model), *options).stdout)
    [kernel] = report["profile"]
    assert kernel["operations"] == 2 * 300 * 256 * 512
    assert kernel["bytes"] == 4 * (300 * 256 + 256 * 512 + 300 * 512)
    at_the_limit = max(
        kernel[work] / report["limits"][f"{work}_per_second"] for work in ("operations", "bytes")
    )
    assert kernel["share_of_limit"] == pytest.approx(1e3 * at_the_limit / kernel["median_ms"])


def test_a_profile_counts_a_loops_launches_and_lists_the_slowest_first(command, save):
    body = """n = Neg(x)  y = Loop(trips, "", n) <body = g (i, c, v) => (c, u) {
        [product] u = MatMul(v, w) }>"""
    path = save(build("float[64, 256] x", body, trips=500, w=np.eye(256, dtype=np.float32)))
    report = json.loads(command("bench", path, "--json", "--profile", "--runs=1").stdout)
    [product] = (kernel for kernel in report["profile"] if kernel["operations"] == 2 * 64 * 256**2)
    assert product["launches"] == 500
    rate = 500 * product["operations"] / product["median_ms"] * 1e3
    assert rate <= report["limits"]["operations_per_second"] * (1 + 1e-9)
    assert product["share_of_limit"] >= rate / report["limits"]["operations_per_second"] * (
        1 - 1e-9
    )
    heading, first, *_ = command("bench", path, "--profile", "--runs=1").stdout.splitlines()
    assert "launches" in heading and "product" in first


def test_check_passes_a_right_program(command, save):
    result = command("check", save(digits.make_model()), "--dim", "count=3", "--exact")
    assert_mentions(result.stdout, "all match", "largest relative error")


def test_explain_prints_each_stage(command, save):
    path = save(models.scale())
    stages = ["graph", "optimized", "fused", "scheduled", "lowered", "source", "assembly"]
    texts = {stage: command("explain", path, "--stage", stage).stdout for stage in stages}
    for stage, text in texts.items():
        assert text.strip() == plait.explain(path, stage).strip() != ""
    assert command("explain", path).stdout == texts["fused"]


def test_explain_pins_sizes(command, save):
    path = save(models.scale())
    assert "[rows, 3]" in command("explain", path, "--stage=graph").stdout
    assert "[77, 3]" in command("explain", path, "--stage=graph", "--dim=rows=77").stdout


def test_targets_and_version(command):
    rows = [line.split()[:3] for line in command("targets").stdout.splitlines()]
    assert ["cpu", "yes", "yes"] in rows
    assert [row[0] for row in rows[1:]] == [target.name for target in plait.targets()]
    assert command("--version").stdout == f"plait {plait.__version__}\n"


# Failures


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "Usage"),
        ("launch", "launch"),
        ("run", "MODEL"),
        ("run m --fast", "--fast"),
        ("run m --threads -1", '--threads: expected a whole number of at least 0, found "-1"'),
        ("run m --dim rows", 'expected NAME=SIZE, found "rows"'),
        ("run m --dim rows=2.5", '"2.5"'),
        ("run m --dim rows=99999999999999999999", "whole number"),
        ("run m --dim n=1 --dim n=2", '"n" is given twice'),
        ("run m --input x.npy", "expected NAME=FILE.npy"),
        ("bench m --runs 0", "at least 1"),
        ("explain m --stage done", "graph, optimized, fused"),
    ],
)
def test_bad_usage(command, line, complaint):
    result = command(*line.split(), status=2)
    assert complaint in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("run absent.onnx", ["absent.onnx", "No such file"]),
        ("run wide.npy", ["wide.npy", "ONNX"]),
        ("run model.onnx --target abacus", ["abacus", "cpu"]),
        ("run model.onnx --dim cols=2", ['no size named "cols"', 'are "rows"']),
        ("explain model.onnx --dim cols=2", ['no size named "cols"', 'are "rows"']),
        ("run model.onnx --input z=wide.npy", ['no input named "z"', 'are "x", "gain"']),
        ("run model.onnx --input x=absent.npy", ['"absent.npy"', "No such file"]),
        ("run model.onnx --input x=double.npy", ['"x"', "f32", "f64"]),
        ("check model.onnx --input x=wide.npy", ['"x"', "[rows, 3]", "[2, 4]"]),
        ("run model.onnx -o absent/out.npz", ['cannot write "absent/out.npz"']),
    ],
)
def test_failures_are_explained(command, save, inputs, line, parts):
    save(models.scale())
    inputs(double=np.zeros((2, 3)), wide=np.zeros((2, 4), np.float32))
    result = command(*line.split(), status=1)
    assert_mentions(result.stderr.partition("plait: error: ")[2], *parts)
    assert result.stdout == ""


def test_unsupported_operators_are_listed_together(command, save):
    assert_mentions(command("run", save(models.unsupported()), status=1).stderr, "Twist", "Fold")
