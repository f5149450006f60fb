"""Which nodes plait takes from ONNX Runtime, and that the results stay ONNX Runtime's."""

import numpy as np
import onnx
import pytest
from onnx import helper

import plait
from support.classical import assert_same, ml, model_of
from support.graphs import build, normal
from support.provider import division, needs_provider, with_plait, without_plait

pytestmark = needs_provider

# plait has the operator Cast, but no strings. So ONNX Runtime must run these two nodes.
THROUGH_TEXT = "{0}_text = Cast<to = 8>({0})  {1} = Cast<to = 1>({0}_text) "
NAMING = ml("LabelEncoder", "best", "name", keys_int64s=[0, 1, 2], values_strings=["a", "bc", "d"])


def assert_alike(model, *calls):
    ours, theirs = with_plait(model), without_plait(model)
    for feeds in calls:
        for found, wanted in zip(ours.run(None, feeds), theirs.run(None, feeds), strict=True):
            if isinstance(wanted, np.ndarray) and wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)
            else:
                np.testing.assert_equal(found, wanted)
    return division(ours)


def test_a_convolutional_network_is_one_part():
    body = """
        c = Conv<pads = [1, 1, 1, 1]>(x, filters)  r = Relu(c)
        p = GlobalAveragePool(r)  f = Flatten(p)  y = Gemm(f, weight)"""
    model = build("float[n, 3, h, w] x", body, filters=normal(16, 3, 3, 3), weight=normal(16, 100))
    calls = [{"x": normal(*shape)} for shape in [(1, 3, 8, 8), (3, 3, 5, 9)]]
    parts = [["Conv", "Flatten", "Gemm", "GlobalAveragePool", "Relu"]]
    assert assert_alike(model, *calls) == (parts, [])


def test_a_transformer_is_one_part():
    body = """
        e = Gather(table, ids)  q = MatMul(e, query)  k = Transpose<perm = [0, 2, 1]>(e)
        s = MatMul(q, k)  p = Softmax(s)  a = MatMul(p, e)  y = LayerNormalization(a, gain)"""
    weights = {"table": normal(10_000, 32), "query": normal(32, 32) / 8, "gain": normal(32)}
    calls = [{"ids": np.arange(b * n).reshape(b, n) * 7} for b, n in [(1, 5), (3, 40)]]
    parts, left = assert_alike(build("int64[b, n] ids", body, **weights), *calls)
    assert (len(parts), left) == (1, [])


def test_a_tf_idf_pipeline_leaves_only_its_strings():
    body = """
        lower = StringNormalizer<case_change_action = "LOWER", locale = "C">(text)
        words, lengths = StringSplit(lower)
        counts = TfIdfVectorizer<
            mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = 0,
            ngram_counts = [0, 3], ngram_indexes = [0, 1, 2, 3],
            pool_strings = ["good", "bad", "film", "not", "good"]>(words)
        weighted = Mul(counts, idf)  unit = LpNormalization(weighted)
        scores = MatMul(unit, weight)  y = Softmax(scores)
        best = ArgMax<axis = 1, keepdims = 0>(scores)  label = Gather(labels, best)"""
    model = build(
        "string[n] text",
        body,
        "label, y",
        idf=[1.0, 1.5, 0.5, 2.0],
        weight=[[1.0, -1], [-1, 1], [0, 0], [-3, 3]],
        labels=np.array(["liked", "disliked"], object),
    )
    feeds = {"text": np.array(["A good film", "Not good", "bad BAD film"], object)}
    parts, left = assert_alike(model, feeds)
    assert parts == [["ArgMax", "LpNormalization", "MatMul", "Mul", "Softmax"]]
    assert left == ["Gather", "StringNormalizer", "StringSplit", "TfIdfVectorizer"]
    assert with_plait(model).run(None, feeds)[0].tolist() == ["liked", "disliked", "disliked"]


@pytest.mark.parametrize("names", [["tulip", "", "iris \N{BLOSSOM}"], [5, -1, 0]])
def test_a_classifier_is_taken_with_its_labels_and_only_its_maps_are_left(names):
    kinds = ("strings", "strings") if isinstance(names[0], str) else ("ints", "int64s")
    weights = {"coefficients": normal(12).tolist(), "intercepts": [0.0, 0.1, 0.2]}
    model = model_of(
        ml(
            "LinearClassifier", "x", "label scores", **weights, **{f"classlabels_{kinds[0]}": names}
        ),
        ml("ZipMap", "scores", "chances", **{f"classlabels_{kinds[1]}": names}),
        outputs="label chances",
    )
    ours, theirs = with_plait(model), without_plait(model)
    for x in [normal(9, 4), normal(0, 4)]:
        assert_same(ours.run(None, {"x": x}), theirs.run(None, {"x": x}))
    assert division(ours) == ([["LinearClassifier"]], ["ZipMap"])


def test_labels_go_on_to_onnx_runtimes_nodes():
    model = model_of(
        helper.make_node("ArgMax", ["x"], ["best"], axis=1),
        NAMING,
        helper.make_node("StringConcat", ["name", "name"], ["twice"]),
        helper.make_node("Identity", ["twice"], ["y"]),
    )
    parts, left = assert_alike(model, {"x": normal(9, 4)})
    assert (parts, left) == ([["ArgMax", "LabelEncoder"]], ["StringConcat"])


def test_no_path_leaves_a_part_and_comes_back():
    body = f"a = Relu(x)  {THROUGH_TEXT.format('a', 'b')}  c = Neg(x)  y = Sum(a, b, c)"
    parts, left = assert_alike(build("float[n] x", body), {"x": normal(5)})
    assert (parts, left) == ([["Neg", "Sum"], ["Relu"]], ["Cast", "Cast"])


