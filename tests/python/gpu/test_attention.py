"""Attention is one kernel on a GPU, in each form that exporters write."""

import numpy as np
import onnx
import pytest

import plait
from support.graphs import build
from support.platforms import EMULATED, on

HEADER = '<ir_version: 10, opset_import: ["" : 23]>'
SCORES = "kt = Transpose<perm=[0, 1, 3, 2]>(k)  s = MatMul(q, kt)"
FORMS = {
    "plain": f"{SCORES}  p = Softmax(s)  y = MatMul(p, v)",
    "in f32": f"""{SCORES}  wide = Cast<to=1>(s)  w = Softmax(wide)  p = CastLike(w, q)
        y = MatMul(p, v)""",
    "guarded": f"""{SCORES}  w = Softmax(s)  bad = IsNaN(w)  zero = Constant<value_float=0.0>()
        fill = CastLike(zero, q)  p = Where(bad, fill, w)  y = MatMul(p, v)""",
    "written out": f"""{SCORES}  last = Constant<value_ints=[-1]>()  top = ReduceMax(s, last)
        d = Sub(s, top)  e = Exp(d)  total = ReduceSum(e, last)  p = Div(e, total)
        y = MatMul(p, v)""",
    "einsum": """s = Einsum<equation="bhid,bhjd->bhij">(q, k)  p = Softmax(s)
        y = Einsum<equation="bhij,bhjd->bhid">(p, v)""",
    "operator": "y = Attention<scale=1.0>(q, k, v)",
}
TYPES = {"float": np.float32, "float16": np.float16}


def model(form, element):
    keys = f"{element}[1, 2, n, 16]"
    return onnx.parser.parse_model(f"""{HEADER}
        g ({element}[1, 2, m, 16] q, {keys} k, {keys} v) => ({element}[1, 2, m, 16] y)
        {{ {FORMS[form]} }}""")


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("form", FORMS)
def test_it_is_one_kernel(form, element):
    (kernel,) = plait.compile(model(form, element), "cuda:sm_90").kernels
    assert ("mma_m16n8k16_f16" in kernel.source) == (element == "float16")


def test_exact_keeps_the_softmax_apart():
    assert len(plait.compile(model("plain", "float"), "cuda:sm_90", exact=True).kernels) == 3


@on(*EMULATED, "cuda")
def test_scores_may_exceed_the_largest_f16(target):
    random = np.random.default_rng(0)
    q, k, v = (random.integers(-200, 200, (1, 2, 20, 16)).astype(np.float16) for _ in range(3))
    scores = q.astype(np.float64) @ k.astype(np.float64).swapaxes(-1, -2)
    assert scores.max() > np.finfo(np.float16).max
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    expected = powers / powers.sum(-1, keepdims=True) @ v
    found = plait.compile(model("plain", "float16"), target, dims={"m": 20, "n": 20})(q, k, v)
    np.testing.assert_allclose(found, expected, atol=0.25)


@pytest.mark.parametrize("precision", ["f32", "tf32"])
@pytest.mark.parametrize(
    ("target", "depth", "width", "fits"),
    [
        ("cuda:sm_70", 192, 192, True),
        ("cuda:sm_70", 256, 128, False),
        ("cuda:sm_86", 752, 16, False),
        ("hip:gfx90a", 256, 256, True),
        ("hip:gfx90a", 384, 128, False),
    ],
)
def test_it_is_one_kernel_only_if_the_smallest_tiles_fit(target, depth, width, fits, precision):
    """A query takes more shared memory than a value, since the keys are as long."""
    inputs = f"float[1, 2, m, {depth}] q, float[1, 2, n, {depth}] k, float[1, 2, n, {width}] v"
    program = plait.compile(build(inputs, FORMS["plain"]), target, precision=precision)
    assert (len(program.kernels) == 1) == fits


def test_explain_shows_the_loops_that_the_fuser_found():
    fused = plait.explain(model("plain", "float"), target="cuda:sm_80")
    assert "as an online softmax over batch [k < 2], rows [k.1 < m], columns [k.2 < 16]" in fused
    assert "top, total, sum = fold(k.3 < n, " in fused
    apart = plait.explain(model("plain", "float"), target="cuda:sm_80", exact=True)
    assert (apart.count("as a tiled product"), apart.count("as a reduction")) == (2, 1)
