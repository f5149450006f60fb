"""The kernels of examples/kernels, against NumPy."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import plait
from bench.models.examples import EXAMPLES, FOLDER, agree
from support.platforms import on
from vendor_compilers import compile_kernels

BY_NAME = {example.name: example for example in EXAMPLES}
# Ragged sizes, the least that each takes, and enough to be shared out between threads.
SIZES = {
    "rmsnorm": [(5, 37), (0, 1), (300, 257)],
    "stencil": [(9, 41), (2, 2), (301, 260)],
    "distances": [(13, 7, 19), (0, 1, 0), (700, 33, 40)],
    "histogram": [(101,), (0,), (70_001,)],
    "spmv": [(90, 17), (0, 1), (70_001, 30_000)],
    "compact": [(77,), (0,), (70_001,)],
    "attention": [(2, 9, 21), (1, 1, 1), (3, 70, 130)],
}
each = pytest.mark.parametrize("name", BY_NAME)


def assert_matches_numpy(program, name, sizes):
    inputs = BY_NAME[name].inputs(sizes)
    feeds = {tensor.name: x for tensor, x in zip(program.inputs, inputs, strict=True)}
    found, expected = list(program.run(feeds).values()), BY_NAME[name].numpy(*inputs)
    assert agree(found, expected), (sizes, found, expected)


def test_every_file_is_an_example():
    assert {path.stem for path in FOLDER.glob("*.plait")} == BY_NAME.keys() == SIZES.keys()
    for example in EXAMPLES:
        assert sum(x.nbytes for x in example.inputs(example.large)) >= 16 << 20


@each
def test_on_the_cpu(name):
    program = plait.compile(BY_NAME[name].path, threads=3)
    for sizes in SIZES[name]:
        assert_matches_numpy(program, name, sizes)
    assert program.compilations == 1


@on("pocl")
@each
def test_on_opencl(target, name):
    program = plait.compile(BY_NAME[name].path, target)
    for sizes in SIZES[name]:
        assert_matches_numpy(program, name, sizes)


@each
@pytest.mark.parametrize("target", ["cuda:sm_90", "hip:gfx90a"])
def test_the_vendors_compiler_takes_it(target, name):
    """With sizes pinned there are far fewer kernels; PLAIT_REAL_MODELS leaves them free."""
    example = BY_NAME[name]
    graph = plait.parse(example.path.read_text())
    shapes = zip(graph.inputs, example.inputs(SIZES[name][-1]), strict=True)
    dims = {
        size: n
        for info, x in shapes
        for size, n in zip(info.shape, x.shape, strict=True)
        if isinstance(size, str)
    }
    pins = None if "PLAIT_REAL_MODELS" in os.environ else dims
    compile_kernels(target, plait.explain(graph, "source", target=target, dims=pins))


@pytest.mark.filterwarnings("ignore::plait.SimulatedWarning")
@each
def test_on_trainium(name):
    if name in ("histogram", "spmv"):
        with pytest.raises(plait.UnsupportedError, match="indices that may repeat"):
            plait.compile(BY_NAME[name].path, "nki")
    else:
        assert_matches_numpy(plait.compile(BY_NAME[name].path, "nki"), name, SIZES[name][0])


@pytest.mark.parametrize("name", ["rmsnorm", "stencil", "distances"])
def test_is_one_kernel(name):
    assert len(plait.compile(BY_NAME[name].path).kernels) == 1


@each
def test_as_windows_would_save_it(name, tmp_path):
    text = BY_NAME[name].path.read_text()
    saved = "\ufeff# Größe, 大小 ≥ 0\n" + text.replace("  ", "\t")
    path = tmp_path / "KERNEL.PLAIT"
    path.write_bytes(saved.replace("\n", "\r\n").encode())

    def without_places(listing):
        return re.sub(r'"[^"]*:\d+:\d+: ', '"', listing)

    assert without_places(plait.explain(path, "graph")) == without_places(
        plait.parse(text).to_text()
    )


def test_the_command_takes_a_kernel_and_its_graph(command, tmp_path):
    path, sizes = BY_NAME["rmsnorm"].path, ["--dim", "rows=3", "--dim", "n=50"]
    command("run", path, *sizes, "-o", "direct.npz")
    assert "all match" in command("check", path, *sizes).stdout
    assert "median" in command("bench", path, *sizes, "--runs", "2").stdout
    (tmp_path / "printed.plait").write_text(command("explain", path, "--stage", "graph").stdout)
    (tmp_path / "graph.json").write_text(plait.to_json(path))
    for copy in ("printed.plait", "graph.json"):
        command("run", copy, *sizes, "-o", "copy.npz")
        with np.load(tmp_path / "direct.npz") as direct, np.load(tmp_path / "copy.npz") as again:
            np.testing.assert_array_equal(again["y"], direct["y"])


def test_the_command_shows_a_mistake(command, tmp_path):
    (tmp_path / "bad.plait").write_text("kernel k(x: f32[n]) -> (y) {\n  y[i] = x[i] +\n}\n")
    message = command("run", "bad.plait", status=1).stderr
    assert message.endswith('bad.plait:3:1: expected an expression, but found "}"\n  }\n  ^\n')


def test_the_language_page():
    page = (Path(__file__).parents[3] / "docs/language.md").read_text()
    kernels = re.findall(r"```\n((?:#[^\n]*\n)*kernel .*?)```", page, re.DOTALL)
    assert len(kernels) >= 5
    for kernel in kernels:
        assert plait.parse(kernel).outputs
    scripts = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec("\n".join(scripts), {})
