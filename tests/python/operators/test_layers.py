"""Pools, normalisations, losses and mixtures of experts, at their edges."""

import numpy as np
import pytest

import plait
from support.graphs import assert_like_onnxruntime, assert_results, build, normal

IMAGES = [{"n": 1, "h": 4, "w": 5}, {"n": 2, "h": 9, "w": 22}]


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_indices_pick_the_first_of_equals(order):
    window = "kernel_shape=[3, 2], strides=[2, 2], dilations=[1, 2], pads=[1, 0, 1, 1], ceil_mode=1"
    body = f"r = Round(x)  y, i = MaxPool<{window}, storage_order={order}>(r)"
    assert_like_onnxruntime(build("float[n, 3, h, w] x", body, "y, i"), *IMAGES)


def test_max_pool_indices_skip_padding_and_find_nan():
    body = "y, i = MaxPool<kernel_shape=[2], strides=[2], pads=[1, 0]>(x)"
    program = plait.compile(build("float[1, 1, 5] x", body, "y, i"))
    x = np.float32([[[-np.inf, 7, np.nan, -np.inf, -np.inf]]])
    assert_results(program, {"x": x}, [[[-np.inf, np.nan, -np.inf]]], np.int64([[[0, 2, 3]]]))


@pytest.mark.parametrize(
    "body",
    [
        "y = LpPool<p=3, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 0, 1], ceil_mode=1>(x)",
        "y = GlobalLpPool<p=1>(x)",
        "y = LRN<size=3, alpha=0.5, beta=0.6, bias=2.0>(x)",
    ],
)
def test_norms(body):
    assert_like_onnxruntime(build("float[n, 5, h, w] x", body), *IMAGES)


def test_powers_may_overflow_the_type_of_a_norm():
    program = plait.compile(build("float16[1, 1, 2] x", "y = GlobalLpPool(x)"))
    assert_results(program, {"x": np.float16([[[3000, -4000]]])}, [[[5000]]])


def test_an_even_response_window_leans_forward():
    program = plait.compile(build("float[1, 3] x", "y = LRN<size=2, alpha=2.0, beta=1.0>(x)"))
    assert_results(program, {"x": np.float32([[1, 2, 3]])}, [[1 / 6, 2 / 14, 3 / 10]])


def test_statistics_survive_a_large_mean():
    body = """y = MeanVarianceNormalization<axes=[0, 2]>(x)
              z, mean, var = BatchNormalization<training_mode=1>(x, one, zero, zero, one)"""
    model = build("float[n, 2, 32] x", body, "y, z, mean, var", one=[1.0, 1.0], zero=[0.0, 0.0])
    x = np.float32(np.round(4 * normal(2, 2, 32)) / 4 + [[1000], [-900]])
    mean, var = x.mean((0, 2), np.float64), x.var((0, 2), np.float64)
    y = (x - mean[:, None]) / np.sqrt(var[:, None])
    assert_results(plait.compile(model), {"x": x}, y, y, 0.1 * mean, 0.9 + 0.1 * var)


def test_batch_norm_with_statistics_for_each_cell():
    lists = {name: 1 + np.abs(normal(3, 4, seed=ord(name))) for name in "sbmv"}
    body = "y = BatchNormalization<spatial=0>(x, s, b, m, v)"
    assert_like_onnxruntime(build("float[n, 3, 4] x", body, opset=7, **lists), {"n": 2})


def test_causal_conv_carries_its_state_across_chunks():
    w, x = normal(3, 1, 3), normal(2, 3, 30)
    body = 'y, next = CausalConvWithState<dilation=2>(x, w, "", state)'
    model = build("float[2, 3, n] x, float[2, 3, 4] state", body, "y, next", opset=29, w=w)
    program = plait.compile(model)
    state, chunks = np.zeros((2, 3, 4), np.float32), []
    for chunk in np.split(x, [1, 1, 4], axis=2):
        y, state = program(chunk, state)
        chunks.append(y)
    padded = np.pad(x, [(0, 0), (0, 0), (4, 0)])
    expected = sum(padded[..., 2 * k : 2 * k + 30] * w[:, :, k] for k in range(3))
    np.testing.assert_allclose(np.concatenate(chunks, 2), expected, atol=1e-5)


def test_grouped_matmul():
    w, bias = normal(3, 19, 5), normal(3, 19)
    body = "y = GroupedMatMul<transB=1>(x, w, i, bias)"
    program = plait.compile(build("float[m, 5] x, int64[m, 2] i", body, opset=29, w=w, bias=bias))
    with pytest.raises(plait.InputError, match=r'GroupedMatMul "y".*group -1 is out of range'):
        program(normal(1, 5), np.int64([[0, -1]]))
    for m in (0, 1, 7):
        x, i = normal(m, 5), np.arange(2 * m).reshape(m, 2) % 3
        assert_results(program, {"x": x, "i": i}, np.einsum("mk,msnk->msn", x, w[i]) + bias[i])


def test_cross_entropy_of_extreme_and_ignored_scores():
    body = "y = SoftmaxCrossEntropyLoss<ignore_index=-100>(x, labels, w)"
    program = plait.compile(build("float[n, 3] x, int64[n] labels", body, w=[1.0, 2.0, 3.0]))
    x = np.float32([[300, 100, -np.inf], [-np.inf] * 3, [-400, -400, -400]])
    for label in (3, -1):
        with pytest.raises(plait.InputError, match=f"class {label} is out of range: there are 3"):
            program(x, np.int64([0, 0, label]))
    expected = (2 * 200 + 3 * np.log(3)) / 5
    assert_results(program, {"x": x, "labels": np.int64([1, -100, 2])}, expected)
    assert_results(program, {"x": x[:0], "labels": np.int64([])}, np.nan)
