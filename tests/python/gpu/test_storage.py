"""What a GPU's kernels leave in memory for each other."""

import json
import re

import numpy as np

import plait
from support.graphs import build, normal
from support.platforms import EMULATED, on

BLOCK = "p = MatMul(x, v)  h = Relu(p)  q = MatMul(h, w)  y = Add(q, h)"
V, W = (normal(16, 16, seed=seed).astype(np.float16) for seed in (1, 2))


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


def test_a_sum_that_is_not_split_has_no_partial_results():
    model = build("float[m, k] a, float[k, n] b", "y = MatMul(a, b)")
    feeds = {"a": np.zeros((4096, 64), np.float32), "b": np.zeros((64, 4096), np.float32)}
    report = json.loads(plait.report(model, feeds, target="cuda:sm_90").json)
    assert sum(buffer["bytes"] for buffer in report["memory"]["buffers"]) == 0
