"""Files that are not models, models that are not valid, and the ways of storing weights."""

import gzip
import io
import pickle
import random
import re
import zipfile
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import plait
from support.graphs import I64_MAX, assert_results, build, normal
from support.small_models import DTYPES

WEIGHTS = normal(4)


def weighted():
    return build("float[4] x", "y = Add(x, w)", w=WEIGHTS)


def zipped():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", "")
    return buffer.getvalue()


NOT_MODELS = {
    "empty": b"",
    "truncated": weighted().SerializeToString()[:40],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML page": b"\n<!DOCTYPE html><html><body>Not found</body></html>",
    "zip archive": zipped(),
    "pickle": pickle.dumps({"weight": 1}, protocol=2),
    "a pickle": pickle.dumps({"weight": 1}),
    "gzip": gzip.compress(weighted().SerializeToString()),
    "safetensors": (2).to_bytes(8, "little") + b"{}",
    "is text": b'{"model": "resnet"}',
    "binary data": bytes(range(256)),
}


@pytest.mark.parametrize("kind", NOT_MODELS)
def test_a_file_that_is_not_onnx_is_told_for_what_it_is(kind, tmp_path):
    path = tmp_path / "download.onnx"
    path.write_bytes(NOT_MODELS[kind])
    with pytest.raises(plait.ModelError, match=f'download.onnx" is not an ONNX model: .*{kind}'):
        plait.compile(path)


@pytest.mark.parametrize("kind", ["Git LFS pointer", "HTML page", "zip archive"])
@pytest.mark.parametrize("name", ["download.plait", "download.json"])
def test_a_file_that_is_not_a_graph_is_told_for_what_it_is(kind, name, tmp_path):
    (tmp_path / name).write_bytes(NOT_MODELS[kind])
    with pytest.raises(plait.ModelError, match=f"{name}. is not a graph of plait's: .*{kind}"):
        plait.compile(tmp_path / name)


def test_every_truncation_is_an_error():
    model = weighted()
    whole = model.SerializeToString()
    for length in range(len(whole)):
        with pytest.raises(plait.ModelError):
            plait.compile(whole[:length])


def test_damage_is_an_error_in_the_model_and_never_a_crash():
    body = """c = Conv<pads=[1, 1], strides=[2], group=2>(x, w)  s = Shape(c)  r = Reshape(c, s)
              t = Transpose<perm=[0, 2, 1]>(r)  g = Gather<axis=1>(t, i)  m = Softmax(g)
              y = Add(m, undefined)"""
    whole = build("float[n, 2, 5] x", body, w=normal(4, 1, 3), i=[0, -1]).SerializeToString()
    generator = random.Random(0)
    for _ in range(2000):
        damaged = bytearray(whole)
        for _ in range(generator.randint(1, 3)):
            damaged[generator.randrange(len(whole))] = generator.choice([0, 1, 2, 7, 127, 255])
        # The last node is invalid, so that what survives the damage need not be compiled.
        # Damage to the input's shape leaves a model that waits for a call.
        with suppress(plait.ModelError, plait.UnsupportedError):
            assert plait.compile(bytes(damaged)).compilations == 0


