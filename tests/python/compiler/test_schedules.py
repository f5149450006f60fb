"""The CPU's bands, masks and scratch memory, where a kernel's shape is awkward for them."""

import re

import numpy as np
import pytest

import plait
from differential.trial import between_guards
from support.graphs import build, normal, outputs_of


def test_a_transposed_band_is_not_cut_by_a_condition_on_its_own_rows():
    body = "t = Transpose<perm = [1, 2, 0]>(x)  two = SequenceConstruct(t, t)"
    body += "  three = SequenceInsert(two, t, i)  rest = SequenceErase(three, j)"
    body += "  one = SequenceAt(rest, k)  y = Transpose<perm = [1, 0, 2]>(one)"
    x = normal(35, 3, 18)
    model = build("float[a, b, c] x, int64 i, int64 j, int64 k", body)
    [y] = outputs_of(model, x=x, i=np.array(-2), j=np.array(0), k=np.array(-1))
    np.testing.assert_array_equal(y, x.transpose(2, 1, 0))


@pytest.mark.parametrize("width", [0, 1, 7])
def test_a_border_of_one_byte_is_stored_under_a_mask(width):
    body = "left, right = Split<axis = 1>(x, sizes)  y = Pad(left, pads)"
    x = normal(2, 7) > 0
    model = build("bool[2, 7] x, int64[2] sizes", body, pads=[1, 1, 0, 1])
    [y] = outputs_of(model, x=x, sizes=np.array([width, 7 - width]))
    np.testing.assert_array_equal(y, np.pad(x[:, :width], [(1, 0), (1, 1)]))


def test_half_of_a_wide_masked_load_stays_masked_with_avx2():
    body = "top, y = MaxPool<kernel_shape = [3, 3], pads = [0, 2, 2, 1]>(x)"
    model, x = build("double[1, 2, 2, 3] x", body), normal(1, 2, 2, 3).astype("f8")
    y = plait.compile(model, "cpu:x86-64-v3", threads=1)(between_guards(x, at_start=False))
    np.testing.assert_array_equal(y, plait.evaluate(model, {"x": x})["y"])


def test_a_small_call_does_not_need_the_scratch_of_a_huge_one():
    body = "t = Tile(x, repeats)  d = SpaceToDepth<blocksize = 2>(t)"
    body += "  s = Sign(d)  c = CumSum<exclusive = 1, reverse = 1>(s, axis)  y = MatMul(c, w)"
    inputs = "bfloat16[1, 97, 11, 4] x, int64[4] repeats, bfloat16[1, 388, 4, 11] w"
    model = build(inputs, body, axis=0)
    lowered = plait.explain(model, "lowered", threads=1)
    lines = [
        int(n) for line in re.findall(r"let lines.*", lowered) for n in re.findall(r"\d+", line)
    ]
    assert 64 * max(lines) < 2**28


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize(("name", "dtype"), [("double", "f8"), ("float", "f4")])
@pytest.mark.parametrize("between", ["Identity", "Relu"])
@pytest.mark.parametrize(("rows", "width", "depth"), [(2, 31, 2), (6, 20, 8), (8, 50, 100)])
def test_a_product_reads_another_through_a_reshape(
    target, name, dtype, between, rows, width, depth
):
    x, v, w = (normal(*shape).astype(dtype) for shape in [(rows, 3), (3, width), (depth, 97)])
    body = f"p = MatMul(x, v)  q = {between}(p)  r = Reshape(q, shape)  y = MatMul(r, w)"
    model = build(f"{name}[{rows}, 3] x", body, v=v, w=w, shape=[-1, depth])
    first = np.maximum(x @ v, 0) if between == "Relu" else x @ v
    y = plait.compile(model, target, threads=1)(x)
    np.testing.assert_allclose(y, first.reshape(-1, depth) @ w, rtol=1e-4, atol=1e-4)
