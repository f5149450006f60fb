"""`plait compare`, which the Python package's command serves."""

import math
import sys

import numpy as np
import pytest

import plait
from plait import _compare
from plait._compare import difference
from support import small_models as models
from support.graphs import build, normal
from support.small_models import assert_mentions


@pytest.fixture
def compare(save, tmp_path, monkeypatch, capfd):
    """Returns what it printed, to each stream."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("plait._timing.TURN_SECONDS", 0)

    def run(model, *arguments):
        _compare.main([str(save(model)), "--rounds=1", "--threads=1", *arguments])
        return capfd.readouterr()

    return run


def test_the_command_reports_differences_and_the_speed_up(save, python_stderr):
    line = ["-m", "plait", "compare", save(models.scale()), "--rounds=1", "--tolerance=0"]
    [note] = python_stderr(*line).splitlines()
    assert "made up x: f32[" in note


def test_each_output_has_a_line(compare):
    np.savez("in.npz", **models.scale_inputs(5))
    printed, notes = compare(models.scale(), "--input", "in.npz")
    y, minus, ours, theirs, speed_up = printed.splitlines()
    assert (y, minus, notes) == ("y      f32[5, 3]  equal", "minus  f32[5, 3]  equal", "")
    assert_mentions(ours, "plait: ", "on 1 thread")
    assert_mentions(theirs, "ONNX Runtime ", "on 1 thread")
    assert speed_up.startswith("speed-up: ")


def test_the_speed_up_is_the_median_ratio_of_neighbouring_turns(compare, monkeypatch):
    monkeypatch.setattr(_compare, "interleave", lambda *_: [[1, 2, 10], [3, 8, 10]])
    assert "speed-up: 3.00x, from 1.00 to 4.00 in 3 " in compare(models.scale()).out


def test_a_tolerance_makes_it_a_check(compare):
    model = build("float[8, 64] x", "y = MatMul(x, w)", w=normal(64, 64))
    assert "relative error 0.00" in compare(model, "--precision=bf16", "--tolerance=0.01").out
    with pytest.raises(plait.Error, match=r'tolerance of 0.0001: "y"'):
        compare(model, "--precision=bf16", "--tolerance=1e-4")


def test_it_tells_of_a_random_model(compare):
    assert "random" in compare(build("float[9] x", "y = RandomNormalLike(x)")).out


def test_sequences_are_compared_by_element(compare):
    printed = compare(build("seq(float[n]) s, float[2] x", "y = SequenceInsert(s, x)"), "--dim=n=3")
    assert printed.out.splitlines()[:2] == ["y[0]  f32[3]  equal", "y[1]  f32[2]  equal"]


def test_what_onnx_runtime_refuses_is_an_error(compare):
    with pytest.raises(plait.Error, match="ONNX Runtime cannot run"):
        compare(build("bfloat16[2] x", "y = Sin(x)", opset=22))


def test_a_bad_input_is_explained_as_by_run(compare, capfd):
    with pytest.raises(SystemExit, match="1"):
        compare(models.scale(), "--dim=cols=2")
    assert 'no size named "cols"' in capfd.readouterr().err


def test_it_says_what_to_install(compare, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(plait.Error, match="pip install onnxruntime"):
        compare(models.scale())


def test_the_program_alone_says_where_it_is(command):
    assert "compare" in command("--help").stdout
    assert "python -m plait compare" in command("compare", "m.onnx", "--exact", status=1).stderr


@pytest.mark.parametrize(
    ("actual", "expected", "relative", "text"),
    [
        ([3.0, 5.0], [3.0, 4.0], 0.2, "largest difference 1"),
        ([3e300, 5e300], [3e300, 4e300], 0.2, "relative error 0.2"),
        ([1.0], [0.0], math.inf, "largest difference 1"),
        ([math.nan, math.inf], [math.nan, math.inf], 0, "2 NaN or infinite in both"),
        ([math.nan, math.inf], [1.0, -math.inf], math.inf, "in 2 of 2 places"),
        ([2**62, 1], [2**62 + 1, 1], math.inf, "1 of 2 elements differ"),
        ([1.0], [[1.0]], math.inf, "shape is [1, 1]"),
        ([], [], 0, "equal"),
        (5.0, 4.0, 0.25, "largest difference 1"),
    ],
)
def test_differences(actual, expected, relative, text):
    found = difference(np.array(actual), np.array(expected))
    assert found.relative == pytest.approx(relative)
    assert text in found.text
