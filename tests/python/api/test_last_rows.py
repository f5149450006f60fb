"""`last_row_only`: outputs that are cut down to one row, with the work that only the rest need."""

import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.processes import through_pickle

WEIGHTS = {"w": normal(8, 8), "head": normal(8, 999), "one": 1}


def cut(whole, names):
    return {name: y[..., -1:, :] if name in names else y for name, y in whole.items()}


@pytest.mark.parametrize("names", [["y"], ["y", "h"], ["h"]])
@pytest.mark.parametrize(
    "middle",
    [
        "h = Relu(k)",
        "h = Softmax<axis=1>(k)",
        "h = CumSum(k, one)",
        "h = Concat<axis=1>(k, x)",
        "h = Transpose<perm=[1, 0, 2]>(k)",
        "h = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(x, k, k)",
    ],
)
def test_the_row_is_that_of_the_whole_output(middle, names):
    body = f"k = MatMul(x, w)  {middle}  y = MatMul(h, head)"
    model = build("float[b, n, 8] x", body, "y, h, k", opset=23, **WEIGHTS)
    program = plait.compile(model, last_row_only=names)
    for rows in (1, 19):
        feeds = {"x": normal(2, rows, 8)}
        expected = cut(plait.evaluate(model, feeds), names)
        for name, found in program.run(feeds).items():
            np.testing.assert_allclose(found, expected[name], 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize("names", [["y"], ["y", "z"]])
def test_only_what_every_row_feeds_is_computed_for_every_row(names):
    body = """k = MatMul(x, w)  a = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(x, k, k)
              wide = MatMul(a, head)  y = Softmax(wide)  z = Neg(wide)"""
    model = build("float[1, n, 8] x", body, ", ".join(names), opset=23, **WEIGHTS)

    def operations(rows, **options):
        kernels = plait.report(model, hints={"n": rows}, **options).data["kernels"]
        return sum(kernel["operations"] for kernel in kernels)

    each_row = (
        operations(2000, last_row_only=names) - operations(1000, last_row_only=names)
    ) / 1000
    assert 2 * 8 * 8 <= each_row < 999 < operations(1000) / 1000


def test_a_kernel_a_pickle_and_the_command_have_it_too(save, command):
    kernel = plait.parse("kernel twice(x: f32[n, 3]) -> (y) { y[i, j] = x[i, j] + x[0, j] }")
    program = through_pickle(plait.compile(kernel, last_row_only=["y"]))
    x = normal(4, 3)
    assert program.outputs[0].shape == (1, 3)
    np.testing.assert_array_equal(program(x), x[-1:] + x[0])
    path = save(build("float[5, 3] x", "y = Neg(x)"))
    assert "f32[1, 3]" in command("run", path, "--last-row-only", "y").stdout


def test_an_output_must_have_a_last_row():
    model = build("float[n, 3] x", "y = Neg(x)  total = ReduceSum<keepdims=0>(x)", "y, total")
    with pytest.raises(plait.InputError, match=r'no output "totl" .* nearest names are "total"'):
        plait.compile(model, last_row_only=["totl"])
    with pytest.raises(plait.InputError, match=r'"total" is f32\[\], and needs two axes'):
        plait.compile(model, last_row_only=["total"])
    with pytest.raises(plait.InputError, match='"y" must have a last row'):
        plait.compile(model, last_row_only=["y"])(normal(0, 3))