def test_all_unsupported_operators_are_listed_at_once():
    body = """[first] a = StringSplit(x)  [second] b = StringSplit(x)  c = my.own.Relu(x)
              y = Loop("", "") <body = b () => (float[2] v) { v = ImageDecoder(x) }>"""
    with pytest.raises(plait.UnsupportedError) as caught:
        plait.compile(build("float[2] x", body))
    assert str(caught.value).splitlines() == [
        "the model uses 3 operators that are not supported:",
        '  "ImageDecoder": 1 node, "v"',
        '  "StringSplit": 2 nodes, such as "first"',
        '  "my.own.Relu": 1 node, "c"',
    ]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Add(x)", "input 1 is required"),
        ("Relu(x, x)", "takes no input 1"),
        ("Relu(nowhere)", 'the input "nowhere" is not defined'),
        ("Relu(y)", 'the input "y" is not defined'),
        ("Relu<alpha=1.0>(x)", 'takes no attribute "alpha"'),
        ("ReduceSum<axes=[0]>(x)", 'takes no attribute "axes" in opset 21'),
        ("Concat(x, x)", "`axis` is required"),
        ("Softmax<axis=1.0>(x)", "`axis` must be an integer, but is a float"),
        ("ArgMax<keepdims=2>(x)", "`keepdims` must be 0 or 1, but is 2"),
        ("Softmax<axis=2>(x)", "axis 2 is out of range: for rank 2, it must be from -2 to 1"),
        ("Add(x, pair)", "one element type, but are f32[2, 3] and i64[2]"),
        ("Sqrt(pair)", "must hold floats, but is i64[2]"),
        ("Where(x, x, x)", "the condition must hold bools"),
        ("Add(x, image)", "[2, 3] and [1, 2, 4, 4] do not broadcast"),
        ("MatMul(x, x)", "inner sizes must be equal, but the operands are f32[2, 3] and f32[2, 3]"),
        ("Gemm(image, x)", "A must have rank 2"),
        ("Reshape(x, pair)", "cannot reshape f32[2, 3] to [1, 1]"),
        ("Reshape(x, minus)", "only one size may be -1"),
        ("Reshape(x, huge)", "must be within 2^48"),
        ("Reshape(x, x)", "the shape must hold integers"),
        ("Expand(x, minus)", "negative size"),
        ("Transpose<perm=[0, 0]>(x)", "name axis 0 twice"),
        ("Transpose<perm=[0]>(x)", "must name each axis"),
        ("Squeeze(x, one)", "must have size 1"),
        ("Concat<axis=0>(x, image)", "must have rank 2"),
        ("Split(x, pair)", "the number of sizes (one for each output) must be 1, but is 2"),
        ("Slice(x, one, one, one, zero)", "step along axis 1 must not be 0"),
        ("Slice(x, one, pair)", "ends (one for each start) must be 1"),
        ("Pad(x, pair)", "pads (two for each axis) must be 4"),
        ("Tile(x, one)", "one count for each axis"),
        ("Gather(x, huge)", f"index {I64_MAX} is out of range for axis 0 of f32[2, 3]"),
        ("Gather(x, x)", "the indices must hold integers"),
        ("GatherND<batch_dims=2>(x, pair)", "the number of batch axes is 2"),
        ("Range(one, one, zero)", "the step must not be 0"),
        ("Clip(x, x)", "must have one element"),
        ("Conv(image, image, x)", "the bias must have the shape [1]"),
        ("Conv<group=0>(image, image)", "the number of groups is 0"),
        ("Conv<group=2>(image, image)", "output channels (1) must be a multiple of 2"),
        ("Conv<strides=[0, 1]>(image, image)", "strides and dilations must be from 1"),
        ("Conv<kernel_shape=[3, 3]>(image, image)", "the weights must have the shape [1, 2, 3, 3]"),
        ("MaxPool<kernel_shape=[2]>(image)", "needs window sizes for 2 axes"),
        ("MaxPool<kernel_shape=[6, 6]>(image)", "a window of 6 must fit axis 2"),
        ("DepthToSpace<blocksize=0>(image)", "the block size is 0"),
        ('Einsum<equation="ij,jk">(x)', "one term for each of the 1 operands"),
        ('Einsum<equation="i!">(x)', "must be made of letters"),
        ('Einsum<equation="ij->k">(x)', "each letter of the result"),
        ("Resize(image)", "needs scales or sizes"),
        ("Cast<to=0>(x)", "0 is not the number of an element type"),
    ],
)
def test_an_invalid_node_is_named_with_its_fault(node, message):
    lists = {"zero": [0], "one": [1], "pair": [1, 1], "minus": [-1, -1], "huge": [I64_MAX]}
    model = build("float[2, 3] x, float[1, 2, 4, 4] image", f"[culprit] y = {node}", **lists)
    operator = model.graph.node[0].op_type
    with pytest.raises(plait.ModelError, match=f'^{operator} "culprit": .*{re.escape(message)}'):
        plait.compile(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (build("float[2] x", "y = Relu(x)  y = Neg(x)"), '"y" is already defined'),
        (build("float[2] x", "z = Relu(x)"), 'the output "y" is not defined'),
        (build("float[2] x", "y, z = Relu(x)"), "lists 2 outputs, but makes 1"),
    ],
)
def test_an_invalid_graph(model, message):
    with pytest.raises(plait.ModelError, match=message):
        plait.compile(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (build("float[2] x", "y = Tile(x, x, x)", opset=5), '"Tile" before opset 6'),
        (build("float[2] x", "y = Relu(x)", opset=1000), "opset 1000"),
        (build("complex64[2] x", "y = Relu(x)"), 'the input "x": the element type complex64'),
        (build("float[1] x", "y = Expand(x, s)", s=[2**30] * 2), "too large"),
        (build(f"float{[1] * 33} x", "y = Relu(x)"), "32"),
        (
            build(
                "float[1] x", "r = Range(a, b, c)  e = Exp(r)  y = Add(x, e)", a=0.0, b=2e10, c=1.0
            ),
            r"computing the constants .* 2\^34",
        ),
    ],
)
def test_a_valid_model_beyond_the_limits(model, message):
    with pytest.raises(plait.UnsupportedError, match=message):
        plait.compile(model)