@pytest.mark.parametrize("seed", range(6))
def test_any_mixture_of_nodes(seed):
    random = np.random.default_rng(seed)
    body, unread = "", {0}
    for n in range(1, 16):
        a, b = random.integers(max(0, n - 5), n, 2)
        is_ours = random.random() < 0.7
        body += f"v{n} = Sub(v{a}, v{b}) " if is_ours else f"v{n}_in = Neg(v{a}) "
        body += "" if is_ours else THROUGH_TEXT.format(f"v{n}_in", f"v{n}")
        unread = unread - ({a, b} if is_ours else {a}) | {n}
    model = build("float[n] v0", body, ", ".join(f"v{n}" for n in sorted(unread | {7})))
    _, left = assert_alike(model, {"v0": np.arange(4, dtype=np.float32)})
    assert set(left) == {"Cast"}


LOOP = """y = Loop(count, "", x) <body = step
  (int64 i, bool go, float[n] v) => (bool on, float[n] w) {{
    on = Identity(go)  u = Mul(v, gain)  {}
}}>"""


def looping(rest):
    model = build("float[n] x, int64 count, float[n] shift", LOOP.format(rest), gain=[2.0])
    return model, {"x": np.ones(3, "f4"), "count": np.array(4), "shift": np.arange(3, dtype="f4")}


def test_a_loop_is_taken_whole():
    assert assert_alike(*looping("w = Add(u, shift)")) == ([["Loop"]], [])


def test_of_a_loop_with_strings_the_rest_of_the_body_is_taken():
    parts, left = assert_alike(*looping(f"t = Add(u, shift) {THROUGH_TEXT.format('t', 'w')}"))
    assert parts == [["Add", "Identity", "Mul"]]
    assert left == ["Cast", "Cast", "Loop"]


def test_sequences_stay_inside_a_part_and_never_cross_its_border():
    body = "a = Relu(x)  s = SplitToSequence(a)  y = SequenceAt(s, at)"
    feeds = {"x": normal(3, 2), "at": np.array(1)}
    inputs = "float[3, 2] x, int64 at"
    assert assert_alike(build(inputs, body), feeds)[1] == []
    assert assert_alike(build(inputs, body, "y, s"), feeds)[0] == [["Relu"]]


def test_the_body_of_a_sequence_map():
    body = """s = SplitToSequence(x)
        y = SequenceMap(s) <body = each (float[1] v) => (float[1] w) { w = Neg(v) }>"""
    assert_alike(build("float[3] x", body), {"x": normal(3)})


def test_onnx_runtime_stands_in_if_only_a_call_shows_that_plait_cannot():
    body = "s = MatMul(x, w)  r = Reshape(s, shape)  y = Flatten(r)"
    model = build("float[3, 32] x, int64[k] shape", body, w=normal(32, 32))
    calls = [{"x": normal(3, 32), "shape": np.array([96] + [1] * ones)} for ones in [100, 1]]
    with pytest.raises(plait.UnsupportedError, match="101 axes"):
        plait.compile(model).run(calls[0])
    assert assert_alike(model, *calls)[1] == []


def test_onnx_runtime_stands_in_for_a_part_with_labels():
    model = model_of(helper.make_node("Reshape", ["x", "shape"], ["r"]), dtype=np.int64)
    model.graph.input.append(helper.make_tensor_value_info("shape", onnx.TensorProto.INT64, ["k"]))
    model.graph.node.extend([helper.make_node("Flatten", ["r"], ["best"]), NAMING])
    model.graph.output[0].name = "name"
    x = np.arange(8).reshape(2, 4)
    calls = [{"x": x, "shape": np.array([8] + [1] * ones)} for ones in [1, 100, 1]]
    assert assert_alike(model, *calls) == ([["Flatten", "LabelEncoder", "Reshape"]], [])


def test_a_structure_that_depends_on_the_call():
    model = build("float[a, b] x, int64[k] axes", "y = ReduceSum<keepdims = 0>(x, axes)")
    calls = [{"x": normal(2, 3), "axes": np.array(axes)} for axes in [[0], [1], [0, 1]]]
    assert assert_alike(model, *calls) == ([["ReduceSum"]], [])


def test_sizes_that_depend_on_data_or_are_empty():
    model = build("float[n] x", "at = NonZero(x)  y = Neg(x)", "y, at")
    calls = [{"x": np.array(x, np.float32)} for x in [[0, 3, 1], [0, 0], []]]
    assert assert_alike(model, *calls)[1] == []


def test_sizes_that_share_a_name_need_not_be_equal():
    model = build("float[n] a, float[n] b", "y = Concat<axis = 0>(a, b)")
    assert assert_alike(model, {"a": normal(2), "b": normal(3)})[1] == []


def test_a_file_that_is_wrong_about_an_inner_shape():
    model = build("float[n] x", THROUGH_TEXT.format("x", "t") + "y = Neg(t)")
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("t", 1, [2]))
    assert assert_alike(model, {"x": normal(2)}, {"x": normal(5)})[0] == [["Neg"]]


def test_an_initializer_that_is_an_input_can_be_overridden():
    model = build("float[2] x, float[2] shift", "y = Add(x, shift)", shift=[1.0, 2.0])
    feeds = {"x": normal(2)}
    assert assert_alike(model, feeds, feeds | {"shift": normal(2, seed=1)}) == ([["Add"]], [])


def test_external_data(tmp_path):
    model = build("float[n, 64] x", "y = MatMul(x, w)", w=normal(64, 64))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    assert assert_alike(tmp_path / "model.onnx", {"x": normal(2, 64)}) == ([["MatMul"]], [])
