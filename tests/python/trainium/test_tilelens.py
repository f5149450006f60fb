"""The same text in an interpreter that others wrote: that of the package `tilelens`.

It knows ten instructions. So these kernels have no operand that is repeated down the partitions,
no mask and no padding, which need a shuffle, a select and a fill.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import plait
from support.graphs import build
from trainium.cases import ATTENTION, MATRIX, QKV, feeds_for


@pytest.fixture
def interpreter(monkeypatch):
    """Its one module, without the rest of its package, over a stand-in for AWS's enumerations."""
    folder = Path(importlib.util.find_spec("tilelens").origin).parent
    language = SimpleNamespace(float32="float32", float16="float16", bfloat16="bfloat16")
    isa = MagicMock(spec_set=[*INSTRUCTIONS, *ENUMERATIONS])
    isa.tensor_engine, isa.vector_engine = isa.engine.tensor, isa.engine.vector
    nki = SimpleNamespace(jit=lambda kernel: kernel, isa=isa, language=language)
    modules = {"nki": nki, "nki.isa": isa, "nki.language": language}
    for name in ["tilelens", "tilelens.utils", "tilelens.core", "tilelens.core.simulation"]:
        modules[name] = ModuleType(name)
        modules[name].__path__ = [str(folder.joinpath(*name.split(".")[1:]))]
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)

    loaded = importlib.import_module("tilelens.core.simulation.nki_beta2")
    loaded.nki_patch_lang()
    language.shared_hbm = language.hbm
    yield loaded
    del sys.modules[loaded.__name__]


INSTRUCTIONS = """activation dma_copy exponential nc_matmul nc_transpose reciprocal tensor_copy
    tensor_reduce tensor_scalar tensor_tensor""".split()  # noqa: SIM905
ENUMERATIONS = """dge_mode engine gpsimd_engine matmul_perf_mode nc_version oob_mode reduce_cmd
    scalar_engine tensor_engine vector_engine""".split()  # noqa: SIM905


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


MATMUL = (
    build("float[m, k] a, float[k, n] b", "p = MatMul(a, b) \n y = Relu(p)"),
    lambda a, b: np.maximum(a @ b, 0),
)
SOFTMAX = build(MATRIX, "y = Softmax(x)"), softmax
HEADS = (
    build(QKV, ATTENTION, scale=0.125),
    lambda q, k, v: softmax(q @ k.transpose(0, 2, 1) / 8) @ v,
)


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(
    ("model", "formula", "sizes"),
    [
        (*MATMUL, {"m": 200, "k": 300, "n": 700}),
        (*SOFTMAX, {"m": 129, "n": 2049}),
        (*SOFTMAX, {"m": 2, "n": 60_000}),
        (*HEADS, {"h": 2, "s": 130, "t": 257, "d": 64}),
    ],
    ids=["matmul", "softmax", "long softmax", "attention"],
)
def test_kernels_pass_in_tilelens(interpreter, model, formula, sizes, pinned):
    text = plait.explain(model, "source", target="nki", dims=sizes if pinned else None)
    module = {}
    exec(text, module)

    def interpret(kernel, *arrays):
        return kernel(*(interpreter.NDArray("hbm", value=a) for a in arrays)).data

    inputs = list(feeds_for(model, sizes).values())
    (found,) = module["run"]([], *inputs, launch=interpret)
    expected = formula(*(x.astype(np.float64) for x in inputs))
    assert np.linalg.norm(found - expected) <= 1e-5 * np.linalg.norm(expected)
