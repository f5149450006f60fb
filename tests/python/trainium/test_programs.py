"""Programs for Trainium, run in plait's simulator, which refuses what the hardware would."""

import functools
import re

import numpy as np
import pytest

import plait
from plait.nki_simulator import Simulator
from support.graphs import assert_results, build, normal
from trainium.cases import ATTENTION, CASES, LAYER_NORM, MATRIX, QKV, feeds_for, random_case

pytestmark = pytest.mark.filterwarnings("ignore::plait.SimulatedWarning")

SOFTMAX = build(MATRIX, "y = Softmax(x)")


def launches(model, feeds, **options):
    """Of a model without weights."""
    simulator = Simulator(plait.explain(model, "source", target="nki", **options), "trn2")
    simulator.module.run([], *feeds.values())
    return simulator.launches


def launch_of(body, expected, *inputs, generation="trn2"):
    """Of a kernel on x, z and c, whose sizes are pinned. Also checks its result."""
    parameters = [f"{name}: f32{list(x.shape)}" for name, x in zip("xzc", inputs, strict=False)]
    graph = plait.parse(f"kernel k({', '.join(parameters)}) -> (y) {{ {body} }}")
    simulator = Simulator(plait.explain(graph, "source", target=f"nki:{generation}"), generation)
    (y,) = simulator.module.run([], *inputs)
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4)
    (launch,) = simulator.launches
    return launch


def using_twice(terms):
    """Their sum times their maximum. All of them are live between the two."""
    largest = functools.reduce(lambda a, b: f"max({a}, {b})", terms)
    return f"({' + '.join(terms)}) * {largest}"


def instructions(name, call=-1):
    case = CASES[name]
    (launch,) = launches(case.model, case.calls[call], **case.options)
    return launch.instructions


@pytest.mark.parametrize("name", CASES)
def test_cases_match_the_reference_evaluator(name):
    assert not list(CASES[name].errors())


@pytest.mark.parametrize("seed", range(24))
def test_random_graphs_match_the_reference_evaluator(seed):
    assert not list(random_case(seed).errors())


@pytest.mark.parametrize("target", ["nki:trn1", "nki:trn3"])
@pytest.mark.parametrize(
    "name", ["chain", "transpose", "waves", "causal attention", "attention in f16"]
)
def test_other_generations(name, target):
    assert not list(CASES[name].errors(target))


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        (SOFTMAX, {"m": 129, "n": 2049}),
        (SOFTMAX, {"m": 2, "n": 45_000}),
        (build(*LAYER_NORM), {"m": 257, "n": 4100}),
        (build(QKV, ATTENTION, scale=0.125), {"h": 2, "s": 257, "t": 300, "d": 64}),
        (build(QKV, ATTENTION, scale=0.125), {"h": 1, "s": 129, "t": 4100, "d": 130}),
    ],
)
@pytest.mark.parametrize("pinned", [False, True])
def test_inputs_are_read_once_and_only_the_output_is_written(model, sizes, pinned):
    feeds = feeds_for(model, sizes)
    (launch,) = launches(model, feeds, dims=sizes if pinned else None)
    assert sorted(launch.reads.values()) == sorted(value.nbytes for value in feeds.values())
    assert dict(launch.writes) == {"out": next(iter(feeds.values())).nbytes}


def test_rows_beyond_a_partition_are_read_again_but_write_nothing_more():
    feeds = feeds_for(SOFTMAX, {"m": 2, "n": 60_000})
    (launch,) = launches(SOFTMAX, feeds)
    assert (launch.bytes_read, launch.bytes_written) == (3 * feeds["x"].nbytes, feeds["x"].nbytes)


@pytest.mark.parametrize(
    ("formula", "used"),
    [
        ("x - z", {"tensor_tensor": 1}),
        ("c - x", {"tensor_scalar": 1}),
        ("3 - x * c", {"tensor_scalar": 1}),
        ("z - x * c", {"scalar_tensor_tensor": 1}),
        ("exp(x * 2)", {"activation": 1}),
        ("exp(x + c)", {"activation": 1}),
        ("exp(x * 3 + c)", {"tensor_scalar": 1, "activation": 1}),
        ("1 / z", {"reciprocal": 1}),
        ("x / 4", {"tensor_scalar": 1}),
    ],
)
def test_a_formula_on_one_tile_takes_the_fewest_instructions(formula, used):
    x, z, c = normal(128, 512), normal(128, 512, seed=1), normal(128)
    expected = eval(formula, {"x": x, "z": z, "c": c[:, None], "exp": np.exp})
    body = re.sub(r"\b[xz]\b", r"\g<0>[i, j]", formula).replace("c", "c[i]")
    found = launch_of(f"y[i, j] = {body}", expected, x, z, c).instructions
    assert {name: count for name, count in found.items() if name != "dma_copy"} == used


