"""The inputs that the command makes up suit the model, whatever they are called."""

import numpy as np
import onnxruntime
import pytest

import plait
from support import small_models as models
from support.graphs import build, normal
from support.small_models import assert_mentions, assert_same


@pytest.fixture
def made_up(command, save, tmp_path):
    """Returns the inputs, once ONNX Runtime and the evaluator have accepted them."""

    def make(model, *arguments):
        command("inputs", save(model), *arguments, "-o", "inputs.npz")
        feeds = dict(np.load(tmp_path / "inputs.npz"))
        onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
        plait.evaluate(model, feeds)
        return feeds

    return make


def shapes(feeds):
    return [array.shape for array in feeds.values()]


def attending(mask_size="total", body="z = Mul(all, c)"):
    model = build(
        "float[past] a, float[new] b, float[total] c", f"all = Concat<axis=0>(a, b) {body}", "z"
    )
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = mask_size
    return model


def strided():
    """As wav2vec2 begins: the last window needs 400 samples."""
    layers = [(10, 5), (3, 2), (3, 2), (3, 2), (3, 2), (2, 2), (2, 2)]
    body = " ".join(
        f"t{n + 1} = Conv<strides=[{stride}]>(t{n}, w{n})" for n, (_, stride) in enumerate(layers)
    )
    weights = {f"w{n}": normal(1, 1, taps) for n, (taps, _) in enumerate(layers)}
    return build("float[batch, 1, samples] t0", body, "t7", **weights)


# Sizes


@pytest.mark.parametrize("name", ["total", "past + new"])
@pytest.mark.parametrize(
    ("arguments", "sizes"),
    [
        ([], (1, 1, 2)),
        (["--dim=new=700"], (1, 700, 701)),
        (["--dim=new=7", "--dim=past=0"], (0, 7, 7)),
    ],
)
def test_a_mask_covers_the_cache_and_the_new_tokens(made_up, name, arguments, sizes):
    assert shapes(made_up(attending(name), *arguments)) == [(size,) for size in sizes]


def test_the_other_sizes_follow_a_given_input(made_up, tmp_path):
    np.save(tmp_path / "c.npy", np.ones(5000, np.float32))
    assert shapes(made_up(attending(), "--input=c=c.npy", "--dim=new=3"))[0] == (4997,)


@pytest.mark.parametrize(("name", "size"), [("past + new", 8), ("2*past - 1", 9), ("past + x", 1)])
def test_a_name_that_is_a_formula_holds_where_the_graph_is_silent(made_up, name, size):
    model = attending(name, "z = Concat<axis=0>(all, c)")
    assert made_up(model, "--dim=past=5", "--dim=new=3")["c"].shape == (size,)


def test_the_graph_outranks_a_name(made_up):
    assert made_up(attending("past + 1"), "--dim=new=3")["c"].shape == (4,)


def test_a_mask_is_long_enough_for_the_positions_that_are_gathered_from_it(made_up):
    body = """n = Size(all)  zero = Constant<value_int=0>()  one = Constant<value_int=1>()
        at = Range(zero, n, one)  z = Gather(c, at)"""
    assert made_up(attending(body=body), "--dim=new=100")["c"].shape == (101,)


def test_audio_is_long_enough_for_every_window(made_up):
    assert shapes(made_up(strided())) == [(1, 1, 400)]


def test_an_image_can_be_halved_and_doubled_again(made_up):
    body = """small = Conv<strides=[32, 32]>(x, w)  large = Resize(small, "", scales)
        y = Concat<axis=1>(x, large)"""
    model = build("float[n, 1, h, w_] x", body, w=normal(1, 1, 1, 1), scales=[1.0, 1, 32, 32])
    assert shapes(made_up(model)) == [(1, 1, 32, 32)]


def test_an_image_with_a_fixed_number_of_patches_is_square(made_up):
    body = "p = Conv<strides=[16, 16]>(x, k)  flat = Reshape(p, to)  y = Concat<axis=0>(flat, pos)"
    model = build(
        "float[1, 1, h, w] x", body, k=normal(1, 1, 16, 16), to=[1, -1], pos=normal(1, 196)
    )
    assert shapes(made_up(model)) == [(1, 1, 224, 224)]


def test_a_size_is_found_however_far_away(made_up):
    model = build(
        "float[1, 1, n] x",
        "t = Conv<strides=[160]>(x, k)  y = MatMul(t, w)",
        k=normal(1, 1, 160),
        w=normal(3000, 1),
    )
    assert shapes(made_up(model)) == [(1, 1, 480000)]


