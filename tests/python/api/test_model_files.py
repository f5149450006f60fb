"""A program is made from one version of its files, whatever happens to them."""

import os
import pickle
import resource
import shutil
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import plait
import plait.ort
from support.graphs import build
from support.processes import assert_holds_in_a_child, printed, through_pickle
from support.small_models import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")

# Elements of a weight that is copied to memory, to a temporary file, and only while compiling.
SMALL, MEDIUM, LARGE = 1 << 10, 1 << 19, (1 << 24) + 1
LAST = np.array([[-1, -1]])
either_layout = pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])


def export(folder, version, size=SMALL, external=True):
    """Its graph and its weights both tell the version, and each value of `axes` is a variant."""
    folder.mkdir(exist_ok=True)
    body = f"""k = Constant<value_float = {version}.0>()  g = Gather(w, at)  t = Add(g, k)
               y = ReduceMax<keepdims = 0>(t, axes)"""
    weights = np.full(size, 10 * version, np.float32)
    model = build("int64[1, 2] at, int64[1] axes", body, w=weights)
    model.producer_name = f"version {version}"
    (folder / "data").unlink(missing_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=external, location="data")
    return folder / "model.onnx"


def feed(axis):
    return {"at": LAST, "axes": np.array([axis])}


def assert_serves(program, axis, version=1):
    assert program.run(feed(axis))["y"].tolist() == [11 * version] * (2 - axis)


def each_file(action):
    def change(old, new):
        for file in sorted(old.iterdir()):
            action(file, new / file.name)

    return change


def swap_link(old, new):
    (link := old.with_name("next")).symlink_to(new)
    link.replace(old.with_name("current"))


def copy_then_rename(old, new):
    shutil.copyfile(new, old)
    old.rename(old.with_suffix(".kept"))


def write_in_place(old, new):
    """Neither the size nor the time tells."""
    before = old.stat()
    with old.open("r+b") as file:
        file.write(new.read_bytes())
    os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))


def copy_weights_alone(old, new):
    name = "data" if (old / "data").exists() else "model.onnx"
    shutil.copyfile(new / name, old / name)


SPARING = {
    "mv": each_file(lambda old, new: new.replace(old)),
    "link": swap_link,
    "rm": lambda old, _: shutil.rmtree(old),
    "touch": each_file(lambda old, _: os.utime(old, (1e9, 1e9))),
    "same bytes": each_file(lambda old, _: old.write_bytes(old.read_bytes())),
}
OVERWRITING = {
    "cp": each_file(lambda old, new: shutil.copyfile(new, old)),
    "cp of the weights": copy_weights_alone,
    "cp and mv": each_file(copy_then_rename),
    "in place": each_file(write_in_place),
    "truncate": each_file(lambda old, _: old.write_bytes(b"")),
}
CHANGES = SPARING | OVERWRITING


@pytest.fixture
def deployed(tmp_path):
    """Exports two versions. Returns the first's path, and a function to change its files."""

    def deploy(size=SMALL, external=True):
        old, new = (export(tmp_path / f"v{n}", n, size, external).parent for n in (1, 2))
        (tmp_path / "current").symlink_to("v1")
        return tmp_path / "current/model.onnx", lambda how: CHANGES[how](old, new)

    yield deploy
    shutil.rmtree(tmp_path)


@either_layout
@pytest.mark.parametrize(
    ("how", "size"),
    [(how, SMALL) for how in CHANGES]
    + [(how, MEDIUM) for how in ("cp", "truncate")]
    + [(how, LARGE) for how in SPARING],
)
def test_a_program_goes_on_serving_the_model_that_it_loaded(deployed, how, size, external):
    path, change = deployed(size, external)
    program = plait.compile(path)
    change(how)
    copy = through_pickle(program)
    assert_serves(program, 0)
    assert_serves(copy, 1)


@either_layout
@pytest.mark.parametrize("how", ["cp of the weights", "in place", "truncate"])
def test_a_large_model_that_is_written_over_keeps_its_variants_and_refuses_others(
    deployed, how, external
):
    def check():
        program = plait.compile(path)
        assert_serves(program, 0)
        change(how)
        for one, reason in [(program, "written over"), (through_pickle(program), "had changed")]:
            with pytest.raises(plait.ModelError, match=f"{reason}.*load it anew"):
                one.run(feed(1))
            assert_serves(one, 0)

    path, change = deployed(LARGE, external)
    assert_holds_in_a_child(check)


@either_layout
@pytest.mark.parametrize("size", [SMALL, MEDIUM, LARGE])
@pytest.mark.parametrize("how", ["cp", "truncate"])
def test_files_may_be_written_over_during_a_compile(deployed, how, size, external):
    def progress(stage, *_):
        if stage == "fusing":
            change(how)

    path, change = deployed(size, external)
    assert_holds_in_a_child(lambda: assert_serves(plait.compile(path, progress=progress), 0))


