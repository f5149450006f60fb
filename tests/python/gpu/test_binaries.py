"""The cache, pickles and libraries keep what the vendor's compiler has built."""

import os
import pickle
from unittest.mock import patch

import numpy as np
import onnx
import pytest

import plait
from support.graphs import assert_results, build, normal
from support.platforms import EMULATED, MOCKS, REAL, Mock, in_new_process, on

W, X = normal(6, 5), normal(3, 6)
LAYER = build("float[n, 6] x", "p = MatMul(x, w)  y = Softmax(p)", w=W)
# Its axes are known only from a call.
SUM = build("float[3, 6] x, int64[1] axes", "y = ReduceSum(x, axes)")


def assert_right(program):
    assert_results(program, {"x": X}, np.exp(X @ W) / np.exp(X @ W).sum(1, keepdims=True))


def assert_sums(program):
    assert_results(program, {"x": X, "axes": np.array([1])}, X.sum(1, keepdims=True))


def start_twice(target, folder, between=lambda: None):
    """By each way of storing, with and without a variant."""
    settings = {"PLAIT_CACHE_DIR": str(folder / "cache"), "PLAIT_CACHE_SIZE": "1G"}
    cases = {"layer": (LAYER, assert_right), "sum": (SUM, assert_sums)}
    with patch.dict(os.environ, settings):
        for name, (model, check) in cases.items():
            onnx.save(model, folder / f"{name}.onnx")
            program = plait.compile(folder / f"{name}.onnx", target)
            check(program)
            program.save(folder / f"{name}.so")
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(program))
        between()
        for name, (_, check) in cases.items():
            check(cached := plait.compile(folder / f"{name}.onnx", target))
            assert cached.cache_hits == 1
            check(plait.load(folder / f"{name}.so"))
            check(pickle.loads((folder / f"{name}.pickle").read_bytes()))


@on(*EMULATED)
def test_a_second_start_compiles_nothing(target, tmp_path):
    mock, counts = Mock(target), []
    start_twice(target, tmp_path, lambda: counts.append(mock["compile"]))
    assert counts == [mock["compile"]]


@on("pocl", *REAL)
def test_a_real_driver_loads_its_binaries(target, tmp_path):
    start_twice(target, tmp_path)
    library = (tmp_path / "layer.so").read_bytes()
    assert b"\x7fELF" in library[4:] or b"BC\xc0\xde" in library


def save_for(target, path):
    plait.compile(LAYER, target).save(path)
    plait.compile(SUM, target).save(path.with_stem("sum"), calls=[{"x": X, "axes": np.array([1])}])


def load_and_count(target, path):
    assert_right(plait.load(path))
    assert_sums(plait.load(path.with_stem("sum")))
    return Mock(target)["compile"]


def test_a_library_needs_no_compiler(tmp_path):
    in_new_process("emulated-hip", save_for, tmp_path / "m.so")
    drivers_alone = {"PLAIT_LIBRARY_PATH": MOCKS / "drivers"}
    assert in_new_process("emulated-hip", load_and_count, tmp_path / "m.so", **drivers_alone) == 0


def save_for_ampere(target, path):
    save_for("cuda:sm_80", path)


def test_another_device_compiles_the_source(tmp_path):
    path = tmp_path / "m.so"
    in_new_process("emulated-cuda", save_for_ampere, path, PLAIT_MOCK_ARCHITECTURE="sm_80")
    assert in_new_process("emulated-cuda", load_and_count, path) > 0


@pytest.mark.parametrize("after", [0, 1])
@on("emulated-cuda")
def test_so_does_a_driver_that_refuses_a_binary(target, after):
    mock, stored = Mock(target), pickle.dumps(plait.compile(LAYER, target))
    before = mock["compile"]
    mock.inject("cuModuleLoadData", 200, after)
    assert_right(pickle.loads(stored))
    assert mock["compile"] > before
