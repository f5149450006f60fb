"""What a session says of its inputs, its outputs and its model."""

import onnx
import onnxruntime
import pytest

import plait
import plait.ort
from ort.sessions import ADD, LOOKUP, X, description, open_session, parse, sides


@pytest.mark.parametrize(
    "model",
    [
        LOOKUP,
        parse("g (float[-1, 3] x) => (float[-1, ?] y, int64[?] s) { y = Relu(x) s = Shape(x) }"),
        parse("g (float[] x) => (float[] y) { y = Relu(x) }"),
        parse("g (float[N] x) => (int64[1, ?] y) { y = NonZero(x) }"),
        parse("g (float[2] x, float[1] w = {1.0}) => (float[2] y) { y = Add(x, w) }", 3, 8),
        parse("""g (seq(float[N]) s, optional(float[2]) o) => (seq(float[N]) t, bool h) {
                   t = Identity(s) h = OptionalHasElement(o) }"""),
    ],
    ids=["named", "negative", "unranked", "nonzero", "old", "containers"],
)
def test_inputs_and_outputs_are_described_alike(model):
    model = model if isinstance(model, bytes) else model.SerializeToString()
    found, expected = (description(open_session(ort, model)) for ort in (plait.ort, onnxruntime))
    assert found == expected


def test_every_element_type_has_the_same_name_and_number():
    numbers = [*range(1, 8), *range(9, 14), *range(16, 23), 24, 25, 26]
    outputs = ", ".join(f"y{number}" for number in numbers)
    casts = " ".join(f"y{number} = Cast<to = {number}>(x)" for number in numbers)
    model = parse(f"g (float[2] x) => ({outputs}) {{ {casts} }}", opset=25).SerializeToString()
    ours = open_session(plait.ort, model)
    assert description(ours) == description(open_session(onnxruntime, model))
    values = ours.run_with_ort_values(None, {"x": plait.ort.OrtValue.ortvalue_from_numpy(X[0])})
    assert [value.element_type() for value in values] == numbers


@sides
def test_metadata(ort, session, save):
    assert session.get_modelmeta().version == 2**63 - 1
    assert session._model_path is None
    model = onnx.load_from_string(ADD)
    model.producer_name, model.domain, model.model_version = "maker", "org.example", -7
    model.doc_string, model.graph.doc_string = "Adds", "Sums"
    entries = {"character": "a\n字\n" * 100, "empty": ""}
    onnx.helper.set_model_props(model, entries)
    path = save(model)
    loaded = open_session(ort, path)
    meta = loaded.get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.version) == ("maker", "org.example", -7)
    assert (meta.graph_name, meta.description, meta.graph_description) == ("add", "Adds", "Sums")
    assert meta.custom_metadata_map == entries
    assert loaded._model_path == str(path)