@pytest.mark.parametrize("work", [plait.check, plait.explain], ids=["check", "explain"])
def test_files_may_be_written_over_while_a_model_is_examined(deployed, work):
    def progress(stage, *_):
        if stage != "reading":
            change("truncate")

    def examine(**options):
        return repr(work(path, inputs=feed(0), **options))

    def check():
        assert examine() == examine(progress=progress)
        assert path.stat().st_size == 0

    path, change = deployed()
    assert_holds_in_a_child(check)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_the_cache_knows_a_program_by_what_it_loaded(deployed, cache, size):
    path, change = deployed(size)
    first, second = plait.compile(path), plait.compile(path)
    change("mv")
    assert_serves(first, 0)
    assert_serves(plait.compile(path), 0, version=2)
    copy = through_pickle(second)
    for program in (second, copy):
        assert_serves(program, 0)
        assert program.cache_hits == 1


def test_a_library_is_saved_from_what_was_loaded(deployed, tmp_path):
    path, change = deployed()
    program = plait.compile(path)
    change("cp")
    program.save(tmp_path / "model.so", calls=[feed(1)])
    assert_serves(plait.load(tmp_path / "model.so"), 1)


@either_layout
def test_a_session_outlives_a_new_export(tmp_path, external):
    session = plait.ort.InferenceSession(export(tmp_path, 1, external=external))
    export(tmp_path, 2, 2 * SMALL, external)
    for one in (session, through_pickle(session)):
        assert one.run(None, feed(0))[0].tolist() == [11, 11]
        one.set_providers(["CPUExecutionProvider"])
        assert one.run(None, feed(1))[0].tolist() == [11]
        assert one.get_modelmeta().producer_name == "version 1"


@pytest.mark.parametrize("name", ["k.plait", "k.json"])
def test_a_kernel_outlives_its_file(tmp_path, name):
    kernel = plait.parse("kernel k(x: f32[n]) -> (y) { y[i] = x[i] * 2.0 }")
    path = tmp_path / name
    path.write_text(kernel.to_json() if name == "k.json" else kernel.to_text())
    program = plait.compile(path, progress=lambda *_: path.write_text(""))
    assert_same(through_pickle(program)(np.float32([1, 2])), np.float32([2, 4]))


@pytest.mark.parametrize("linked", ["folder", "files"])
def test_a_link_that_is_swapped_while_loading_gives_one_version(deployed, tmp_path, linked):
    """Kubernetes mounts each file as a link through one that it swaps."""
    path, _ = deployed()
    if linked == "files":
        for name in ("data", "model.onnx"):
            (path := tmp_path / name).symlink_to(f"current/{name}")
    done = threading.Event()

    def keep_swapping():
        while not done.wait(0.001):
            current = (tmp_path / "current").resolve()
            swap_link(current, tmp_path / ("v2" if current.name == "v1" else "v1"))

    (swapping := threading.Thread(target=keep_swapping)).start()
    try:
        seen = {plait.evaluate(path, feed(1))["y"].item() for _ in range(500)}
    finally:
        done.set()
        swapping.join()
    assert seen == {11, 22}


@pytest.mark.parametrize("obstacle", ["no folder", "a limit on files"])
def test_a_copy_needs_no_temporary_file(deployed, tmp_path, obstacle):
    def check():
        if obstacle == "no folder":
            os.environ["TMPDIR"] = str(tmp_path / "absent")
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        program = plait.compile(path)
        change("truncate")
        assert_serves(program, 0)

    path, change = deployed(MEDIUM)
    assert_holds_in_a_child(check)


def test_a_model_may_have_more_files_than_a_process_may_open(tmp_path):
    weights = {f"w{n}": np.full(2, n, np.float32) for n in range(300)}
    model = build("", f"y = Sum({', '.join(weights)})", **weights)
    apart = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, **apart)

    def check():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        assert plait.compile(tmp_path / "model.onnx")().tolist() == [sum(range(300))] * 2

    assert_holds_in_a_child(check)


@pytest.mark.parametrize("size", [1 << 23, LARGE])
def test_the_kept_weights_are_not_resident(tmp_path, size):
    script = """
import re, sys, plait
def megabytes():
    return int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
before = megabytes()
program = plait.compile(sys.argv[1])
print(megabytes() - before)
"""
    [grown] = printed(script, export(tmp_path, 1, size, external=False))
    assert int(grown) < 16


def test_a_pickle_of_the_first_version_finds_its_external_data(tmp_path, monkeypatch):
    """It is of `export(".", 1)`, by the path /proc/self/cwd. It must never be made anew."""
    stored = (Path(__file__).parents[1] / "stored/version_1_external.pickle").read_bytes()
    monkeypatch.chdir(tmp_path)
    export(tmp_path, 1).unlink()
    program = pickle.loads(stored)
    export(tmp_path, 2)
    assert_serves(program, 0)
    with pytest.raises(plait.ModelError, match=r"external data of .* has changed"):
        pickle.loads(stored)