@pytest.mark.parametrize(("generation", "fills"), [("trn1", 1), ("trn2", 0)])
def test_a_constant_bias_is_a_tile_only_where_it_must_be(generation, fills):
    x = normal(128, 512)
    launch = launch_of("y[i, j] = exp(x[i, j] + 2)", np.exp(x + 2), x, generation=generation)
    assert (launch.instructions["activation"], launch.instructions["memset"]) == (1, fills)


@pytest.mark.parametrize(("generation", "transposes"), [("trn1", 0), ("trn2", 1)])
def test_a_transpose_leaves_nan_and_infinity_in_their_places(generation, transposes):
    x = normal(128, 128)
    x[3, 5], x[100, 7] = np.nan, np.inf
    launch = launch_of("y[j, i] = x[i, j]", x.T, x, generation=generation)
    assert launch.instructions["nc_transpose"] == transposes


def test_a_row_longer_than_a_tile_is_reduced_in_parts():
    x = normal(128, 2 * 2048 + 1)
    used = launch_of("y[i] = max(j, x[i, j])", x.max(1), x).instructions
    assert (used["tensor_reduce"], used["tensor_tensor"]) == (3, 2)


def test_a_product_accumulates_in_one_bank_at_a_time():
    x, z = normal(128, 3 * 128), normal(3 * 128, 9 * 512)
    launch = launch_of("y[i, j] = sum(k, x[k, i] * z[k, j])", x @ z, x.T.copy(), z)
    assert (launch.instructions["nc_matmul"], launch.psum_banks) == (3 * 9, 1)
    assert launch.instructions["tensor_tensor"] == 0


def test_more_live_products_than_banks_take_several_kernels():
    terms = [f"sum(k, x[{n}, k, i] * z[k, j])" for n in range(9)]
    graph = plait.parse(
        f"""kernel k(x: f32[9, 128, 128], z: f32[128, 128]) -> (y) {{
            y[i, j] = {using_twice(terms)}
        }}"""
    )
    used = launches(graph, {"x": normal(9, 128, 128), "z": normal(128, 128)})
    assert sum(launch.instructions["nc_matmul"] for launch in used) == len(terms)
    assert max(launch.psum_banks for launch in used) == 3


def test_the_space_of_a_spent_tile_is_used_again():
    x = normal(128, 27 * 2048)  # More than a partition holds.
    assert launch_of("y[i, j] = tanh(x[i, j])", np.tanh(x), x).sbuf_bytes == 2 * 2048 * 4


def test_tiles_narrow_until_all_that_are_live_fit():
    """At full width the terms would take 240 KB of each partition."""
    x = normal(128, 2048)
    terms = [f"tanh(x[i, j] * {n + 2})" for n in range(30)]
    values = np.stack([np.tanh(x * (n + 2)) for n in range(30)])
    launch = launch_of(f"y[i, j] = {using_twice(terms)}", values.sum(0) * values.max(0), x)
    assert launch.instructions["activation"] == 4 * len(terms)
    assert launch.sbuf_bytes >= len(terms) * 512 * 4


def test_softmax_sums_as_it_exponentiates():
    used = instructions("softmax", call=1)
    assert (used["tensor_reduce"], used["activation"], used["reciprocal"]) == (1, 1, 1)


def test_a_product_and_its_epilogue_are_one_kernel_of_whole_tiles():
    assert instructions("matmul")["nc_matmul"] == 2 * 3 * 2  # Of 200 x 300 x 700.


def test_a_causal_mask_is_computed_and_not_read():
    assert instructions("causal attention")["affine_select"] > 0


def test_a_convolution_loads_each_patch_once_for_all_its_taps():
    model = build(
        "float[1, 8, 10, 10] x, float[8, 8, 3, 3] w", "y = Conv <pads = [1,1,1,1]> (x, w)"
    )
    feeds = feeds_for(model, {})
    (launch,) = launches(model, feeds)
    assert launch.instructions["nc_matmul"] == 9
    assert launch.bytes_read == sum(value.nbytes for value in feeds.values())


def test_numbers_are_printed_exactly():
    """Python reads the second one's shortest text as a double that rounds to its neighbour."""
    bits = np.uint32([0x42F6E979, 0x15AE43FD, 0x3F800001, 0x7F7FFFFF, 0x80800001])
    for number in [*bits.view(np.float32), *np.float32([np.inf, -np.inf, np.nan])]:
        program = plait.compile(build("float[n] x", "y = Mul(x, c)", c=number), target="nki")
        np.testing.assert_array_equal(program(np.float32([1])), [number], strict=True)