def test_names_cannot_forge_lines_in_a_message():
    model = build("float[2] x", "y = Add(x)")
    model.graph.node[0].name = 'a"\n\x1b[31m'
    with pytest.raises(plait.ModelError) as caught:
        plait.compile(model)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("dims", [[5], [3], [-4], [2**40, 2**40]])
def test_weights_must_fill_their_shape(dims):
    model = weighted()
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(plait.ModelError, match='the initializer "w"'):
        plait.compile(model)


@pytest.mark.parametrize("dtype", DTYPES)
def test_weights_in_typed_fields(dtype):
    values = np.array([0, 1, -1, 100, -(2**40) - 3]).astype(dtype)
    model = build("", "y = Identity(w)")
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", element, [5], values.tolist()))
    assert not model.graph.initializer[0].raw_data
    assert_results(plait.compile(model), {}, values, rtol=0, atol=0)


def save_external(folder, **entries):
    """Writes a model whose weights are 3 bytes into `folder`/weights.bin."""
    folder.mkdir(exist_ok=True)
    model = weighted()
    tensor = model.graph.initializer[0]
    (folder / "weights.bin").write_bytes(b"pad" + tensor.raw_data + b"more")
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "weights.bin", "offset": 3} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_weights(tmp_path):
    program = plait.compile(save_external(tmp_path, length=16))
    assert_results(program, {"x": WEIGHTS}, 2 * WEIGHTS)


def test_external_weights_behind_the_links_of_a_hub_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/0a/onnx"
    save_external(blobs)
    snapshot.mkdir(parents=True)
    for name, blob in [("model.onnx", "1f"), ("weights.bin", "2e")]:
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert_results(plait.compile(snapshot / "model.onnx"), {"x": WEIGHTS}, 2 * WEIGHTS)


