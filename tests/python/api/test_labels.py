"""A classifier's strings and maps, wherever a program is run."""

import pickle

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import plait
import plait.ort
from support.classical import assert_like_peer, assert_same, ml, model_of, peer_of
from support.graphs import normal

NAMES = ["tulip", "", "iris \N{BLOSSOM}"]
STRINGS = np.array(NAMES, object)
X = normal(9, 4)


def linear(outputs, **labels):
    weights = {"coefficients": normal(12).tolist(), "intercepts": [0.0, 0.1, 0.2]}
    return ml("LinearClassifier", "x", outputs, post_transform="SOFTMAX", **weights, **labels)


def classifier(names=NAMES):
    """As skl2onnx writes it."""
    kinds = ("strings", "strings") if isinstance(names[0], str) else ("ints", "int64s")
    return model_of(
        linear("best scores", **{f"classlabels_{kinds[0]}": names}),
        helper.make_node("Identity", ["best"], ["label"]),
        ml("ZipMap", "scores", "chances", **{f"classlabels_{kinds[1]}": names}),
        outputs="label chances",
    )


def expected(model):
    return peer_of(model).run(None, {"x": X})


@pytest.mark.parametrize("names", [NAMES, [5, -(2**63), 0]])
def test_labels_and_maps_are_like_those_of_onnxruntime(names):
    model = classifier(names)
    assert_like_peer(model, X, X[:1], X[:0])
    assert_same(plait.compile(model)(X), expected(model))
    assert_same(plait.evaluate(model, {"x": X}).values(), expected(model))


def test_a_program_describes_its_numbers_and_can_write_them():
    program = plait.compile(classifier())
    assert program.labels == {
        "label": plait.Labels(tuple(NAMES), of_columns=False),
        "chances": plait.Labels(tuple(NAMES), of_columns=True),
    }
    described = [(output.dtype, output.shape, output.is_sequence) for output in program.outputs]
    assert described == [(np.int64, ("n",), False), (np.float32, ("n", 3), False)]
    matrix = np.empty((9, 3), np.float32)
    outputs = program.run({"x": X}, out={"chances": matrix})
    assert outputs["chances"] is matrix
    assert outputs["label"].tolist() == STRINGS[matrix.argmax(1)].tolist()


def test_strings_pass_through_operators_that_only_move_them():
    model = model_of(
        helper.make_node("ArgMax", ["x"], ["best"], axis=1),
        ml("ArrayFeatureExtractor", "classes best", "picked"),
        helper.make_node("Reshape", ["picked", "flat"], ["line"]),
        helper.make_node("Cast", ["line"], ["y"], to=TensorProto.STRING),
        helper.make_node("Constant", [], ["more"], value=numpy_helper.from_array(STRINGS)),
        helper.make_node("Gather", ["more", "two"], ["one"]),
        shape=("n", 3),
        outputs="y picked one",
        classes=STRINGS,
        flat=[-1],
        two=2,
    )
    assert_like_peer(model, normal(9, 3))


@pytest.mark.parametrize(
    ("node", "version"),
    [
        (ml("CategoryMapper", cats_int64s=[3, 0, 1], cats_strings=NAMES, default_string="?"), 1),
        (ml("LabelEncoder", classes_strings=NAMES), 1),
        (ml("LabelEncoder", keys_int64s=[3, 0, 1], values_strings=NAMES), 2),
        (
            ml(
                "LabelEncoder",
                keys_int64s=[3, 0, 1],
                values_tensor=numpy_helper.from_array(STRINGS),
                default_tensor=numpy_helper.from_array(np.array(["?"], object)),
            ),
            4,
        ),
    ],
)
def test_encoders_give_strings(node, version):
    assert_like_peer(model_of(node, shape=["n"], dtype=np.int64, version=version), np.arange(-1, 5))


def test_an_extra_output_has_its_labels():
    program = plait.compile(classifier(), extra_outputs=["best"])
    for outputs in (
        program.run({"x": X}),
        plait.evaluate(classifier(), {"x": X}, extra_outputs=["best"]),
    ):
        assert outputs["best"].tolist() == outputs["label"].tolist()