@pytest.mark.parametrize(
    "formula",
    [
        "3 * (m // 4) - n % 5",
        "n * (m % 4) // (m // 2)",
        "-(m // 4) * 2",
        "(m - 2 * n) % (2 * n + 1)",
        "m * n // (3 * n % 7)",
    ],
)
@pytest.mark.parametrize("dtype", ["f32", "i64"], ids=["on the chip", "on the host"])
def test_divisions_keep_their_grouping(formula, dtype):
    graph = plait.parse(
        f"kernel k(x: {dtype}[m, n]) -> (y) {{ y[i, j] = x[i, j] + {dtype}({formula}) }}"
    )
    program = plait.compile(graph, target="nki")
    y = program(np.zeros((11, 6), program.inputs[0].dtype))
    assert (y == eval(formula, {"m": 11, "n": 6})).all()


@pytest.mark.parametrize(
    "dtype", ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "f16", "bf16", "f32"]
)
def test_each_type_of_tile_is_moved_unchanged(dtype):
    graph = plait.parse(f"kernel k(x: {dtype}[m, n]) -> (y) {{ y[j, i] = x[i, j] }}")
    assert "on the host" not in plait.explain(graph, target="nki")
    program = plait.compile(graph, target="nki")
    kind = program.inputs[0].dtype
    x = np.maximum(normal(3, 130), 0).astype(kind)
    if kind.kind in "iu":
        limits = np.iinfo(kind)
        x = np.random.default_rng(0).integers(limits.min, limits.max, x.shape, kind, endpoint=True)
    np.testing.assert_array_equal(program(x), x.T, strict=True)


def test_the_text_does_not_grow_with_the_sizes():
    def lines(size):
        dims = {"m": size, "k": size, "n": size}
        text = plait.explain(CASES["matmul"].model, "source", target="nki", dims=dims)
        return text.partition("@nki.jit")[2].count("\n")

    assert lines(1_000_001) <= lines(1001) < 80
    assert "m = x0.shape[0]" in plait.explain(SOFTMAX, "source", target="nki")


def test_one_program_serves_every_size_and_says_that_it_is_simulated():
    program = plait.compile(SOFTMAX, target="nki")
    for shape in [(1, 3), (130, 600)]:
        x = normal(*shape)
        with pytest.warns(plait.SimulatedWarning, match="nki:trn2 is simulated.*plait's simulator"):
            assert_results(program, {"x": x}, np.exp(x) / np.exp(x).sum(1, keepdims=True))
    assert program.compilations == 1
    (kernel,) = program.kernels
    assert "@nki.jit" in kernel.source


@pytest.mark.parametrize(
    ("inputs", "node", "reason"),
    [
        ("double[4] x", "y = Exp(x)", "computes in f64"),
        ("float[40] x, int64[1] k", "y, i = TopK(x, k)", "sorts"),
        (
            "float[9] x, int64[n] i, float[n] u",
            'y = ScatterElements <reduction = "add"> (x, i, u)',
            "indices that may repeat",
        ),
        ("int8[4, 5] a, int8[5, 6] b", "y = MatMulInteger(a, b)", "products of integers"),
    ],
)
def test_what_the_hardware_cannot_do_is_refused(inputs, node, reason):
    model = build(inputs, node)
    model.graph.node[0].name = "the/node"
    with pytest.raises(plait.UnsupportedError, match=f'"the/node": .*{reason}'):
        plait.compile(model, target="nki")


def test_host_work_is_listed():
    listing = plait.explain(CASES["embedding"].model, target="nki")
    host_work = listing.partition("on the host")[2]
    assert "i32[b, s] for Gather" in host_work
    assert "on the host" not in plait.explain(SOFTMAX, target="nki")


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (np.array([[3, 50]]), "index 50 is out of range for axis 0, which has 50 elements"),
        (np.array([3]), r"must be i64\[b, s\]"),
    ],
)
def test_bad_inputs(ids, message):
    with pytest.raises(plait.InputError, match=message):
        plait.compile(CASES["embedding"].model, target="nki")(ids)


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        (SOFTMAX, {"m": 0, "n": 3}),
        (SOFTMAX, {"m": 3, "n": 0}),
        (CASES["matmul"].model, {"m": 2, "k": 0, "n": 3}),
        (build(QKV, ATTENTION, scale=0.125), {"h": 2, "s": 3, "t": 0, "d": 4}),
        (build(QKV, ATTENTION, scale=0.125), {"h": 0, "s": 3, "t": 2, "d": 4}),
        (build(MATRIX, "y = ReduceMax(x, last)", last=[1]), {"m": 3, "n": 0}),
    ],
)
def test_empty_tensors(model, sizes, pinned):
    feeds = feeds_for(model, sizes)
    program = plait.compile(model, "nki", dims=sizes if pinned else None)
    assert_results(program, feeds, *plait.evaluate(model, feeds).values())


