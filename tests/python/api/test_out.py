"""`run(inputs, out=...)`: results in the caller's arrays, and state that is updated in place."""

import functools
import pickle

import ml_dtypes
import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.pages import touched_pages, untouched
from support.small_models import HEADS, WIDTH, appending


@pytest.fixture(params=["compiled", "pickled", "library"])
def made(request, tmp_path):
    """Compiles a model, and gives the program in each of the forms that one can have."""

    def make(model):
        program = plait.compile(model, threads=2)
        if request.param == "library":
            return plait.load(program.save(tmp_path / "model.so")[0])
        return pickle.loads(pickle.dumps(program)) if request.param == "pickled" else program

    return make


@functools.cache
def pair():
    return plait.compile(build("float[n] x", "y = Neg(x) z = Concat<axis=0>(x, x)", "y, z"))


def test_results_go_into_the_arrays_which_are_returned(made):
    program = made(build("float[n] x", "y = Neg(x) z = Concat<axis=0>(x, x)", "y, z"))
    x, z = normal(5), np.empty(10, np.float32)
    results = program.run({"x": x}, out={"z": z})
    assert list(results) == ["y", "z"] and results["z"] is z
    np.testing.assert_array_equal(z, np.tile(x, 2))
    np.testing.assert_array_equal(results["y"], -x)
    assert program.run({"x": x[:0]}, out={"z": z[:0]})["y"].shape == (0,)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("float", np.float32),
        ("float16", np.float16),
        ("bfloat16", ml_dtypes.bfloat16),
        ("int8", "i1"),
    ],
)
def test_writing_a_row_of_a_cache_touches_only_that_row(made, element, dtype):
    program = made(appending(element))
    cache = untouched((1, HEADS, 32768, WIDTH), dtype)
    new = np.arange(HEADS * WIDTH).astype(dtype).reshape(1, HEADS, 1, WIDTH)
    program.run({"past": cache, "new": new, "at": np.array([700])}, out={"present": cache})
    assert touched_pages(cache) == HEADS
    np.testing.assert_array_equal(cache[:, :, 700:701], new)
    assert np.count_nonzero(cache) == np.count_nonzero(new)


def test_without_out_or_with_another_array_the_cache_is_left_alone(made):
    program = made(appending())
    past, new = normal(1, HEADS, 8, WIDTH), normal(1, HEADS, 2, WIDTH)
    before, wanted, other = past.copy(), past.copy(), np.full_like(past, np.nan)
    wanted[:, :, 3:5] = new
    feeds = {"past": past, "new": new, "at": np.array([3])}
    np.testing.assert_array_equal(program.run(feeds)["present"], wanted)
    np.testing.assert_array_equal(program.run(feeds, out={"present": other})["present"], wanted)
    np.testing.assert_array_equal(past, before)


@pytest.mark.parametrize("width", [1, WIDTH])
def test_scatters_in_a_row_update_in_place_and_later_nodes_see_it(width):
    model = build(
        "float[room, w] table, int64[n, 1] at, float[n, w] rows",
        """once = ScatterND(table, at, rows)  twice = ScatterND<reduction="add">(once, at, rows)
           flat = Squeeze(at, one)  found = Gather(twice, flat)""",
        "found, twice",
        one=[1],
    )
    program = plait.compile(model, dims={"w": width})
    table, rows = untouched((1 << 18, width)), normal(1, width)
    feeds = {"table": table, "at": np.array([[5000]]), "rows": rows}
    np.testing.assert_array_equal(program.run(feeds, out={"twice": table})["found"], 2 * rows)
    assert touched_pages(table) == 1
    np.testing.assert_array_equal(table[5000], 2 * rows[0])


def test_an_input_that_is_only_passed_on_is_not_touched():
    program = plait.compile(build("float[n] x, float[2] a", "y = Identity(x) b = Neg(a)", "y, b"))
    x = untouched((1 << 20,))
    program.run({"x": x, "a": normal(2)}, out={"y": x})
    assert touched_pages(x) == 0


OVERLAPPING = {
    "map": "y = Add(x, w)  z = Neg(w)",
    "read again later": "y = Add(x, w)  t = CumSum(y, zero)  z = Mul(t, x)",
    "transpose": "y = Transpose(x)  z = Neg(w)",
    "product": "y = MatMul(x, w)  z = MatMul(w, x)",
    "softmax": "y = Softmax(x)  z = Softmax<axis=0>(x)",
    "swap": "y = Identity(w)  z = Identity(x)",
    "scatter of itself": "y = ScatterND(x, reversed, x)  z = Neg(w)",
    "base read later": "y = ScatterND(x, reversed, w)  z = Sub(y, x)",
    "two scatters of one base": "y = ScatterND(x, reversed, w)  z = ScatterND(x, reversed, y)",
    "loop without trips": """
        none = Cast<to=7>(nothing)
        kept = Loop(none, "", x) <body = b (int64 i, bool c, float[40, 40] s)
            => (bool d, float[40, 40] t) { d = Identity(c)  t = Neg(s) }>
        y = Neg(w)  sums = CumSum(y, zero)  z = Add(kept, sums)""",
}