def in_a_body(name):
    output = helper.make_empty_tensor_value_info("inner")
    body = helper.make_graph([helper.make_node("Identity", [name], ["inner"])], "b", [], [output])
    return helper.make_node("If", ["yes"], ["y"], then_branch=body, else_branch=body)


@pytest.mark.parametrize(
    "reader",
    [
        helper.make_node("Cast", ["best"], ["y"], to=TensorProto.INT64),
        helper.make_node("Equal", ["best", "best"], ["y"]),
        helper.make_node("Gather", ["x", "best"], ["y"]),
        in_a_body("best"),
    ],
)
def test_strings_that_a_node_would_look_into_are_refused(reader):
    model = model_of(linear("best scores", classlabels_strings=NAMES), reader, yes=True)
    with pytest.raises(plait.UnsupportedError, match=r"LinearClassifier.*holds strings"):
        plait.compile(model)


def test_maps_that_a_node_reads_are_refused():
    maps = ml("ZipMap", "x", "maps", classlabels_int64s=[0, 1, 2, 3])
    with pytest.raises(plait.UnsupportedError, match=r"ZipMap.*only as outputs"):
        plait.compile(model_of(maps, helper.make_node("SequenceLength", ["maps"], ["y"])))


def test_maps_need_a_label_for_each_column():
    with pytest.raises(plait.ModelError, match=r"ZipMap.*the scores"):
        plait.compile(model_of(ml("ZipMap", classlabels_int64s=[0, 1, 2])))


@pytest.mark.parametrize("names", [NAMES, [5, -(2**63), 0]])
def test_the_cache_a_pickle_and_a_library_keep_them(names, save, cache, tmp_path):
    model = classifier(names)
    path = save(model)
    first, cached = plait.compile(path), plait.compile(path)
    assert cached.cache_hits == 1
    library = plait.load(first.save(tmp_path / "model.so")[0])
    for program in (cached, library, *(pickle.loads(pickle.dumps(p)) for p in (first, library))):
        assert program.labels == first.labels
        assert_same(program(X), expected(model))


def test_a_library_refuses_a_label_that_c_would_cut(tmp_path):
    program = plait.compile(classifier(["a\0b", "c", "d"]))
    assert "a\0b" in program(X)[1][0]
    with pytest.raises(plait.UnsupportedError, match=r"the label .* holds a NUL"):
        program.save(tmp_path / "model.so")


@pytest.mark.parametrize("names", [NAMES, [5, 1, 0]])
def test_a_session_describes_and_gives_them(names):
    model = classifier(names)
    ours, theirs = plait.ort.InferenceSession(model.SerializeToString()), peer_of(model)
    assert [arg.type for arg in ours.get_outputs()] == [arg.type for arg in theirs.get_outputs()]
    assert ours.get_outputs()[1].shape == []
    assert_same(ours.run(None, {"x": X}), expected(model))
    values = ours.run_with_ort_values(None, {"x": plait.ort.OrtValue.ortvalue_from_numpy(X)})
    assert [value.data_type() for value in values] == [arg.type for arg in theirs.get_outputs()]
    assert values[0].numpy().tolist() == expected(model)[0].tolist()


@pytest.mark.parametrize("names", [NAMES, [5, 1, 0]])
def test_the_command_shows_and_saves_them(names, save, command, tmp_path):
    np.save(tmp_path / "x.npy", X)
    shown = command("run", save(classifier(names)), "--input", "x=x.npy", "-o", "out.npz").stdout
    labels, chances = expected(classifier(names))
    with np.load(tmp_path / "out.npz") as saved:
        assert saved["label"].tolist() == labels.tolist()
        assert saved["chances.labels"].tolist() == names
        rows = [[row[name] for name in names] for row in chances]
        np.testing.assert_allclose(saved["chances"], rows, 1e-4)
    assert ('{"tulip": ' if names is NAMES else "{5: ") in shown
    assert ("string[9]" if names is NAMES else "i64[9]") in shown
