"""Each machine's list of passes, and printing the graph after any of them."""

import re
from itertools import pairwise

import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.masks import HEADS, MASKED

MANY = [f"x{n}" for n in range(200)]
MODELS = [
    build("float16[n,1,8] x, float16[n,1,8] z", "p = Mul(x, z)  y = ReduceSum(p, last)", last=[2]),
    build("float[1,64,28,28] x", "y = Conv<pads=[1,1,1,1]>(x, w)", w=normal(64, 64, 3, 3)),
    build("float[1,8,9,9] x", "y = Conv<group=2>(x, w)", w=normal(8, 4, 3, 3)),
    build("float[1,32,20,20] x", "y = Conv(x, w)", w=normal(3, 32, 3, 3)),
    build("float[1,64,9] x", "y = Conv<dilations=[4], pads=[4,4]>(x, w)", w=normal(16, 64, 3)),
    build("float[m,n] s, float[n,16] v", "p = Softmax(s)  y = MatMul(p, v)"),
    build(HEADS + ", float[n,m] mask", MASKED),
    build("uint8[m,64] x", "y = MatMulInteger(x, w)", w=np.ones((64, 32), np.int8)),
    build("uint8[n] x", "f = Cast<to=1>(x)  t = Tanh(f)  s = Exp(t)  y = Cast<to=2>(s)"),
    build("float[1000000] x", "y = ReduceSum(x)"),
    build("float[m] x, float[n] z", "s = Add(x, z)  y = CumSum(s, axis)", axis=0),
    build("float[n] x", "y = NonZero(x)"),
    build("int64[n] at", "y = Gather(table, at)", table=normal(9, 8)),
    build(
        "float[4,m,8] x, float[4,8,8] v",
        """h = MatMul(x, v)  t = Transpose<perm=[1,0,2]>(h)  f = Flatten(t)
        y = Gemm<transB=1>(f, w)""",
        w=normal(16, 32),
    ),
    plait.parse(
        f"""kernel k({", ".join(f"{x}: f32[4]" for x in MANY)}) -> (y) {{
            y[i] = {" + ".join(f"{x}[i]" for x in MANY)}
        }}"""
    ),
]
FOUR_BITS = build(
    "float[m,64] x",
    "y = com.microsoft.MatMulNBits<K=64, N=8, block_size=32, accuracy_level=4>(x, w, scales)",
    w=np.arange(256, dtype=np.uint8).reshape(8, 2, 16),
    scales=normal(8, 2),
)
FOUR_BITS.opset_import.add(domain="com.microsoft", version=1)


def without_numbering(text):
    """Every pass makes its tensors anew, and so gives them other numbers."""
    numbers = {}
    return re.sub(r"%[a-z]\d+", lambda name: f"%{numbers.setdefault(name[0], len(numbers))}", text)


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90", "nki"])
def test_every_pass_changes_some_model(target):
    names = plait.passes(target)
    assert len(set(names)) == len(names)
    fired = set()
    for model in MODELS:
        try:
            texts = [plait.explain(model, after=name, target=target, threads=2) for name in names]
        except plait.UnsupportedError:
            assert target == "nki"
            continue
        assert texts[-1] == plait.explain(model, "optimized", target=target, threads=2)
        changes = (a != b for a, b in pairwise(map(without_numbering, texts)))
        fired |= {name for name, changed in zip(names[1:], changes, strict=True) if changed}
    assert fired == set(names[1:])
    # The first has no pass before it to differ from.
    model, sign = (FOUR_BITS, "round(") if names[0] == "quantize" else (MODELS[0], "f32(x[")
    assert sign in plait.explain(model, after=names[0], target=target)


def test_the_command_prints_the_graph_after_a_pass(command, save):
    path = save(MODELS[1])
    assert "guarded(" not in command("explain", path, "--after", "integers").stdout
    assert "guarded(" in command("explain", path, "--after", "winograd").stdout
    refusal = command("explain", path, "--after", "winograd", "--target", "nki", status=1).stderr
    assert 'nki has no pass "winograd"; expected one of widen, ' in refusal


def test_a_variant_is_printed_for_its_inputs():
    model = build("float[2,3] x, int64[1] axes", "y = ReduceSum(x, axes)")
    inputs = {"x": normal(2, 3), "axes": np.array([1])}
    assert "k0 < 3" in plait.explain(model, after="normalize", inputs=inputs)
