"""What an output may replace, and who may read it afterwards."""

import os
import shutil
import stat
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest

import plait
from support.small_models import X, assert_mentions, assert_same, shift

INPUTS = ["m.onnx", "m.data", "x.npy"]
WRITERS = {
    "run": (["run", "-o", "out"], "out"),
    "report": (["explain", "--html", "out"], "out"),
    "library": (["compile", "-o", "out.so"], "out.so"),
    "header": (["compile", "-o", "out.so"], "out.h"),
    "code": (["compile", "--emit", "."], "model.ll"),
    "weights": (["compile", "--emit", ".", "--target", "nki"], "weights.bin"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with the INPUTS in it, and a umask that hides nothing."""
    monkeypatch.chdir(tmp_path)
    onnx.save(shift(), "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    np.save("x.npy", X)
    before = os.umask(0o022)
    yield tmp_path
    os.umask(before)


@pytest.fixture
def refused(command, folder):
    """Runs a command that must fail and change nothing, and returns what it said."""

    def run(*arguments):
        before = contents(folder)
        said = command(*arguments, status=1).stderr
        assert contents(folder) == before
        return said

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("source", INPUTS)
@pytest.mark.parametrize("writer", WRITERS)
def test_no_output_replaces_an_input_by_another_name(refused, cache, writer, source, link):
    arguments, output = WRITERS[writer]
    link(source, output)
    said = refused(*arguments, "m.onnx", "--input", "x=x.npy")
    assert_mentions(said, output, "would replace the input", source)
    assert not cache.exists()


@pytest.mark.parametrize("source", INPUTS)
@pytest.mark.parametrize("arguments", [("run", "-o"), ("explain", "--html")])
def test_no_output_replaces_an_input_by_its_own_name(refused, arguments, source):
    said = refused(*arguments, f"./{source}", "m.onnx", "--input", "x=x.npy")
    assert "would replace the input" in said


def test_a_run_replaces_neither_its_library_nor_the_side_file(refused):
    library, _, side = plait.compile("m.onnx").save("m.so", side_file=True)
    library.rename("renamed.so")
    for output in ("renamed.so", side, "x.npy"):
        said = refused("run", "renamed.so", "--input", "x=x.npy", "-o", output)
        assert "would replace the input" in said


def test_a_path_that_cannot_be_written_is_refused_before_compiling(refused, cache):
    Path("folder.so").mkdir()
    for arguments in [("run", "-o"), ("explain", "--html"), ("compile", "-o")]:
        for output in ("none/out.so", "folder.so"):
            assert f'cannot write "{output}"' in refused(*arguments, output, "m.onnx")
    assert not cache.exists()


@pytest.mark.parametrize("source", ["m.onnx", "m.data"])
def test_python_does_not_replace_the_model_even_from_another_folder(folder, monkeypatch, source):
    program, report = plait.compile("m.onnx"), plait.report("m.onnx")
    os.link(source, "linked.so")
    before = contents(folder)
    monkeypatch.chdir("/")
    for save in (program.save, report.save):
        with pytest.raises(plait.InputError, match=f"would replace the input .*{source}"):
            save(folder / "linked.so")
    assert contents(folder) == before


def test_a_header_is_replaced_only_if_plait_wrote_it(command, refused, folder):
    header, program = folder / "m.h", plait.compile("m.onnx")
    header.write_text("int mine(void);\n")
    Path("out.npz").symlink_to("m.h")
    for arguments in (["compile"], ["run", "-o", "out.npz"]):
        assert "which plait did not write" in refused(*arguments, "m.onnx")
    with pytest.raises(plait.InputError, match="which plait did not write"):
        program.save("m.so")
    assert header.read_text() == "int mine(void);\n"

    header.write_text('// A model, compiled by plait 0.1.0 for "cpu:x86-64-v3".\n//\n')
    for name in ("first", "second"):
        command("compile", "m.onnx", "--name", name)
        assert f"plait_get_{name}" in header.read_text()


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90", "hip:gfx942", "opencl:pvc", "nki"])
def test_emitted_files_replace_only_emitted_files(command, refused, folder, target):
    line = ["compile", "m.onnx", "--target", target, "--emit", "out"]
    command(*line)
    for name in command(*line).stdout.split():
        shutil.rmtree("out")
        Path("out").mkdir()
        (folder / name).write_text("mine\n")
        assert_mentions(refused(*line), name, "which plait did not write")


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_replaced_file_keeps_its_mode(command, writer, mode):
    arguments, output = WRITERS[writer]
    command(*arguments, "m.onnx")
    assert mode_of(output) == (0o755 if writer == "library" else 0o644)
    Path(output).chmod(mode)
    old = Path(output).stat().st_ino
    command(*arguments, "m.onnx")
    assert Path(output).stat().st_ino != old
    assert mode_of(output) == mode


def test_a_replaced_file_keeps_its_owners(folder):
    owners = (
        (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), max([os.getegid(), *os.getgroups()]))
    )
    page, report = folder / "page.html", plait.report("m.onnx")
    page.write_text("old")
    page.chmod(0o640)
    os.chown(page, *owners)
    report.save(page)
    assert page.read_text() == report.html
    assert (page.stat().st_uid, page.stat().st_gid, mode_of(page)) == (*owners, 0o640)


def test_a_replaced_file_keeps_its_access_list(folder):
    owner, user, group, mask, others, nobody = 1, 2, 4, 16, 32, 2**32 - 1
    rights = [
        (owner, 6, nobody),
        (user, 4, os.getuid()),
        (group, 0, nobody),
        (mask, 4, nobody),
        (others, 0, nobody),
    ]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *right) for right in rights)
    (folder / "page.html").touch()
    os.setxattr("page.html", "system.posix_acl_access", listed)
    plait.report("m.onnx").save("page.html")
    assert os.getxattr("page.html", "system.posix_acl_access") == listed


def test_a_new_side_file_is_as_private_as_the_weights_that_it_follows():
    def save(offset):
        return plait.compile(shift(offset)).save("m.so", side_file=True)[2]

    plait.compile(shift()).save("m.so")[0].chmod(0o750)
    first = save(2)
    assert mode_of(first) == 0o640
    first.chmod(0o600)
    assert mode_of(save(3)) == 0o600
    assert_same(plait.load("m.so")(X), X + 3)


def test_the_linker_works_in_private(folder, monkeypatch):
    linker = folder / "linker"
    linker.write_text(f'#!/bin/sh\nstat -c %a . weights > {folder}/modes\nexec cc "$@"\n')
    linker.chmod(0o755)
    monkeypatch.setenv("PLAIT_CC", str(linker))
    plait.compile(shift()).save("m.so")
    assert (folder / "modes").read_text().split() == ["700", "600"]