@pytest.mark.parametrize("name", OVERLAPPING)
def test_any_overlap_with_the_inputs_gives_the_same_results(name):
    model = build(
        "float[40, 40] x, float[40, 40] w, float nothing",
        OVERLAPPING[name],
        "y, z",
        zero=0,
        reversed=np.arange(40)[::-1, None],
    )
    program, size = plait.compile(model, threads=2), 1600
    for y_at, z_at, w_at in [
        (0, size, size),
        (size, 0, size),
        (3, 2000, size),
        (0, size, 0),
        (800, 2400, 7),
    ]:
        memory = normal(3 * size)
        x, w, y, z = (memory[at : at + size].reshape(40, 40) for at in (0, w_at, y_at, z_at))
        feeds = {"x": x, "w": w, "nothing": np.float32(0)}
        wanted = program.run(feeds)
        program.run(feeds, out={"y": y, "z": z})
        np.testing.assert_array_equal(y, wanted["y"])
        np.testing.assert_array_equal(z, wanted["z"])


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("z", "message"),
    [
        (np.zeros(7, "f4"), r'output "z" must be f32\[6\], but it is f32\[7\]'),
        (np.zeros((6, 1), "f4"), r"must be f32\[6\], but it is f32\[6, 1\]"),
        (np.zeros(6, "f8"), r"must be f32\[6\], but it is f64\[6\]"),
        (np.zeros(6, "c8"), "holds complex64"),
        (read_only(np.zeros(6, "f4")), 'output "z" must be writable, but is read-only'),
        (np.lib.stride_tricks.as_strided(np.zeros(1, "f4"), [6], [0]), "is broadcast"),
        ([0.0] * 6, "but is a list"),
        (None, "but is a NoneType"),
    ],
)
def test_a_wrong_array_is_refused_before_anything_is_written(z, message):
    x = normal(3)
    with pytest.raises(plait.InputError, match=message) as caught:
        pair().run({"x": x}, out={"y": x, "z": z})
    assert not isinstance(caught.value, plait.PartlyWrittenError)
    np.testing.assert_array_equal(x, normal(3))


def test_so_is_one_whose_shape_depends_on_the_data(made):
    program = made(build("float[n] x", "y = Neg(x)  z = NonZero(y)", "y, z"))
    x = np.float32([1, 0, 2])
    with pytest.raises(plait.InputError, match=r"must be i64\[1, 2\], but it is i64\[1, 3\]"):
        program.run({"x": x}, out={"y": x, "z": np.zeros((1, 3), "i8")})
    np.testing.assert_array_equal(x, [1, 0, 2])
    found = program.run({"x": x}, out={"y": x, "z": np.zeros((1, 2), "i8")})["z"]
    assert (x.tolist(), found.tolist()) == ([-1, 0, -2], [[0, 2]])


def test_names_forms_and_overlaps_of_out_are_checked():
    x, memory = normal(3), np.zeros(24, "f4")
    for out, message in [
        ({"w": x}, 'there is no output named "w"; the model\'s outputs are "y", "z"'),
        ({0: x}, "there is no output named 0"),
        ([x], "out must be a dict"),
        ({"y": memory[:3], "z": memory[2:8]}, 'outputs "y" and "z" overlap'),
        ({"y": memory[:6:2], "z": memory[2:8]}, 'outputs "y" and "z" overlap'),
    ]:
        with pytest.raises(plait.InputError, match=message):
            pair().run({"x": x}, out=out)
    assert not memory.any()
    with pytest.raises(plait.InputError, match='output "y" is a sequence'):
        plait.compile(build("float[n] x", "y = SequenceConstruct(x)")).run({"x": x}, out={"y": x})


def test_an_array_may_be_strided_misaligned_or_in_the_other_byte_order():
    x, table = normal(3), np.zeros((6, 2), "f4")
    misaligned = np.zeros(25, "u1")[1:].view("f4")
    for z in (table[:, 1], table[::-1, 0], misaligned, np.zeros(6, ">f4")):
        assert pair().run({"x": x}, out={"z": z})["z"] is z
        np.testing.assert_array_equal(z, np.tile(x, 2))


@pytest.mark.parametrize("width", [1, WIDTH])
def test_an_index_out_of_range_leaves_the_state_as_it_was(made, width):
    model = build(
        f"float[9, {width}] x, int64[2, 1] at, float[2, {width}] new", "y = ScatterND(x, at, new)"
    )
    x = normal(9, width)
    with pytest.raises(plait.InputError, match="index 9"):
        made(model).run({"x": x, "at": np.array([[4], [9]]), "new": normal(2, width)}, out={"y": x})
    np.testing.assert_array_equal(x, normal(9, width))


def test_a_failure_after_a_write_says_so(made):
    model = build(
        "float[n] x, int64[1] at", "y = CumSum(x, zero)  z = Gather(y, at)", "y, z", zero=0
    )
    with pytest.raises(plait.PartlyWrittenError, match=r"index 5.*may be partly written"):
        made(model).run({"x": normal(3), "at": np.array([5])}, out={"y": np.empty(3, "f4")})


def test_a_call_that_compiles_a_variant_updates_its_state_once():
    model = build(
        "float[3, 3] x, int64[1] axes", "y = Add(x, x)  z = ReduceSum<keepdims=0>(y, axes)", "y, z"
    )
    program, x = plait.compile(model), normal(3, 3)
    for turn, axis in enumerate([0, 1, 0], start=1):
        z = program.run({"x": x, "axes": np.array([axis])}, out={"y": x})["z"]
        np.testing.assert_array_equal(x, 2**turn * normal(3, 3))
        np.testing.assert_allclose(z, x.sum(axis), atol=1e-5)
