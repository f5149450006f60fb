"""Graphs through text and JSON, and functions through JSON. Random graphs are tested in C++."""

import json
import os
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import plait
from bench.models import model_path
from bench.models.examples import FOLDER
from support.networks import encoder

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # The cases overflow and divide by zero on purpose.
    CASES = {case.name: case for case in load_model_tests(kind="node")}

EVERYTHING = """
kernel everything(x: f32[n], "a \\"name\\" \\xff<script>": i32[n]) -> (y, old, "z z" = z) {
  const table: f32[2] = [nan, -0.0]
  y[b < 4] = table[b % 2]
  old[i] = y["a \\"name\\" \\xff<script>"[i]] max= x[i] if x[i] > 0
  size count = sum(i, x[i] > 0)
  z = for t < count, s = x {
    next = if t % 2 == 0 { u[i] = cumsum(i, s[i]); yield u } else { yield s }
    yield next
  }
}
"""


def inputs_of(case):
    return {
        x.name: numpy_helper.to_array(y) if isinstance(y, TensorProto) else np.asarray(y)
        for x, y in zip(case.model.graph.input, case.data_sets[0][0], strict=True)
    }


def assert_checks_change_nothing(listing, case):
    graphs = [plait.parse(listing, trusted=trusted) for trusted in (False, True)]
    if [x.name for x in graphs[0].inputs] == [x.name for x in case.model.graph.input]:
        found, expected = (plait.evaluate(graph, inputs_of(case)).values() for graph in graphs)
        assert [x.tobytes() for x in found] == [x.tobytes() for x in expected], case.name


def test_every_operator_comes_back():
    compared = 0
    for name, case in CASES.items():
        try:
            listing = plait.explain(case.model, "graph")
        except plait.UnsupportedError:
            continue
        assert plait.parse(listing).to_text() == listing, name
        if compared % 8 == 0:  # The two share all but their spelling.
            assert plait.from_json(plait.to_json(case.model)).to_text() == listing, name
        if "unchecked(" in listing and "_expanded" not in name:
            assert_checks_change_nothing(listing, case)
        compared += 1
    assert compared > 1200


@pytest.mark.parametrize(
    "name",
    [
        "test_if",
        "test_loop11",
        "test_scan9_sum",
        "test_lstm_defaults",
        "test_nonmaxsuppression_two_classes",
        "test_unique_sorted_with_axis",
        "test_scatternd_add",
        "test_top_k",
        "test_argmax_default_axis_example",
        "test_constant_pad",
        "test_cast_FLOAT_to_FLOAT8E4M3FN",
    ],
)
def test_a_parsed_graph_gives_the_same_results(name):
    model, inputs = CASES[name].model, inputs_of(CASES[name])
    original = plait.compile(model).run(inputs)
    found = plait.compile(plait.parse(plait.explain(model, "graph"))).run(inputs)
    assert list(found) == list(original)
    assert [(x.shape, x.tobytes()) for x in found.values()] == [
        (x.shape, x.tobytes()) for x in original.values()
    ]


def test_an_encoder_comes_back(save):
    """With PLAIT_REAL_MODELS set, it is MiniLM itself."""
    path = model_path("minilm") if "PLAIT_REAL_MODELS" in os.environ else save(encoder())
    listing = plait.explain(path, "graph")
    parsed, loaded = plait.parse(listing), plait.from_json(plait.to_json(path))
    is_same = [parsed.to_text() == listing, loaded.to_text() == listing]  # Too long to show.
    assert is_same == [True, True]

    original, copy = plait.compile(path), plait.compile(loaded)
    assert len(copy.kernels) == len(original.kernels)
    random = np.random.default_rng(0)
    inputs = {
        x.name: random.integers(0, 2, [2, *x.shape[1:-1], 19]).astype(x.dtype)
        for x in original.inputs
    }
    for found, expected in zip(
        copy.run(inputs).values(), original.run(inputs).values(), strict=True
    ):
        np.testing.assert_allclose(found, expected, 1e-4, 1e-4)

    functions = plait.lower(path)
    assert str(plait.Lowered.from_json(functions.to_json())) == str(functions)


def test_names_origins_and_messages_come_back():
    graph = pickle.loads(pickle.dumps(plait.parse(plait.parse(EVERYTHING).to_text())))
    assert [t.name for t in graph.inputs] == ["x", 'a "name" \udcff<script>']
    assert [t.name for t in graph.outputs] == ["y", "old", "z z"]
    program = plait.compile(graph)
    assert {"y", "u"} <= {origin for kernel in program.kernels for origin in kernel.origins}
    with pytest.raises(plait.InputError, match=r"<kernel>:5:14: the subscript 4 is out of range"):
        program(np.float32([1]), np.int32([4]))


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90", "hip:gfx942", "opencl:pvc"])
@pytest.mark.parametrize("stage", ["scheduled", "lowered"])
def test_functions_come_back_with_their_atomics(target, stage):
    lowered = plait.lower(
        plait.parse(EVERYTHING), target, stage=stage, threads=8, deterministic=False
    )
    loaded = plait.Lowered.from_json(lowered.to_json())
    assert (str(loaded), loaded.functions) == (str(lowered), lowered.functions)
    assert loaded.functions[0].kind == {"scheduled": "mixed", "lowered": "host"}[stage]
    atomics = {
        (a.implementation, a.operation, a.dtype, a.yields_previous)
        for function in loaded.functions
        for a in function.atomics
    }
    assert (target.partition(":")[0], "max", np.dtype("f4"), True) in atomics


