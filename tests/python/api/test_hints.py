"""The sizes at which open ones are priced: guessed from the graph, or given as hints."""

import numpy as np
import pytest

import plait
from support.graphs import assert_like_onnxruntime, build, normal


def audio():
    """A frame for each 320 samples."""
    return build(
        "float[batch, 1, samples] x",
        "a = Conv<strides=[20]>(x, first)  y = Conv<strides=[16]>(a, second)",
        first=normal(16, 1, 40),
        second=normal(64, 16, 32),
    )


def typical(model, **options):
    return plait.report(model, **options).data["sizes"]


def test_audio_is_long_enough_to_have_frames():
    sizes = typical(audio())
    assert sizes["batch"] == 1 and 64 <= sizes["samples"] // 320 < 256


def test_an_image_is_large_enough_for_its_coarsest_level():
    model = build("float[b, 3, h, w] x", "y = Conv<strides=[64, 64]>(x, k)", k=normal(8, 3, 2, 2))
    assert typical(model) == {"b": 1, "h": 512, "w": 512}


def test_the_rows_of_a_product_are_no_batch():
    assert min(typical(build("float[m, k] a, float[k, n] b", "y = MatMul(a, b)")).values()) >= 64


def test_a_sequence_of_tokens_is_as_it_was_first_guessed():
    model = build("float[b, n, 512] x", "y = MatMul(x, w)", w=normal(512, 512))
    assert typical(model) == {"b": 1, "n": 128}


def test_a_size_that_no_guess_makes_large_changes_none():
    body = "y = MatMul(x, w)  z = Slice(y, zero, four, one)"
    model = build(
        "float[b, n, 512] x", body, "y, z", w=normal(512, 512), zero=[0], four=[4], one=[1]
    )
    assert typical(model) == {"b": 1, "n": 128}


def test_a_hint_stands_and_every_size_is_still_served():
    assert typical(audio(), hints={"samples": 700, "batch": 3}) == {"samples": 700, "batch": 3}
    kernel = plait.parse("kernel f(x: f32[n]) -> (y) {\n hint n = 5\n y[i] = -x[i]\n}")
    assert typical(kernel, hints={"n": 80000}) == {"n": 80000}
    for hint in (0, 1, 10**9):
        program = plait.compile(audio(), hints={"samples": hint})
        for samples in (660, 20000):
            x = normal(2, 1, samples)
            np.testing.assert_allclose(program(x), plait.compile(audio())(x), atol=1e-2)
    assert_like_onnxruntime(
        build("float[m, k] a, float[k, n] b", "y = MatMul(a, b)"), {"m": 1, "k": 3, "n": 2}
    )


def test_a_hint_must_name_a_size(command, save):
    for model in (audio(), plait.parse("kernel f(x: f32[samples]) -> (y) { y[i] = -x[i] }")):
        with pytest.raises(plait.InputError, match='no input has a size named "sample"'):
            plait.compile(model, hints={"sample": 5})
    printed = command("explain", save(audio()), "--hint", "samples=80000", "--json").stdout
    assert '"samples": 80000' in printed


@pytest.mark.parametrize("after", ["y = Relu(p)", "y = Pad(p, border)", "y = Softmax(p)"])
def test_a_product_with_every_size_open_takes_any_shape(after):
    """One row, one column, a few of either and a narrow last panel each have their own code."""
    model = build(
        "float[m, k] a, float[k, n] b", f"p = MatMul(a, b)  {after}", border=[300, 1, 2, 1]
    )
    rows, columns = (1, 2, 12, 13, 300), (1, 2, 16, 17, 33, 64, 65, 97, 5000)
    sizes = [{"m": m, "k": k, "n": n} for m in rows for n in columns for k in (1, 9)]
    assert_like_onnxruntime(model, *sizes)
    a, b = normal(1, 700), normal(700, 70)
    plain = plait.compile(build("float[m, k] a, float[k, n] b", "y = MatMul(a, b)"))
    for left, right in [(a, b), (b.T, a.T), (b.T, b[:, :20]), (a[:, :0], b[:0]), (a[:0], b[:, :1])]:
        np.testing.assert_allclose(plain(left, right), left @ right, atol=1e-3)
