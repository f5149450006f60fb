"""Sizes that depend on an input's elements, and structure that depends on a call."""

import numpy as np
import onnx
import pytest

import plait
from support.graphs import I64_MAX, I64_MIN, assert_results, build, normal, slice_end


def ints(values):
    return np.array(values, np.int64)


def test_reshape_reads_its_target_and_refuses_an_impossible_one():
    program = plait.compile(build("float[n, 3, 4] x, int64[3] s", "y = Reshape(x, s)"))
    x = normal(5, 3, 4)
    impossible = [(7, -1, 1), (-1, -1, 1), (5, 3, 5), (-2, -30, 1), (2**32, 2**32, 0)]
    impossible += [(I64_MIN, 1, -1), (I64_MAX, I64_MAX, 60), (2**31 + 1, 2**40, -1)]
    for target in impossible:
        with pytest.raises(plait.InputError, match='Reshape "y"'):
            program(x, ints(target))
    for target, shape in {
        (0, -1, 2): (5, 6, 2),
        (-1, 0, 0): (5, 3, 4),
        (1, 60, 1): (1, 60, 1),
    }.items():
        assert_results(program, {"x": x, "s": ints(target)}, x.reshape(shape))
    assert_results(program, {"x": normal(0, 3, 4), "s": ints([0, 6, 9])}, normal(0, 6, 9))
    assert program.compilations == 1


def test_the_known_part_of_a_shape_stays_known():
    body = "s = Concat<axis=0>(three, n) y = ConstantOfShape(s)"
    program = plait.compile(build("int64[1] n", body, three=[3]))
    assert program.outputs[0].shape[0] == 3
    assert program(ints([4])).shape == (3, 4)


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slice_reads_its_bounds(step):
    body = "y = Slice(x, a, b, axis, step)"
    program = plait.compile(
        build("float[2, n] x, int64[1] a, int64[1] b", body, axis=[1], step=[step])
    )
    bounds = [I64_MIN, -4, -1, 0, 2, 30, 2**31 - 1, I64_MAX - 1, I64_MAX]
    for x in (normal(2, 19), normal(2, 0)):
        for a in bounds[1:]:
            for b in bounds:
                feeds = {"x": x, "a": ints([a]), "b": ints([b])}
                assert_results(program, feeds, x[:, a : slice_end(b) : step])
    assert program.compilations == 1


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_reads_its_amounts(mode):
    program = plait.compile(build("float[n] x, int64[2] p", f'y = Pad<mode="{mode}">(x, p)'))
    x = normal(6)
    for before, after in ((0, 0), (2, 5), (9, 0), (-2, 1)):
        expected = np.pad(x[max(-before, 0) :], (max(before, 0), after), mode)
        assert_results(program, {"x": x, "p": ints([before, after])}, expected)
    for pads in ((-4, -4), (I64_MAX, I64_MAX)):
        with pytest.raises(plait.InputError, match='Pad "y"'):
            program(x, ints(pads))


@pytest.mark.parametrize(
    ("op", "given", "expected"),
    [
        ("Expand(x, s)", (4, 1), lambda x: np.broadcast_to(x, (4, 3))),
        ("Tile(x, s)", (2, 0), lambda x: np.tile(x, (2, 0))),
        ("ConstantOfShape(s)", (2, 5), lambda x: np.zeros((2, 5))),
    ],
)
def test_a_negative_or_huge_size_is_an_input_error(op, given, expected):
    program = plait.compile(build("float[1, 3] x, int64[2] s", f"y = {op}"))
    for sizes in ((-1, 3), (2**47, 3), (I64_MAX, 3)):
        with pytest.raises(plait.InputError, match='"y"'):
            program(normal(1, 3), ints(sizes))
    assert_results(program, {"x": normal(1, 3), "s": ints(given)}, expected(normal(1, 3)))


def test_split_reads_its_sizes():
    program = plait.compile(build("float[n] x, int64[2] s", "a, b = Split(x, s)", "a, b"))
    for cut in (0, 3, 7):
        assert_results(
            program, {"x": normal(7), "s": ints([cut, 7 - cut])}, *np.split(normal(7), [cut])
        )
    with pytest.raises(plait.InputError, match="add up"):
        program(normal(7), ints([3, 5]))


@pytest.mark.parametrize(("name", "dtype"), [("int16", "i2"), ("int64", "i8"), ("float", "f4")])
def test_range_reads_its_bounds(name, dtype):
    program = plait.compile(build(f"{name} a, {name} b, {name} c", "y = Range(a, b, c)"))
    for bounds in [(0, 5, 1), (7, -3, -4), (3, 3, 1), (5, 0, 2), (-30000, 30000, 25000)]:
        result = program(*(np.array(bound, dtype) for bound in bounds))
        np.testing.assert_array_equal(result, np.arange(*bounds).astype(dtype), strict=True)
    with pytest.raises(plait.InputError, match="step must not be 0"):
        program(*(np.array(bound, dtype) for bound in (0, 5, 0)))


def test_a_predicted_length_compiles_once():
    body = """up = Ceil(x)  total = ReduceSum<keepdims=0>(up)  n = Cast<to=7>(total)
        steps = Range(zero, n, one)  shape = Shape(steps)  zeros = ConstantOfShape(shape)
        f = Cast<to=1>(steps)  y = Add(f, zeros)"""
    program = plait.compile(build("float[k] x", body, zero=0, one=1))
    for x in (abs(normal(9)), abs(normal(40)), normal(0)):
        assert_results(program, {"x": x}, np.arange(np.ceil(x).sum()))
    assert program.compilations == 1


