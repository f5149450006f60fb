"""Open sizes that turn out far from what they were priced at."""

import numpy as np
import pytest

import plait
from differential.trial import between_guards
from support.graphs import assert_like_onnxruntime, assert_results, build, normal

TARGETS = ["cpu", "cpu:x86-64-v3"]
REDUCTIONS = {
    "y = ReduceSum<keepdims = 0>(x, last)": lambda x: x.sum(1),
    "y = ReduceMax<keepdims = 0>(x, last)": lambda x: x.max(1),
    "y = ArgMin<axis = 1, keepdims = 0>(x)": lambda x: x.argmin(1),
    "y = Softmax(x)": lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("body", REDUCTIONS)
def test_rows_of_any_length(target, body):
    program = plait.compile(build("float[n, m] x", body, last=[1]), target, threads=2)
    shapes = [(20_001, 1), (9_999, 3), (77, 8), (77, 9), (31, 16), (31, 17), (3, 4097), (1, 20_000)]
    for shape in shapes:
        x = normal(*shape)
        feeds = {"x": between_guards(x, at_start=False)}
        assert_results(program, feeds, REDUCTIONS[body](x.astype("f8")), atol=1e-3)


def test_a_products_rows_may_lie_along_any_axis():
    body = "h = MatMul(x, w)  r = Relu(h)  y = MatMul(r, v)"
    model = build("float[a, b, c, 24] x", body, w=normal(24, 80) / 5, v=normal(80, 40) / 9)
    sizes = [(1, 1, 1), (700, 1, 1), (1, 700, 1), (1, 1, 700), (50, 3, 2), (9, 11, 13), (2, 0, 3)]
    assert_like_onnxruntime(model, *(dict(zip("abc", each, strict=True)) for each in sizes))


def test_a_maps_elements_may_too():
    model = build("float[a, b, c] x, float[a, 1, c] z", "s = Add(x, z)  y = Softmax<axis = 1>(s)")
    sizes = [(9000, 1, 1), (1, 9000, 1), (1, 1, 9000), (3000, 2, 3), (21, 22, 23)]
    assert_like_onnxruntime(model, *(dict(zip("abc", each, strict=True)) for each in sizes))


def test_either_operand_may_broadcast_along_the_vectors():
    model = build("float[a, b] x, float[c, d] z", "y = Sub(x, z)")
    sizes = [(5, 70, 5, 70), (5, 1, 5, 70), (5, 70, 1, 1), (1, 70, 5, 1), (5, 1, 5, 1)]
    assert_like_onnxruntime(model, *(dict(zip("abcd", each, strict=True)) for each in sizes))


def test_a_concat_of_many_lengths_from_data_has_a_short_size():
    classes = range(20)
    body = "".join(
        f"is{c} = Equal(labels, c{c})  part{c} = Compress<axis = 0>(x, is{c})  " for c in classes
    )
    body += f"y = Concat<axis = 0>({', '.join(f'part{c}' for c in classes)})"
    model = build("float[n, 3] x, int64[n] labels", body, **{f"c{c}": c for c in classes})
    program = plait.compile(model)
    assert program.outputs[0].shape[0].count("+") < 8
    for count in (0, 7, 500):
        x, labels = normal(count, 3), np.random.default_rng(0).integers(0, 20, count)
        assert_results(program, {"x": x, "labels": labels}, x[labels.argsort(kind="stable")])


def test_halves_are_compared_in_vectors():
    model = build("float16[n, 64] x", "y = ReduceMax(x, last)", last=[1])
    assert "vucomiss" not in plait.explain(model, "assembly", target="cpu:x86-64-v4")


@pytest.mark.parametrize("columns", [4, 16, 20, 70])
@pytest.mark.parametrize("parts", ["p, z", "z, p"])
def test_a_narrow_product_is_part_of_a_row_of_open_length(columns, parts):
    model = build(
        f"float[n, k] a, float[2, 1, k, {columns}] b, float[2, 1, n, n] z",
        f"p = MatMul(a, b)  y = Concat<axis = -1>({parts})",
    )
    assert_like_onnxruntime(model, {"n": 16, "k": 2}, {"n": 3, "k": 5}, {"n": 300, "k": 40})


def test_a_check_that_must_fail_at_one_size_fails_only_there():
    """The product has code of its own for one column."""
    body = """p = Gemm<transB = 1>(a, b)  rows = Unsqueeze(p, first)  lengths = Add(one, one)
        y = ReverseSequence<batch_axis = 0, time_axis = 1>(rows, lengths)"""
    model = build("float[n, 2] a, float[n, 2] b", body, first=[0], one=[1])
    assert_like_onnxruntime(model, {"n": 2}, {"n": 30})
    with pytest.raises(plait.InputError, match="length is 2"):
        plait.compile(model)(normal(1, 2), normal(1, 2))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_deep_narrow_product_is_shared_by_its_depth(target, is_transposed):
    first = "float[n, 9] a" if is_transposed else "float[9, n] a"
    model = build(f"{first}, float[n, 20] b", f"y = Gemm<transA = {int(is_transposed)}>(a, b)")
    assert "/ 512" in plait.explain(model, "fused", target=target, threads=2)
    program = plait.compile(model, target, threads=2)
    for depth in (0, 1, 511, 512, 513, 1024, 5000):
        a, b = normal(9, depth), normal(depth, 20)
        feeds = {"a": a.T.copy() if is_transposed else a, "b": between_guards(b, at_start=False)}
        assert_results(program, feeds, a.astype("f8") @ b, atol=1e-3)


def test_an_open_axis_may_be_fixed_further_on():
    body = """p = AveragePool<kernel_shape = [2, 1, 1], pads = [0, 0, 0, 1, 0, 0]>(x)
              sizes = Shape<start = 2>(x)  n = Shape<end = 1>(x)
              shape = Concat<axis = 0>(n, two, sizes)  y = Reshape(p, shape)"""
    model = build("float[n, c, h, w, 7] x", body, two=[2, 1])
    x = normal(1, 2, 2, 1, 7)
    expected = np.stack([x.mean(2), x[:, :, 1]], 2)[:, :, None]
    assert_results(plait.compile(model, threads=1), {"x": x}, expected, atol=1e-6)


@pytest.mark.parametrize("threads", [2, 5])
def test_tiles_are_cut_further_for_idle_threads(threads):
    model = build(
        "float[1, 32, h, w] x", "y = Conv<strides = [2, 2]>(x, k)", k=normal(48, 32, 3, 3)
    )
    program = plait.compile(model, threads=threads)
    for height, width in [(3, 3), (5, 19), (13, 3), (17, 17), (40, 11)]:
        x = normal(1, 32, height, width)
        assert_results(program, {"x": x}, plait.evaluate(model, {"x": x})["y"], atol=1e-3)
