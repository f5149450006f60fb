"""What a GPU's kernels leave in memory for each other."""

import json
import re

import numpy as np

import plait
from support.graphs import assert_results, build, normal
from support.platforms import EMULATED, on

BLOCK = "p = MatMul(x, v)  h = Relu(p)  q = MatMul(h, w)  y = Add(q, h)"
V, W = (normal(16, 16, seed=seed).astype(np.float16) for seed in (1, 2))
WIDTHS = {"u": 32, "v": 16, "w": 16}


def types_written_first(model, **options):
    source = plait.compile(model, "cuda:sm_90", **options).kernels[0].source
    return sorted(re.findall(r"^    (\w+)\* t_\d+,", source, re.MULTILINE))


def test_a_residual_is_stored_once_if_the_model_has_it_narrow():
    assert types_written_first(build("float16[8, 16] x", BLOCK, v=V, w=W)) == ["f16"]


def test_precision_does_not_round_a_residual():
    block = BLOCK.replace("p = MatMul(x, v)  h = Relu(p)", "h = Exp(x)")
    model = build("float[8, 16] x", block, w=W.astype(np.float32))
    assert types_written_first(model, precision="f16") == ["f16", "float"]


@on(*EMULATED, "cuda")
def test_a_narrow_residual_is_rounded_as_the_model_says(target):
    x = normal(8, 16).astype(np.float16)
    h = np.maximum(x.astype(np.float64) @ V, 0).astype(np.float16).astype(np.float64)
    found = plait.compile(build("float16[8, 16] x", BLOCK, v=V, w=W), target)(x)
    np.testing.assert_array_max_ulp(found, (h @ W + h).astype(np.float16), 1)


@on("pocl", "oclgrind", *EMULATED, "cuda")
def test_three_products_of_one_operand(target):
    weights = {name: normal(32, width, seed=n) for n, (name, width) in enumerate(WIDTHS.items())}
    body = "a = MatMul(x, u)  b = MatMul(x, v)  c = MatMul(x, w)"
    program = plait.compile(build("float[m, 32] x", body, "a, b, c", **weights), target)
    for x in (normal(5, 32), normal(40, 32)):
        assert_results(program, {"x": x}, *(x @ w for w in weights.values()))


def test_a_sum_that_is_not_split_has_no_partial_results():
    model = build("float[m, k] a, float[k, n] b", "y = MatMul(a, b)")
    feeds = {"a": np.zeros((4096, 64), np.float32), "b": np.zeros((64, 4096), np.float32)}
    report = json.loads(plait.report(model, feeds, target="cuda:sm_90").json)
    assert sum(buffer["bytes"] for buffer in report["memory"]["buffers"]) == 0
