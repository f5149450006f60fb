"""Intermediates as outputs, and a mismatch narrowed to one inside a fused kernel."""

import numpy as np
import pytest

import plait
from support.graphs import build
from support.small_models import assert_mentions, assert_same, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def chain():
    return parse("""
        chain (float[rows, 3] x) => (float[rows, 3] y) <float[3] gain = {1, 2, 3}> {
            [scaling] scaled = Mul(x, gain)
            rectified = Relu(scaled)
            extent = Shape(x)
            unused = Neg(x)
            y = Add(rectified, x)
        }""")


def test_intermediates_follow_the_outputs_in_the_order_given():
    names = ["rectified", "y", "extent", "unused", "gain", "x", "rectified"]
    program = plait.compile(chain(), extra_outputs=names)
    gain = np.float32([1, 2, 3])
    expected = {
        "y": np.maximum(X * gain, 0) + X,
        "rectified": np.maximum(X * gain, 0),
        "extent": np.int64([2, 3]),
        "unused": -X,
        "gain": gain,
        "x": X,
    }
    assert [(output.name, output.dtype) for output in program.outputs] == [
        (name, value.dtype) for name, value in expected.items()
    ]
    assert program.outputs[1].shape == ("rows", 3)
    for name, value in program.run({"x": X}).items():
        assert_same(value, expected[name])


def test_a_kernel_in_the_language_has_them_too():
    kernel = plait.parse("""
        kernel centre(x: f32[rows, n]) -> (y) {
          total[i] = sum(k, x[i, k])
          y[i, j] = x[i, j] - total[i]
        }""")
    assert_same(plait.compile(kernel, extra_outputs=["total"]).run({"x": X})["total"], X.sum(1))
    with pytest.raises(plait.InputError, match='the nearest names are "total"'):
        plait.compile(kernel, extra_outputs=["totl"])


def test_a_variant_has_them_too():
    model = parse("""
        summed (float[2, 3] x, int64[1] axes) => (float[1] y) {
            total = ReduceSum<keepdims = 0>(x, axes)
            y = ReduceMax(total)
        }""")
    program = plait.compile(model, extra_outputs=["total"])
    for axis in (0, 1):
        assert_same(program(X, np.int64([axis]))[1], X.sum(axis))


def test_the_command_saves_them(command, save, tmp_path):
    np.save(tmp_path / "x.npy", X)
    asked = ["--extra-output", "scaled", "--extra-output", "unused"]
    command("run", *asked, save(chain()), "--input", "x=x.npy", "-o", "out.npz")
    saved = np.load(tmp_path / "out.npz")
    assert sorted(saved) == ["scaled", "unused", "y"]
    assert_same(saved["unused"], -X)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("rectifeid", 'no tensor "rectifeid"; the nearest names are "rectified", '),
        ("SCAL", 'the nearest names are "scaled", '),
        ("scaling", 'that is a node, which makes "scaled"'),
        ("", 'no tensor ""'),
    ],
)
def test_a_wrong_name_lists_near_ones(name, said):
    with pytest.raises(plait.InputError) as refused:
        plait.compile(chain(), extra_outputs=[name])
    assert_mentions(refused.value, said)


def test_a_tensor_inside_a_branch_is_refused():
    model = parse("""
        choice (bool which, float[3] x) => (float[3] y) {
            [fork] y = If(which) <
                then_branch = yes () => (float[3] up) { up = Abs(x) },
                else_branch = no () => (float[3] down) { down = Neg(x) }>
        }""")
    with pytest.raises(plait.InputError, match='only inside If "fork"'):
        plait.compile(model, extra_outputs=["down"])


@pytest.mark.parametrize("names", ["scaled", [3], None])
def test_names_come_as_a_list_of_strings(names):
    with pytest.raises(plait.InputError, match="must be a"):
        plait.compile(chain(), extra_outputs=names)


def ill_conditioned():
    """The compiled tanh and the evaluator's differ in the last bit, which here is many turns."""
    return parse("""
        steep (float[n] x) => (float[n] y) <float huge = {1e9}, float two = {2}> {
            bounded = Tanh(x)
            raised = Mul(bounded, huge)
            wave = Sin(raised)
            lifted = Add(wave, two)
            y = Sqrt(lifted)
        }""")


def test_check_narrows_a_mismatch_inside_a_kernel():
    (kernel,) = plait.compile(ill_conditioned()).kernels
    results = plait.check(ill_conditioned(), {"x": np.linspace(-2, 2, 200, dtype=np.float32)})
    assert [(result.tensor, result.matches) for result in results] == [
        ("bounded", True),
        ("raised", True),
        ("wave", False),
        ("lifted", False),
        ("y", False),
    ]
    assert {result.kernel for result in results} == {kernel.name}


def test_the_command_names_that_tensor(command, save):
    result = command("check", save(ill_conditioned()), "--dim", "n=200", status=1)
    assert_mentions(result.stderr, '"wave" is the first tensor to differ')


def test_the_evaluator_takes_an_output_that_is_listed_twice():
    model = build("float[2] x", "z = Neg(x)  y = Relu(z)", "y, x, y")
    found = plait.evaluate(model, {"x": np.float32([-1, 2])}, extra_outputs=["z", "y", "z"])
    np.testing.assert_equal(found, {"y": [1, 0], "x": [-1, 2], "z": [1, -2]})
