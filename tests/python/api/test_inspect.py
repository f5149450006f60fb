"""`plait inspect`."""

import numpy as np
import onnx
from onnx import helper

from support import small_models as models
from support.graphs import build, normal
from support.small_models import assert_mentions


def sections(result):
    """The words of each row, by heading."""
    found = {}
    for line in result.stdout.splitlines():
        if line.startswith(" "):
            found[next(reversed(found))].append(" ".join(line.split()))
        else:
            found[line] = []
    return found


def test_it_lists_what_a_model_holds_and_compiles_nothing(command, save, cache):
    body = "t = MatMul(x, w)  u = Relu(t)  v = Relu(u)  y = Mul(v, gain)"
    model = build("float[n, ?, 300] x, float gain", body, w=normal(300, 20), gain=2.0)
    result = command("inspect", save(model))
    assert sections(result) == {
        "inputs": ["x f32[n, x_dim1, 300]", "gain f32[] has a default"],
        "outputs": ["y undeclared"],
        "opsets": ["ai.onnx 21"],
        "operators": ["MatMul 1", "Mul 1", "Relu 2"],
        "weights": ["f32 2 tensors 6001 elements 24 kB"],
    }
    assert result.stderr == ""
    assert not cache.exists()


def test_it_marks_operators_in_branches_and_functions(command, save):
    model = models.parse("""
        main (bool c, float[2] x) => (float[2] y) {
            y = If(c) <then_branch = t () => (float[2] p) { p = made.up.Twist(x) },
                       else_branch = e () => (float[2] q) { q = made.up.Mine(x) }>
        }
        <domain: "made.up", opset_import: ["": 17, "made.up": 1]>
        Mine (a) => (b) { n = Neg(a)  b = made.up.Fold(n) }""")
    found = sections(command("inspect", save(model)))
    lacking = ["made.up.Fold 1 not supported", "made.up.Twist 1 not supported"]
    assert found["operators"] == ["If 1", "Neg 1", *lacking]
    assert "plait lacks 2 operators: made.up.Fold, made.up.Twist" in found


def test_it_reads_types_and_opsets_that_plait_refuses(command, save):
    model = build(
        "complex64[n] x, map(int64, float) m", "y = Identity(x)", opset=999, w=np.complex64([1])
    )
    found = sections(command("inspect", save(model)))
    assert found["inputs"] == ["x complex64[n] not supported", "m map not supported"]
    assert found["opsets"] == ["ai.onnx 999 not supported"]
    assert found["weights"] == ["complex64 1 tensor 1 element"]


def test_it_needs_no_external_data_and_says_that_it_is_missing(command, tmp_path):
    model = build("float[1, 300] x", "y = MatMul(x, w)", w=normal(300, 20))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    assert sections(command("inspect", "m.onnx"))["external data"] == ["w.bin"]
    (tmp_path / "w.bin").unlink()
    found = sections(command("inspect", "m.onnx"))
    assert found["weights"] == ["f32 1 tensor 6000 elements 24 kB"]
    assert_mentions(found["external data"], "w.bin", "No such file")


def test_a_kernel_has_inputs_and_outputs(command, tmp_path):
    (tmp_path / "k.plait").write_text("kernel twice(x: f32[n]) -> (y) { y[i] = 2 * x[i] }")
    assert sections(command("inspect", "k.plait")) == {
        "inputs": ["x f32[n]"],
        "outputs": ["y f32[n]"],
    }


def test_names_cannot_drive_the_terminal(command, save):
    model = models.identity(shape=["\33[1m"], input_name="\33[2J")
    model.graph.node[0].op_type = model.graph.node[0].domain = "\33[H"
    model.opset_import.append(helper.make_opsetid("\33[H", 1))
    shown = command("inspect", save(model)).stdout
    assert "\33" not in shown
    assert r'f32["\x1b[1m"]' in shown


def test_a_file_that_is_no_model_is_an_error(command, tmp_path):
    (tmp_path / "m.onnx").write_text("hello")
    assert_mentions(command("inspect", "m.onnx", status=1).stderr, '"m.onnx"', "not an ONNX model")