def test_integers_of_less_than_a_byte_are_made_on_the_host():
    model = build("float[n] x", "y = QuantizeLinear <output_dtype = 22> (x, scale)", scale=0.5)
    found = plait.compile(model, target="nki")(np.array([-9, -1.2, 0.3, 9], np.float32))
    assert found.astype(int).tolist() == [-8, -2, 1, 7]


def test_a_scatter_that_replaces():
    model = build("float[9, 3] x, int64[n, 1] i, float[n, 3] u", "y = ScatterND(x, i, u)")
    feeds = {"x": normal(9, 3), "i": np.array([[7], [0], [-1]]), "u": normal(3, 3)}
    expected = feeds["x"].copy()
    expected[[7, 0, 8]] = feeds["u"]
    assert_results(plait.compile(model, target="nki"), feeds, expected)


def test_loops_and_branches_run_on_the_host():
    model = build(
        "float[m, 4] x, int64 trips",
        """last, all = Loop(trips, , x) <body = step (int64 i, bool go, float[m, 4] state)
                                              => (bool again, float[m, 4] next, float[m, 4] slice) {
               again = Identity(go)
               total = ReduceSum <keepdims = 0> (state)
               positive = Greater(total, zero)
               next = If(positive) <
                   then_branch = a () => (float[m, 4] lower) { lower = Sub(state, one) },
                   else_branch = b () => (float[m, 4] higher) { higher = Exp(state) }>
               slice = Tanh(next)
           }>""",
        outputs="last, all",
        zero=0.0,
        one=1.0,
    )
    feeds = {"x": normal(3, 4), "trips": np.array(5)}
    assert all(result.matches for result in plait.check(model, feeds, target="nki"))


def test_names_from_the_model_stay_text():
    model = build(MATRIX, "y = Softmax(x)")
    model.graph.node[0].name = '"""\nraise SystemExit\n'
    model.graph.input[0].name = model.graph.node[0].input[0] = "np"
    rows, columns = model.graph.input[0].type.tensor_type.shape.dim
    rows.dim_param, columns.dim_param = "lambda", "x0)\\\n"
    assert plait.check(model, {"np": normal(3, 4)}, target="nki")[0].matches


def test_the_command_emits_a_module_that_runs_by_itself(command, save, tmp_path):
    w = normal(5, 6)
    path = save(build("float[m, 5] x", "y = MatMul(x, w)", w=w))
    command("compile", path, "--target", "nki", "--emit", "out")
    module = Simulator((tmp_path / "out/model.py").read_text(), "trn2").module
    module.__file__ = tmp_path / "out/model.py"
    (y,) = module.run(module.load_weights(), normal(3, 5))
    np.testing.assert_allclose(y, normal(3, 5) @ w, rtol=1e-5, atol=1e-6)
    with pytest.raises(ValueError, match=r'input "x" must be f32\[m, 5\]'):
        module.run(module.load_weights(), normal(3, 4))


@pytest.mark.parametrize("verb", ["run", "bench", "check"])
def test_the_command_says_where_it_runs(command, save, verb):
    assert "plait.compile(" in command(verb, save(SOFTMAX), "--target", "nki", status=1).stderr


def test_targets():
    known = {target.name: target for target in plait.targets()}
    assert all(known[f"nki:trn{n}"].compiles for n in (1, 2, 3))
    assert "simulator" in known["nki:trn2"].description
    with pytest.raises(plait.InputError, match="nki:trn1, nki:trn2, nki:trn3"):
        plait.compile(SOFTMAX, target="nki:trn9")


def test_a_scatter_that_counts():
    how = """mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0, ngram_counts=[0],
             pool_int64s=[5, 7, 9], ngram_indexes=[0, 1, 2]"""
    program = plait.compile(build("int64[2, n] x", f"y = TfIdfVectorizer<{how}>(x)"), "nki")
    np.testing.assert_array_equal(program(np.array([[5, 9, 5], [0, 7, 1]])), [[2, 0, 1], [0, 1, 0]])