@pytest.mark.parametrize("shared", [["weights.bin"], ["weights.bin", "model.onnx"]], ids=str)
def test_a_hub_caches_shared_store_serves_only_the_models_in_that_cache(shared, tmp_path):
    repository, store = tmp_path / "hub/models--a--b", tmp_path / "hub/blobs"
    (snapshot := repository / "snapshots/0a").mkdir(parents=True)
    save_external(blobs := repository / "blobs")
    for name in ("model.onnx", "weights.bin"):
        (snapshot / name).symlink_to(f"../../blobs/{name}")
    for prefix, name in enumerate(shared, 10):
        (blob := store / f"{prefix}/{prefix}ff").parent.mkdir(parents=True)
        (blobs / name).rename(blob)
        (blobs / name).symlink_to(blob)

    stranger = save_external(tmp_path / "unpacked", location="linked.bin")
    stranger.with_name("linked.bin").symlink_to(snapshot / "weights.bin")
    with pytest.raises(plait.ModelError, match="outside the model's folder"):
        plait.compile(snapshot / "model.onnx")
    (store / ".huggingface-shared-blobs").write_text("1\n")
    assert_results(plait.compile(snapshot / "model.onnx"), {"x": WEIGHTS}, 2 * WEIGHTS)
    with pytest.raises(plait.ModelError, match="outside the model's folder"):
        plait.compile(stranger)


def test_external_weights_outside_the_folder_are_refused(tmp_path):
    save_external(tmp_path)
    for location in ["../weights.bin", "./../weights.bin", tmp_path / "weights.bin", ""]:
        with pytest.raises(plait.ModelError, match="must be a relative path"):
            plait.compile(save_external(tmp_path / "inner", location=location))


@pytest.mark.parametrize(
    ("location", "link", "to"),
    [
        ("linked.bin", "linked.bin", "../model2/weights.bin"),
        ("sub/weights.bin", "sub", "../model2"),
        ("sub/model2/weights.bin", "sub", ".."),
    ],
)
def test_links_that_lead_outside_the_folder_are_refused(location, link, to, tmp_path):
    save_external(tmp_path / "model2")
    path = save_external(tmp_path / "model", location=location)
    (path.parent / link).symlink_to(to)
    with pytest.raises(plait.ModelError, match=r'"w": .*model2/weights.bin", which is outside'):
        plait.compile(path)


def test_links_that_stay_inside_the_folder_are_followed(tmp_path):
    path = save_external(tmp_path / "model", location="sub/weights.bin")
    (path.parent / "sub").symlink_to(path.parent)
    (tmp_path / "alias").symlink_to("model")
    assert_results(plait.compile(tmp_path / "alias/model.onnx"), {"x": WEIGHTS}, 2 * WEIGHTS)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, "absent.bin.*No such file.*must stay beside it"),
        ({"offset": 8}, "has only 23 bytes; its download may have been cut short"),
        ({"offset": 2**64 - 1}, "has only 23 bytes"),
        ({"offset": -1}, "must be a number of bytes"),
        ({"length": 12}, r"12 bytes of data, but f32\[4\] takes 16"),
    ],
)
def test_bad_external_weights(entries, message, tmp_path):
    with pytest.raises(plait.ModelError, match=f'the initializer "w": .*{message}'):
        plait.compile(save_external(tmp_path, **entries))


@pytest.mark.parametrize("kind", ["Git LFS pointer", "HTML page"])
def test_external_weights_that_were_not_downloaded(kind, tmp_path):
    """Either is long enough to pass for the four numbers."""
    path = save_external(tmp_path)
    (tmp_path / "weights.bin").write_bytes(NOT_MODELS[kind])
    with pytest.raises(plait.ModelError, match=f'should be in "weights.bin", but it is .*{kind}'):
        plait.compile(path)


def test_external_weights_need_a_path(tmp_path):
    model = onnx.load(save_external(tmp_path), load_external_data=False)
    with pytest.raises(plait.ModelError, match="loaded by its path"):
        plait.compile(model)


def test_unnamed_sizes_are_named_after_their_place():
    model = build("float[?, n] x", "y = Relu(x)")
    with pytest.raises(plait.InputError, match=r'no input has a size named "m".*"n", "x_dim0"'):
        plait.compile(model, dims={"m": 1})