def test_sizes_that_are_equal_move_together(made_up):
    body = "both = Concat<axis=0>(a, b)  y = Conv(both, w)"
    model = build("float[1, 1, n] a, float[1, 1, m] b", body, w=normal(1, 1, 9))
    assert shapes(made_up(model)) == [(1, 1, 9)] * 2


def test_typical_sizes_follow_the_graph_or_a_hint(made_up):
    assert made_up(strided(), "--typical")["t0"].size > 16000
    assert made_up(strided(), "--typical", "--hint=samples=900")["t0"].shape[2] == 900


# Values


def test_a_mask_hides_nothing_and_ids_vary(made_up):
    body = "e = Gather(table, a)  m = Cast<to=1>(b)  kept = Mul(e, m)  y = Softmax(kept)"
    feeds = made_up(build("int64[1, n] a, int64[1, n] b", body, table=normal(9)), "--dim=n=50")
    assert set(feeds["a"].flat) == {0, 1}
    assert set(feeds["b"].flat) == {1}


def test_ids_fit_a_table_of_one_row(made_up):
    assert not made_up(build("int64[50] a", "y = Gather(table, a)", table=normal(1, 4)))["a"].any()


def test_lengths_are_those_of_the_sequences(made_up):
    body = """s = Shape<start=1>(x)  n = Squeeze(s)  at = Range(zero, n, one)
        column = Unsqueeze(a, last)  is_in = Less(at, column)  y = Where(is_in, x, nothing)"""
    model = build("float[b, n_] x, int64[b] a", body, zero=0, one=1, last=[1], nothing=0.0)
    assert made_up(model, "--dim=n_=37", "--dim=b=2")["a"].tolist() == [37, 37]


def test_a_speed_is_not_negative(made_up):
    body = """size = Abs(x)  total = ReduceSum<keepdims=0>(size)  long = Div(total, a)
        n = Cast<to=7>(long)  y = Range(zero, n, one)"""
    assert made_up(build("float[2, 9] x, float a", body, zero=0, one=1))["a"] == 1


def by_rate():
    body = """is_wide = Equal(a, wide)
        y = If(is_wide) <then_branch = t () => (float[] p) { p = MatMul(x, w16) },
                         else_branch = e () => (float[] q) { q = MatMul(x, w8) }>"""
    return build("float[1, n] x, int64 a", body, wide=16000, w16=normal(512, 1), w8=normal(256, 1))


def test_a_sample_rate_is_one_that_the_model_tests_for(made_up):
    feeds = made_up(by_rate())
    assert (feeds["a"], feeds["x"].shape) == (16000, (1, 512))


def test_sizes_suit_the_branch_that_a_given_value_takes(made_up, tmp_path):
    np.save(tmp_path / "a.npy", np.int64(8000))
    assert made_up(by_rate(), "--input=a=a.npy")["x"].shape == (1, 256)


def test_a_shape_that_is_an_input_fits(made_up):
    model = build("float[6, 6] x, int64[2] a", "y = Reshape<allowzero=1>(x, a)")
    assert made_up(model)["a"].tolist() == [6, 6]


def test_a_model_that_has_no_graph_without_a_call(made_up):
    model = build(
        "float[1, 1, n] x, int64[1] a", "t = Conv(x, w)  y = ReduceSum(t, a)", w=normal(1, 1, 9)
    )
    assert made_up(model)["x"].shape == (1, 1, 9)


# What is said


def test_one_line_tells_of_many_inputs(command, save):
    names = [f"x{n}" for n in range(67)]
    model = build(", ".join(f"float[n{x}] {x}" for x in names), f"y = Sum({', '.join(names)})")
    [line] = command("run", save(model)).stderr.splitlines()
    assert_mentions(line, "x0: f32[1]", "and 64 more", "nx0=1", "--input", "--dim")
    assert len(line) < 200


def test_what_cannot_be_met_is_for_the_run_to_report(command, save):
    said = command("run", save(strided()), "--dim=samples=12", status=1).stderr
    assert "Conv" in said.partition("plait: error: ")[2]


def test_saved_inputs_are_those_of_a_run(command, save, tmp_path):
    path = save(models.scale())
    command("inputs", path, "--dim=rows=4", "-o", "in.npz")
    command("run", path, "--dim=rows=4", "-o", "bare.npz")
    assert command("run", path, "--input", "in.npz", "-o", "given.npz").stderr == ""
    assert_same(np.load(tmp_path / "given.npz")["y"], np.load(tmp_path / "bare.npz")["y"])
