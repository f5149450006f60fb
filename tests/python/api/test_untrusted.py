"""What a file from a stranger cannot do; see docs/security.md."""

import pickle
import re

import numpy as np
import pytest

import plait
from support.graphs import build, normal

PROMISES = {
    "read": "y[i] = x[unchecked(at[i])]",
    "write": "y[b < n] = 0.0\n y[unchecked(at[i])] += x[i]",
    "scatter": "y = scatter(x, unchecked(at), x, 1, add)",
    "count": "size k = at[0]\n y = argsort(x, 0, unchecked(k), ascending)",
    "divisor": "y[i < n] = x[unchecked(i % unchecked(index(at[0])) + index(at[0]) - 2)]",
}


def kernel(promise):
    return f"kernel k(x: f32[n], at: i64[n]) -> (y) {{\n {PROMISES[promise]}\n}}"


@pytest.mark.parametrize("promise", PROMISES)
def test_a_false_promise_is_an_error_and_a_true_one_changes_nothing(promise):
    x, at = normal(3), np.array([2, 0, 1])
    program = plait.compile(plait.parse(kernel(promise)))
    believing = plait.compile(plait.parse(kernel(promise), trusted=True))
    np.testing.assert_array_equal(program(x, at), believing(x, at), strict=True)
    with pytest.raises(plait.InputError):
        program(x, at + 2**40)


def is_checked(model):
    return "checked<" in plait.explain(model, "optimized")


def test_only_asking_makes_a_graph_trusted(tmp_path, cache):
    text = kernel("read")
    trusted = plait.parse(text, trusted=True)
    (tmp_path / "k.plait").write_text(trusted.to_text())
    (tmp_path / "k.json").write_text(trusted.to_json())
    copies = [plait.parse(text), plait.from_json(trusted.to_json()), *tmp_path.glob("k.*")]
    assert all(map(is_checked, [*copies, pickle.loads(pickle.dumps(copies[0]))]))
    copies = [trusted, plait.from_json(trusted.to_json(), trusted=True)]
    assert not any(map(is_checked, [*copies, pickle.loads(pickle.dumps(trusted))]))
    plait.compile(trusted)
    assert plait.compile(plait.parse(text)).cache_hits == 0


def test_a_printed_graph_runs_the_same_with_its_checks():
    body = """p = Pad<mode="reflect">(x, pads)  r = Reshape(p, shape)  t = Transpose(r)
              g = Gather(t, i)  y = Add(g, z)"""
    model = build("float[n, m] x, int64[k] i, float[j] z", body, pads=[1, 1, 1, 1], shape=[-1, 2])
    feeds = {"x": normal(2, 3), "i": np.array([1, -2, 0]), "z": normal(1)}
    listing = plait.explain(model, "graph")
    assert "unchecked(" in listing
    [expected] = plait.evaluate(model, feeds).values()
    np.testing.assert_array_equal(plait.compile(plait.parse(listing))(**feeds), expected)


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90", "hip:gfx942", "opencl:pvc", "nki:trn2"])
def test_names_alter_neither_the_code_nor_its_place(target, command, save, tmp_path):
    def emitted(folder, suffix):
        model = build("float[rows, 4] x, int64[2] at", "[node] g = Gather(x, at)  y = Exp(g)")
        graph = model.graph
        graph.name += suffix
        graph.node[0].name += suffix
        graph.input[0].type.tensor_type.shape.dim[0].dim_param += suffix
        graph.input[0].name = graph.node[0].input[0] = f"../x{suffix}"
        graph.output[0].name = graph.node[1].output[0] = f"y{suffix}"
        command("compile", save(model), "--target", target, "--emit", f"out/{folder}")
        return {path.name: path.read_text() for path in (tmp_path / "out" / folder).iterdir()}

    plain = emitted("plain", "_INJECTED_error")
    hostile = emitted("hostile", "*/ \"\"\" ''' \\\n\rINJECTED()\n#error\0 ??/\n/../é\\")
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "out"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"plain", "hostile"}
    assert hostile.keys() == plain.keys()
    for name, text in hostile.items():
        assert not re.search(r"^\s*(INJECTED|#error)|[\0\r]", text, re.MULTILINE)
        if name.endswith(".py"):
            assert "INJECTED" not in compile(text, name, "exec").co_names
        else:
            assert text.count("\n") == plain[name].count("\n")