def test_axes_specialise_on_their_values_and_nothing_else():
    program = plait.compile(build("float[n, 2] x, int64[k] axes", "y = Unsqueeze(x, axes)"))
    for n, axes in [(3, [0]), (5, [0]), (3, [1, -1]), (1, [0])]:
        assert_results(
            program, {"x": normal(n, 2), "axes": ints(axes)}, np.expand_dims(normal(n, 2), axes)
        )
    assert program.compilations == 2
    with pytest.raises(plait.InputError, match="axis 7 is out of range"):
        program(normal(3, 2), ints([7]))


def test_squeeze_without_axes_follows_the_sizes():
    program = plait.compile(build("float[a, b] x", "y = Squeeze(x)"))
    for shape in [(2, 3), (1, 3), (4, 0), (1, 5), (1, 1)]:
        assert_results(program, {"x": normal(*shape)}, normal(*shape).squeeze())
    assert program.compilations == 3


def test_a_computed_zero_in_a_reshape_copies_the_size():
    body = "n = Shape(like) s = Concat<axis=0>(n, rest) y = Reshape(x, s)"
    program = plait.compile(build("float[4, 6] x, float[n] like", body, rest=[-1]))
    for n, rows in ((2, 2), (0, 4), (8, 8)):
        assert_results(
            program, {"x": normal(4, 6), "like": normal(n)}, normal(4, 6).reshape(rows, -1)
        )
    assert program.compilations == 2


def test_sizes_that_share_a_name_may_differ():
    program = plait.compile(build("float[n] a, float[n] b", "y = Concat<axis=0>(a, b)"))
    for m, n in ((2, 2), (2, 5), (7, 1)):
        assert_results(program, {"a": normal(m), "b": normal(n)}, np.r_[normal(m), normal(n)])
    assert program.compilations == 2


def test_an_input_without_a_rank():
    program = plait.compile(build("float[] x", "y = Transpose(x)"))
    for shape in [(2, 3), (4, 1), (), (2, 3, 4)]:
        assert_results(program, {"x": normal(*shape)}, normal(*shape).T)
    assert program.compilations == 3


def sparse_model(indices):
    model = build("float[2, 3] x", "y = Add(x, w)")
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
    indices = onnx.numpy_helper.from_array(ints(indices))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 3]))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(indices):
    program = plait.compile(sparse_model(indices))
    assert_results(program, {"x": normal(2, 3)}, normal(2, 3) + ints([[0, 5, 0], [0, 0, 7]]))


@pytest.mark.parametrize("indices", [[1, 6], [[0, 3], [1, 2]], [1], [-1, 0]])
def test_a_sparse_initializer_with_bad_indices(indices):
    with pytest.raises(plait.ModelError, match='the initializer "w": its ind'):
        plait.compile(sparse_model(indices))


def test_an_old_opset_serves_the_operators_that_have_not_changed():
    program = plait.compile(build("float[4] x", "y = Relu<consumed_inputs=[0]>(x)", opset=1))
    assert_results(program, {"x": normal(4)}, np.maximum(normal(4), 0))
    with pytest.raises(plait.UnsupportedError, match='"Tile" before opset 6'):
        plait.compile(build("float[4] x", "y = Tile(x, x, x)", opset=5))


def test_an_empty_table_broadcasts_against_a_length_of_one():
    body = "n = Shape(x) rows = Slice(table, zero, n) y = Add(x, rows)"
    program = plait.compile(build("float[n] x, float[m] table", body, zero=[0]))
    for n, m in ((3, 9), (1, 0), (4, 1), (1, 5)):
        assert_results(program, {"x": normal(n), "table": normal(m)}, normal(n) + normal(m)[:n])
    assert program.compilations == 2


def test_dropout_reads_its_mode_and_ratio():
    model = build("float[n] x, float ratio, bool on", "y, mask = Dropout(x, ratio, on)", "y, mask")
    program = plait.compile(model)
    x, ratio = normal(10_001), np.array(0.25, np.float32)
    y, mask = program(x, ratio, np.array(True))
    np.testing.assert_allclose(y, x * mask / 0.75, rtol=1e-6)
    assert abs(mask.mean() - 0.75) < 0.03
    assert (program(x, ratio, np.array(True))[1] != mask).any()
    assert_results(
        program, {"x": x, "ratio": ratio, "on": np.array(False)}, x, np.ones(len(x), bool)
    )
    with pytest.raises(plait.InputError, match='Dropout "y": the ratio'):
        program(x, np.array(1, np.float32), np.array(True))
    assert program.compilations == 1


def test_a_product_of_many_sums_of_sizes_compiles():
    """Each of five sizes is a sum, so the count of elements has thousands of terms."""
    body = """p = Pad<mode="reflect">(x, pads)  t = Transpose<perm=[2,0,1,3,4]>(p)
        y = Conv<pads=[0,1,1,0,1,0], strides=[2,2,2]>(t, w)"""
    program = plait.compile(
        build("float[2,3,1,4,5] x, int64[10] pads", body, w=np.ones((8, 2, 1, 2, 2), "f4"))
    )
    y = program(np.ones((2, 3, 1, 4, 5), "f4"), np.array([0, 1, 0, 1, 1, 0, 0, 0, 2, 1]))
    assert y.shape == (1, 8, 2, 4, 4)
    assert (y[:, :, :, 1:-1, 1:] == 8).all()
