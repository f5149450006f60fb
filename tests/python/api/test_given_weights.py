"""`plait.with_weights`: weights by name, in place of a model's constants or inputs."""

import pickle

import numpy as np
import onnx
import pytest

import plait
from support.graphs import assert_results, build, normal

X, W, OTHER = normal(5, 64), normal(64, 48), normal(64, 48, seed=1)
KERNEL = """
kernel dense(x: f32[rows, k], w: f32[k, n]) -> (y) {
  const bias: f32[1] = [1]
  y[i, j] = sum(p, x[i, p] * w[p, j]) + bias[0]
}"""


def dense():
    return build("float[rows, 64] x", "y = MatMul(x, w)", w=W)


def assert_uses(program, w, bias=0):
    assert_results(program, {"x": X}, X @ w + bias, atol=1e-4)


def test_a_weight_replaces_an_initializer_as_it_was_when_given():
    given = OTHER.T.copy()
    model = plait.with_weights(dense(), {"w": given.T})
    given[:] = 0
    assert_uses(plait.compile(model), OTHER)
    assert_uses(plait.compile(plait.with_weights(model, {"w": W})), W)
    assert all(result.matches for result in plait.check(model, {"x": X}))


def test_or_an_input_which_is_then_packed_like_any_constant():
    model = build("float[rows, k] x, float[k, n] w", "y = MatMul(x, w)")
    program = plait.compile(plait.with_weights(model, {"w": W}))
    assert [tensor.name for tensor in program.inputs + program.defaults] == ["x"]
    assert program.outputs[0].shape == ("rows", 48)
    assert_uses(program, W)


def test_or_a_kernels_parameter_or_constant():
    graph = plait.with_weights(plait.parse(KERNEL), {"w": W})
    assert [tensor.shape for tensor in graph.inputs] == [("rows", 64)]
    assert_uses(plait.compile(graph), W, 1)
    both = plait.with_weights(graph, {"bias": np.float32([3])})
    for same in (both, plait.parse(both.to_text()), pickle.loads(pickle.dumps(both))):
        assert_uses(plait.compile(same), W, 3)


def test_external_data_that_is_replaced_need_not_exist(tmp_path):
    onnx.save(dense(), tmp_path / "m.onnx", save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()
    assert_uses(plait.compile(plait.with_weights(tmp_path / "m.onnx", {"w": OTHER})), OTHER)


def test_a_pickled_program_compiles_its_variants_with_them():
    model = dense()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    program = plait.compile(plait.with_weights(model, {"w": OTHER}))
    assert_uses(pickle.loads(pickle.dumps(program)), OTHER)


def test_they_reach_the_disk_only_if_asked_and_then_are_part_of_the_key(save, cache):
    path = save(dense())
    plait.compile(plait.with_weights(path, {"w": OTHER}))
    assert not cache.exists()
    for w, hits in [(OTHER, 0), (2 * OTHER, 0), (OTHER, 1)]:
        program = plait.compile(plait.with_weights(path, {"w": w}), cache=True)
        assert program.cache_hits == hits
        assert_uses(program, w)
    assert_uses(plait.compile(path), W)


def test_what_the_compiler_assumes_of_weights_is_of_those_that_are_given():
    """Winograd's form is only for weights that pass its test."""
    even = normal(64, 64, 3, 3)
    model = build("float[1, 64, 28, 28] x", "y = Conv<pads=[1, 1, 1, 1]>(x, w)", w=even)
    assert "guarded(" in plait.explain(model, "optimized")
    assert "guarded(" not in plait.explain(
        plait.with_weights(model, {"w": even.round()}), "optimized"
    )


@pytest.mark.parametrize("model", [dense, lambda: plait.parse(KERNEL.replace("k, n", "64, 48"))])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"ww": W}, 'no weight or input named "ww"; the nearest names are "w"'),
        ({"w": W.T}, r'weight "w" must be f32\[64, 48\], but it is f32\[48, 64\]'),
        ({"w": W[0]}, r"must be f32\[64, 48\], but it is f32\[48\]"),
        ({"w": W.astype("f8")}, r"but it is f64\[64, 48\]"),
        ({"w": [1.0]}, 'weight "w" must be an array'),
        ([W], "must be a dict"),
    ],
)
def test_a_weight_that_does_not_fit_is_refused(model, weights, message):
    with pytest.raises(plait.InputError, match=message):
        plait.with_weights(model(), weights)
