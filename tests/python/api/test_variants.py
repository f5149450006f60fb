"""Which calls compile a variant, which do not, and values that are not plain tensors."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import plait
from support.graphs import assert_results, build, normal

MOST_VARIANTS = 8
X = normal(2, 3, 4)


def sum_over_given_axes(shape="2, 3, 4"):
    return build(f"float[{shape}] x, int64[n] axes", "y = ReduceSum<keepdims=0>(x, axes)")


def with_default():
    body = "y = Mul(x, gain)"
    return build("float[n] x, float[1] gain", body, gain=[2.0])


def assert_sums(program, *axes, x=X):
    assert_results(program, {"x": x, "axes": np.array(axes)}, x.sum(axes))


def test_sizes_never_recompile():
    program = plait.compile(build("float[b, n] x", "y = Neg(x)"))
    assert program.compilations == 1
    for shape in [(1, 1), (3, 70), (0, 5)]:
        assert_results(program, {"x": normal(*shape)}, -normal(*shape))
    assert program.compilations == 1


def test_compiling_waits_for_a_call_that_decides_the_structure():
    program = plait.compile(sum_over_given_axes("a, b, c"))
    assert (program.compilations, program.kernels) == (0, [])
    assert [tensor.name for tensor in program.inputs] == ["x", "axes"]
    for axes, compilations in [((1,), 1), ((0, 2), 2), ((1,), 2), ((2,), 3)]:
        assert_sums(program, *axes)
        assert program.compilations == compilations
    assert_sums(program, 1, x=normal(5, 6, 7))
    assert program.compilations == 3
    assert program.kernels


def test_an_assumed_value_is_not_the_callers_memory():
    program, axes = plait.compile(sum_over_given_axes()), np.array([0])
    program(X, axes)
    axes[0] = 2
    assert_results(program, {"x": X, "axes": axes}, X.sum(2))


def test_the_least_recently_used_variant_is_dropped():
    program = plait.compile(sum_over_given_axes())
    calls = [(axis,) for axis in range(-3, 3)] + [(0, 1), (0, 2), (1, 2)]
    assert len(calls) == MOST_VARIANTS + 1
    for axes in [*calls[:-1], calls[0], calls[-1], calls[0]]:
        assert_sums(program, *axes)
    assert program.compilations == len(calls)
    assert_sums(program, *calls[1])
    assert program.compilations == len(calls) + 1


def test_threads_with_like_calls_compile_once():
    program = plait.compile(sum_over_given_axes())
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda n: assert_sums(program, n % 3), range(60)))
    assert program.compilations == 3


def test_a_default_is_folded_until_it_is_overridden():
    program, x = plait.compile(with_default()), normal(5)
    assert [[tensor.name for tensor in part] for part in (program.inputs, program.defaults)] == [
        ["x"],
        ["gain"],
    ]
    assert_results(program, {"x": x}, 2 * x)
    assert program.compilations == 1
    for gain in (3, 4):
        assert_results(program, {"x": x, "gain": np.float32([gain])}, gain * x)
    assert_results(program, {"x": x}, 2 * x)
    assert program.compilations == 2


def test_sizes_that_share_a_name_may_differ():
    program = plait.compile(build("float[n] a, float[n] b", "y = Concat<axis=0>(a, b)"))
    for sizes, compilations in [((3, 3), 1), ((3, 5), 2), ((7, 2), 2), ((4, 4), 2)]:
        a, b = map(normal, sizes)
        assert_results(program, {"a": a, "b": b}, np.concatenate([a, b]))
        assert program.compilations == compilations


def test_an_input_without_a_rank_gets_a_variant_for_each():
    program = plait.compile(build("float[] x", "y = Neg(x)"))
    assert program.inputs[0].shape is None
    for shape, compilations in [((3,), 1), ((2, 5), 2), ((9,), 2)]:
        assert_results(program, {"x": normal(*shape)}, -normal(*shape))
        assert program.compilations == compilations


def test_a_failed_guard_compiles_another_variant():
    program = plait.compile(build("float[n, 3] x", "y = Squeeze(x)"))
    for rows in (4, 1, 5, 1):
        assert_results(program, {"x": normal(rows, 3)}, normal(rows, 3).squeeze())
    assert program.compilations == 2


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x": X}, 'input "axes" is missing'),
        ({"x": X, "axis": np.array([0])}, 'there is no input named "axis"'),
        ({"x": X[0], "axes": np.array([0])}, r'"x" must be f32\[2, 3, 4\], but it is f32\[3, 4\]'),
        ({"x": X, "axes": np.int32([0])}, r'"axes" must be i64\[n\], but it is i32\[1\]'),
        ({"x": [X], "axes": np.array([0])}, 'input "x" must be an array of f32.*but is a list'),
        ({"x": X, "axes": np.array([3])}, 'ReduceSum "y".*3'),
    ],
)
def test_a_wrong_call_compiles_nothing_and_leaves_the_program_usable(feeds, message):
    program = plait.compile(sum_over_given_axes())
    with pytest.raises(plait.InputError, match=message):
        program.run(feeds)
    assert program.compilations == 0
    assert_sums(program, 0)


def test_a_later_compile_reports_progress_and_can_be_abandoned():
    refusals = []

    def progress(stage, done, total):
        if refusals:
            raise refusals.pop()

    program = plait.compile(sum_over_given_axes(), progress=progress)
    refusals.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        assert_sums(program, 0)
    assert_sums(program, 0)
    refusals.append(KeyboardInterrupt())
    assert_sums(program, 0)


def test_external_data_is_found_from_another_folder(tmp_path, monkeypatch):
    model = build("float[4] x, int64[1] axes", "m = Mul(x, w)  y = ReduceSum(m, axes)", w=normal(4))
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "model.onnx", save_as_external_data=True, size_threshold=0)
    program = plait.compile("model.onnx")
    os.chdir("/")
    assert_results(program, {"x": normal(4), "axes": np.array([0])}, [normal(4) @ normal(4)])


def test_check_explain_and_profile_take_the_variant_for_their_inputs():
    model, feeds = sum_over_given_axes(), {"x": X, "axes": np.array([1])}
    assert [(result.tensor, result.matches) for result in plait.check(model, feeds)] == [
        ("y", True)
    ]
    assert "y[i0 < 2, i1 < 4]" in plait.explain(model, "graph", inputs=feeds)
    with pytest.raises(plait.UnsupportedError, match="axes"):
        plait.explain(model)
    program = plait.compile(model)
    assert len(program.profile(feeds)) == len(program.kernels) == 1


# Sequences, optionals and narrow types


def appending():
    return build("seq(float[n]) s, float[m] x", "y = SequenceInsert(s, x)")


def test_a_sequence_is_a_list():
    program, parts = plait.compile(appending()), [normal(2), normal(5)[::-1], normal(0), normal(3)]
    assert program.inputs[0].is_sequence
    for length in range(len(parts)):
        result = program(parts[:length], parts[length])
        assert [part.tolist() for part in result] == [p.tolist() for p in parts[: length + 1]]
    with pytest.raises(plait.InputError, match='"s" must be a list of arrays of f32'):
        program(normal(2), normal(2))
    with pytest.raises(plait.InputError, match=r"sequence of f32\[n\], but its element 1 is f64"):
        program([normal(2), np.zeros(2)], normal(2))


def test_a_sequence_whose_length_is_known_only_after_the_run():
    program = plait.compile(build("float[n, 3] x", "y = SplitToSequence<keepdims=0>(x)"))
    for rows in (4, 0, 1):
        assert [row.tolist() for row in program(normal(rows, 3))] == normal(rows, 3).tolist()


def test_an_absent_optional_is_none_or_left_out():
    program = plait.compile(build("optional(float[2]) x", "y = Identity(x)"))
    assert program.inputs[0].is_optional
    assert program(None) is None
    assert program.run({}) == {"y": None}
    assert program(normal(2)).tolist() == normal(2).tolist()


@pytest.mark.parametrize("name", ["bfloat16", "float8e5m2", "int4", "float16"])
def test_narrow_types_keep_their_numpy_types(name):
    dtype = np.dtype(getattr(ml_dtypes, name.replace("8e", "8_e"), np.float16))
    x = np.array([[1, -2, 3], [4, -6, 0]]).astype(dtype)
    y = plait.compile(build(f"{name}[2, 3] x", "y = Transpose(x)"))(x)
    assert (y.dtype, y.tolist()) == (dtype, x.T.tolist())


def test_random_values_follow_the_seed_and_the_count_of_runs():
    def two_runs(**options):
        program = plait.compile(build("float[n] x", "y = RandomUniformLike(x)"), **options)
        return [program(normal(16)).tolist() for _ in range(2)]

    first, second = two_runs(seed=7)
    assert first != second
    assert two_runs(seed=7) == [first, second]
    assert two_runs(seed=8)[0] != first
    with pytest.raises(plait.InputError, match="seed must be a whole number"):
        two_runs(seed=-1)


# The command


@pytest.fixture
def given(tmp_path):
    def write(arrays):
        for name, array in arrays.items():
            np.save(tmp_path / f"{name}.npy", array)
        return [f"--input={name}={name}.npy" for name in arrays]

    return write


def test_commands_on_a_model_that_needs_a_call(command, save, given):
    arguments = [save(sum_over_given_axes()), *given({"x": X, "axes": np.array([1])})]
    assert "f32[2, 4]" in command("run", *arguments).stdout
    assert "all match" in command("check", *arguments, "--no-deterministic").stdout
    assert "y[i0 < 2, i1 < 4]" in command("explain", *arguments, "--stage", "graph").stdout
    report = json.loads(command("bench", *arguments, "--runs=1", "--profile", "--json").stdout)
    assert report["kernels"] == len(report["profile"]) == 1


def test_the_command_overrides_a_default(command, save, given, tmp_path):
    inputs = given({"x": np.float32([1, 2]), "gain": np.float32([5])})
    command("run", save(with_default()), *inputs, "-o", "out.npz")
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [5, 10]


def test_the_command_numbers_a_sequences_elements(command, save, given, tmp_path):
    inputs = given({"s[0]": np.float32([1]), "s[1]": np.float32([2, 3]), "x": np.float32([4])})
    command("run", save(appending()), *inputs, "-o", "out.npz")
    saved = {name: array.tolist() for name, array in np.load(tmp_path / "out.npz").items()}
    assert saved == {"y[0]": [1], "y[1]": [2, 3], "y[2]": [4]}


def test_the_command_takes_a_seed(command, save):
    model = save(build("float[4] x", "y = RandomNormalLike(x)"))
    lines = [command("run", model, "--seed", seed).stdout.splitlines()[0] for seed in (1, 1, 2)]
    assert lines[0] == lines[1] != lines[2]