def test_trainiums_functions_come_back():
    lowered = plait.lower(FOLDER / "rmsnorm.plait", "nki:trn2", dims={"n": 64})
    assert str(plait.Lowered.from_json(lowered.to_json())) == str(lowered)


def test_a_kernels_parameters_and_thread_axes():
    host, kernel = plait.lower(FOLDER / "rmsnorm.plait", "cuda:sm_90", dims={"n": 64}).functions[:2]
    assert (host.kind, host.thread_axes, kernel.kind, kernel.no_alias) == (
        "host",
        [],
        "device",
        True,
    )
    assert [kind for _, kind in kernel.parameters] == ["f32*"] * 3 + ["index"]
    assert kernel.thread_axes


def test_the_atomic_support_table():
    table = {(a.implementation, a.operation, a.dtype.name): a for a in plait.atomic_support()}
    assert table["cuda", "add", "float32"].method == "native"
    assert table["cuda", "sub", "float32"].method == "negated add"
    assert table["opencl", "max", "float16"].method == "compare-and-swap of a word"
    assert not table["cpu", "add", "bool"].supported


def histogram_functions():
    return plait.lower(FOLDER / "histogram.plait", threads=8).to_json()


def test_arithmetic_on_a_condition_in_damaged_functions():
    kernel = plait.parse("kernel k(x: f32[n]) -> (y) { y[i] = 1.0 if x[i] < 0.5 else -x[i] }")
    document = json.loads(plait.lower(kernel).to_json())
    rows = document["expressions"]
    condition = next(n for n, row in enumerate(rows) if row["type"].startswith("bool"))
    rows.append({"op": "log", "type": "f32", "args": [condition]})
    with pytest.raises(plait.ModelError, match=r"log of bool.* does not give f32"):
        plait.Lowered.from_json(json.dumps(document))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"implementation":"cpu"', '"implementation":"metal"', 'one of "cpu", .* found "metal"'),
        ('"operation":"max"', '"operation":"xor"', "cpu has no atomic xor of f32"),
        ('"operation":"max"', '"operation":"mix"', r'at /functions/\d+/body/.*"mix"'),
        ('"statement":"atomic"', '"statement":"atom"', r'at /functions/\d+/body/.* found "atom"'),
        ('"version":1', '"version":7', "version 7 of the format, and this plait reads version 1"),
        ("plait.functions", "plait.graph", 'expected "plait.functions"'),
    ],
)
def test_damaged_functions(old, new, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.Lowered.from_json(histogram_functions().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], r'model.json" is damaged, or is not JSON: .* line 1, column'),
        (lambda text: "", "is damaged, or is not JSON"),
        (lambda text: '{"name": "package"}', 'expected an object with "format": "plait.graph"'),
        (lambda text: "[" * 100_000, "nested more than"),
        (lambda text: text.replace('"version":1', '"version":2'), "version 2 of the format"),
        (lambda text: text.replace('"define"', '"defne"'), r'at /graph/body/\d+/kind: .* "defne"'),
        (lambda text: text.replace('"else":', '"els":'), 'expected the key "else"'),
        (lambda text: text.replace('"data":"', '"data":"AAAA'), "expected 8 bytes of data"),
        (lambda text: text.replace('"tensor":"x"', '"tensor":"q"'), '"q" is not defined.*\n  in '),
    ],
)
def test_a_damaged_graph(damage, message, tmp_path):
    (tmp_path / "model.json").write_text(damage(plait.parse(EVERYTHING).to_json()))
    with pytest.raises(plait.ModelError, match=message):
        plait.compile(tmp_path / "model.json")


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@pytest.mark.parametrize("form", ["graph", "functions"])
def test_any_value_in_the_wrong_place_is_read_or_is_a_model_error(form):
    text = plait.parse(EVERYTHING).to_json() if form == "graph" else histogram_functions()
    read = plait.from_json if form == "graph" else plait.Lowered.from_json
    values = [holder[key] for holder, key in places_in(json.loads(text))]
    refusals = []

    @settings(max_examples=150, deadline=None, derandomize=True)
    @given(st.randoms(use_true_random=False))
    def damage(random):
        file = json.loads(text)
        holder, key = random.choice(list(places_in(file)))
        holder[key] = random.choice(random.choice([values, [None, [], {}, -1, 2**63, 0.5]]))
        try:
            assert str(read(json.dumps(file)))
        except plait.ModelError as error:
            refusals.append(error)

    damage()
    assert refusals
