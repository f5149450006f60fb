"""C and C++ programs: on compiled models, on other processors, and on an installed plait."""

import os
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import plait
from support.platforms import BUILD
from support.provider import needs_provider
from support.small_models import appending, lookup, parse, shift

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples"
SENTENCES = [[3, 1, 4], [2, 7, 1, 8, 2, 8, 1, 8, 2]]
ARGUMENTS = [" ".join(map(str, ids)) for ids in SENTENCES]

RANDOM = np.random.default_rng(0)
TABLE, WEIGHT = (RANDOM.normal(size=shape).astype(np.float32) for shape in [(10, 32), (32, 24)])

from_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates from x86-64")


def encoder():
    model = parse("""
        encoder (int64[b, n] input_ids, int64[b, n] attention_mask) => (float[b, n, 24] states) {
            embedded = Gather(table, input_ids)
            mixed = MatMul(embedded, weight)
            states = Softmax(mixed)
        }""")
    model.graph.initializer.extend(
        map(numpy_helper.from_array, [TABLE, WEIGHT], ["table", "weight"])
    )
    return model


def assert_embeds(printed):
    powers = np.exp(TABLE @ WEIGHT, dtype=np.float64)
    states = powers / powers.sum(1, keepdims=True)
    expected = [states[ids].mean(0) for ids in SENTENCES]
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()), expected, rtol=1e-4)


@pytest.fixture
def run(tmp_path):
    def run_here(*line, status=0, **settings):
        result = subprocess.run(
            line, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout if status == 0 else result.stderr

    return run_here


def test_two_models_in_one_c_program(run, tmp_path):
    plait.compile(shift()).save(tmp_path / "shift.so", side_file=True)
    plait.compile(lookup()).save(tmp_path / "lookup.so")
    run("cc", "-Wall", "-Werror", "-I.", HERE / "c_interface.c", "./shift.so", "./lookup.so")
    assert run("./a.out") == "done\n"


def test_outputs_from_an_allocator_must_be_apart(run, tmp_path):
    pair = parse("pair (float[n] x) => (float[n] y, float[n] z) { y = Neg(x)  z = Add(x, x) }")
    plait.compile(pair).save(tmp_path / "pair.so")
    run("cc", "-Wall", "-Werror", "-I.", HERE / "c_allocator.c", "./pair.so")
    assert run("./a.out") == "done\n"


def test_a_c_program_updates_a_cache_in_place(run, tmp_path):
    plait.compile(appending()).save(tmp_path / "append.so")
    run("cc", "-Wall", "-Werror", "-I.", HERE / "c_destinations.c", "./append.so")
    assert run("./a.out") == "done\n"


@from_x86
def test_a_library_for_aarch64_runs_there(run, tmp_path):
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    plait.compile(encoder(), "cpu:aarch64").save(tmp_path / "encoder.so", side_file=True)
    run("aarch64-linux-gnu-gcc", "-I.", EXAMPLES / "c/embed.c", "./encoder.so")
    assert_embeds(run(*emulator, "-cpu", "cortex-a53", "./a.out", *ARGUMENTS))

    plait.compile(encoder(), "cpu:aarch64+dot").save(tmp_path / "encoder.so")
    assert "lacks dotprod" in run(*emulator, "-cpu", "cortex-a53", "./a.out", status=4)


@from_x86
def test_a_processor_without_the_instructions_is_told_so(run, tmp_path):
    plait.compile(encoder(), "cpu:x86-64-v3").save(tmp_path / "encoder.so")
    run("cc", "-I.", EXAMPLES / "c/embed.c", "./encoder.so")
    assert_embeds(run("qemu-x86_64", "-cpu", "Haswell", "./a.out", *ARGUMENTS))
    said = run("qemu-x86_64", "-cpu", "Nehalem", "./a.out", *ARGUMENTS, status=4)
    assert "is for cpu:x86-64-v3, and this processor lacks" in said
    assert "avx2" in said


def test_the_examples_build_on_an_installed_plait(run, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    onnx.save(encoder(), tmp_path / "encoder.onnx")
    for language in ("c", "cpp"):
        settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODEL={tmp_path}/encoder.onnx"]
        run("cmake", "-GNinja", "-S", EXAMPLES / language, "-B", language, *settings)
        run("cmake", "--build", language)
    assert_embeds(run("c/embed", *ARGUMENTS))
    assert run("cpp/norms") == "5 13\n5 13\n"

    [package] = prefix.rglob("pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "plait", PKG_CONFIG_PATH=str(package)).split()
    run("c++", "-std=c++20", EXAMPLES / "cpp/norms.cpp", *flags)
    assert run("./a.out", LD_LIBRARY_PATH=str(package.parent)) == "5 13\n5 13\n"


@needs_provider
def test_a_cpp_program_has_an_installed_plait_as_its_provider(run, tmp_path, cache):
    """Its ONNX Runtime is that of the build's headers: by default, the oldest that will do."""
    run("cmake", "--install", BUILD, "--prefix", "prefix")
    found = re.search(
        r"ONNXRUNTIME_HEADERS:PATH=(.*)/include", (BUILD / "CMakeCache.txt").read_text()
    )
    prefixes = f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix;{found[1]}"
    run("cmake", "-GNinja", "-S", EXAMPLES / "provider", "-B", "built", prefixes)
    run("cmake", "--build", "built")
    onnx.save(encoder(), tmp_path / "encoder.onnx")
    assert_embeds(run("built/embed", "encoder.onnx", *ARGUMENTS))
    assert any(file.is_file() for file in cache.rglob("*"))  # So plait has compiled it.
