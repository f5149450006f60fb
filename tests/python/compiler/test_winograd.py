"""Winograd's algorithm for convolutions: its error bound, its edges and its off switch."""

import ml_dtypes
import numpy as np
import pytest

import plait
from compiler.convolutions import (
    assert_like_the_plain_sum,
    convolution,
    has_shortcut,
    in_double,
    normal,
)


def assert_within_bound(program, x, weights, pad):
    y, expected = program(x), in_double(x, weights, pad)
    assert np.linalg.norm(y - expected) <= 1e-5 * np.linalg.norm(expected)
    assert_like_the_plain_sum(y, x, weights, pad)


@pytest.mark.parametrize(
    ("shape", "outputs", "pad"),
    [
        ((1, 64, 56, 56), 64, 1),
        ((2, 67, 13, 22), 75, 1),
        ((1, 48, 31, 18), 80, 0),
        ((2, 256, 7, 7), 256, 1),
        ((1, 512, 7, 7), 512, 1),  # Few tiles and many weights: this takes F(2, 3).
        ((1, 256, 14, 14), 256, 1),  # With AVX-512, each axis has a scheme of its own.
        ((1, 64, 10, 15), 64, 2),
    ],
)
def test_the_error_is_within_its_bound(shape, outputs, pad):
    weights = normal(outputs, shape[1], 3, 3)
    model = convolution(",".join(map(str, shape)), weights, pad)
    assert has_shortcut(model, threads=2)
    assert_within_bound(plait.compile(model, threads=2), normal(*shape), weights, pad)


def test_one_program_serves_every_image_size():
    weights = normal(64, 64, 3, 3)
    model = convolution("n,64,h,w", weights, 1)
    assert has_shortcut(model)
    program = plait.compile(model)
    for n, h, w in [(1, 1, 1), (2, 4, 5), (1, 33, 2), (3, 18, 27), (0, 8, 8)]:
        assert_within_bound(program, normal(n, 64, h, w), weights, 1)


def test_exact_keeps_an_infinity_to_its_own_windows():
    weights = np.abs(normal(64, 64, 3, 3))
    model = convolution("1,64,16,16", weights, 1)
    assert not has_shortcut(model, exact=True)
    x = normal(1, 64, 16, 16)
    x[0, 0, 5, 5] = np.inf
    y = plait.compile(model, exact=True)(x)
    assert np.array_equal(np.isfinite(y), np.isfinite(in_double(x, weights, 1)))


def test_operands_rounded_to_bf16_may_take_it_too():
    weights, x = normal(128, 128, 3, 3), normal(1, 128, 40, 40)
    model = convolution("1,128,40,40", weights, 1)
    assert has_shortcut(model, target="cpu:zen4", threads=2, precision="bf16")
    y = plait.compile(model, threads=2, precision="bf16")(x)
    assert_like_the_plain_sum(y, *(a.astype(ml_dtypes.bfloat16).astype("f4") for a in (x, weights)))
