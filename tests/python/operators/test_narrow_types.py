"""Floats of 16 bits or fewer and integers of less than a byte, against ml_dtypes and NumPy."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import plait
from support.graphs import build, normal, outputs_of

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
FLOAT8S = [np.dtype(f"float8_{name}") for name in ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"]]
FLOAT4, POWERS = np.dtype(ml_dtypes.float4_e2m1fn), np.dtype(ml_dtypes.float8_e8m0fnu)
FLOATS = [*HALVES, *FLOAT8S, FLOAT4]
INTEGERS = [np.dtype(name) for name in ["int4", "uint4", "int2", "uint2"]]
NARROW = [*FLOATS, POWERS, *INTEGERS]

pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")


def number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def spelled(dtype):
    return onnx.TensorProto.DataType.Name(number(dtype)).lower()


def every_value(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits).astype(f"u{dtype.itemsize}").view(dtype)


def assert_identical(result, expected):
    """Zeros must have the same signs, but any NaN will do."""
    assert result.dtype == expected.dtype
    a, b = result.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(a, b, strict=True)
    np.testing.assert_array_equal(np.signbit(a)[a == 0], np.signbit(b)[a == 0])


def run(x, body, opset=25, **initializers):
    """The output `y`, on which the reference evaluator must agree exactly."""
    model = build(f"{spelled(x.dtype)}[n] x", body, opset=opset, **initializers)
    assert all(result.error == 0 for result in plait.check(model, {"x": x}))
    return plait.compile(model).run({"x": x})["y"]


def cast(x, dtype, attributes="", opset=25):
    return run(x, f"y = Cast<to={number(dtype)}{attributes}>(x)", opset)


def ladder(dtype):
    """The magnitudes by code, then the one that a wider exponent would allow next."""
    values = every_value(dtype).astype(np.float64)
    steps = np.unique(np.abs(values[np.isfinite(values)]))
    return np.append(steps, 2 * steps[-1] - steps[-2])


def boundaries(dtype, source):
    """Each value, each halfway point, their neighbours in `source`, and the special values."""
    steps = ladder(dtype)
    points = np.concatenate([steps, (steps[1:] + steps[:-1]) / 2]).astype(source)
    around = [points, np.nextafter(points, source(0)), np.nextafter(points, source(np.inf))]
    sizes = np.concatenate([*around, np.array([np.finfo(source).max, np.inf], source)])
    return np.concatenate([sizes, -sizes])


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_every_value_widens_exactly(dtype):
    x = every_value(dtype)
    assert_identical(cast(x, np.float32), x.astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rounding_from_f32(dtype):
    x = boundaries(dtype, np.float32)
    if dtype != FLOAT4:
        x = np.append(x, np.uint32([0x7F800001, 0x7FC00000, 0xFFFFFFFF]).view(np.float32))
    assert_identical(cast(x, dtype, ", saturate=0"), x.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_f64_is_rounded_only_once(dtype):
    # The boundaries of the two sources correspond, as long as f32 has room for them.
    x, twins = boundaries(dtype, np.float64), boundaries(dtype, np.float32)
    keep = np.isfinite(twins)
    assert_identical(cast(x[keep], dtype, ", saturate=0"), twins[keep].astype(dtype))


@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
def test_saturation(dtype):
    x = np.append(boundaries(dtype, np.float32), np.float32("nan"))
    expected = numpy_helper.saturate_cast(x, dtype)
    assert_identical(cast(x, dtype), expected)
    if dtype.name.endswith("uz"):
        expected[np.isinf(x)] = np.nan
    assert_identical(cast(x, dtype, opset=23), expected)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_rounding_to_powers_of_two(mode, saturate):
    x = np.append(np.abs(boundaries(POWERS, np.float32)), np.float32([0, "nan"]))
    bounded = np.clip(x, 2.0**-127, 2.0**127)
    expected = numpy_helper.to_float8e8m0(bounded, round_mode=mode)
    if not saturate:
        expected[bounded != x] = np.nan
    assert_identical(cast(x, POWERS, f', saturate={saturate}, round_mode="{mode}"'), expected)


@pytest.mark.parametrize("source", [*HALVES, FLOAT8S[2], INTEGERS[0]], ids=str)
@pytest.mark.parametrize("dtype", [*HALVES, FLOAT8S[1], np.dtype("f8"), np.dtype(bool)], ids=str)
def test_between_types(source, dtype):
    x = every_value(source)
    assert_identical(cast(x, dtype, ", saturate=0"), x.astype(np.float32).astype(dtype))


@pytest.mark.parametrize("source", [bool, np.int8, np.uint16, np.int32, np.int64])
@pytest.mark.parametrize("dtype", [*HALVES, INTEGERS[0], INTEGERS[3]], ids=str)
def test_from_integers(source, dtype):
    x = np.arange(-70_000, 70_000).astype(source)
    assert_identical(cast(x, dtype), x.astype(dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_floats_truncate_into_small_integers(dtype):
    x = np.arange(-20, 20, 0.25, np.float32)
    assert_identical(cast(x, dtype), x.astype(dtype))


@pytest.mark.parametrize("dtype", [*HALVES, FLOAT8S[0]], ids=str)
def test_a_cast_rounds_inside_a_kernel(dtype):
    x = normal(37)
    body = f"a = Cast<to={number(dtype)}>(x)  b = Cast<to=1>(a)  y = Sub(x, b)"
    assert_identical(run(x, body), x - x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_result_is_rounded_before_a_cast(dtype):
    x = np.arange(1, 100).astype(dtype)
    y = run(x, "a = Sub(x, tiny)  y = Cast<to=6>(a)", tiny=np.array(2**-14, dtype))
    np.testing.assert_array_equal(y, np.arange(1, 100))


@pytest.mark.parametrize("dtype", [*HALVES, *FLOAT8S, POWERS], ids=str)
def test_moving_and_bitcasting_keep_the_bits(dtype):
    x = every_value(dtype)
    bits = x.view(f"u{dtype.itemsize}")
    model = build(
        f"{spelled(bits.dtype)}[n] bits, {spelled(dtype)}[n] x",
        f"""a = BitCast<to={number(dtype)}>(bits)  b = Concat<axis=0>(a, x, stored)
            y = Gather(b, order)  z = BitCast<to={number(bits.dtype)}>(y)""",
        outputs="y, z",
        opset=26,
        stored=x,
        order=np.arange(3 * x.size)[::-1],
    )
    for result in plait.compile(model).run({"bits": bits, "x": x}).values():
        np.testing.assert_array_equal(result.view(bits.dtype), np.tile(bits, 3)[::-1])


def test_a_bitcast_counts_bits_rather_than_bytes():
    x = every_value(INTEGERS[0])
    assert_identical(run(x, f"y = BitCast<to={number(FLOAT4)}>(x)", 26), x.view(FLOAT4))
    with pytest.raises(plait.ModelError, match="i4 and u8 must be equally wide"):
        run(x, "y = BitCast<to=2>(x)", 26)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_initializers(dtype, raw):
    values = np.resize(every_value(dtype)[1:], 99)  # An odd count leaves the last byte part empty.
    model = build("", "y = Cast<to=1>(w)", opset=25)
    stored = helper.make_tensor("w", number(dtype), [99], values, raw)
    model.graph.initializer.append(stored)
    expected = numpy_helper.to_array(stored).astype(np.float32)
    assert_identical(plait.compile(model).run({})["y"], expected)


def test_a_short_packed_initializer_is_refused():
    model = build("", "y = Cast<to=1>(w)", w=np.zeros(5, INTEGERS[0]))
    model.graph.initializer[0].raw_data = b"12"
    with pytest.raises(plait.ModelError, match=r"2 bytes of data, but i4\[5\] takes 3"):
        plait.compile(model)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_sums_and_their_counts_are_carried_in_f32(dtype):
    x = np.full(100_000, 3, dtype)
    assert_identical(run(x, "y = ReduceMean(x)"), x[:1])
    assert_identical(run(x[:3000], "y = CumSum(x, axis)", axis=0)[-1:], np.array([9000], dtype))


def test_a_size_may_be_computed_in_f16():
    body = """n = Shape(x)  a = Cast<to=10>(n)  b = Mul(a, ratio)  c = Ceil(b)  m = Cast<to=7>(c)
              y = Slice(x, zero, m)"""
    model = build("float16[n] x", body, ratio=np.float16(0.5), zero=[0])
    program = plait.compile(model)
    for size, kept in [(7, 4), (2049, 1024)]:
        x = normal(size).astype(np.float16)
        assert_identical(program.run({"x": x})["y"], x[:kept])
        assert all(result.matches for result in plait.check(model, {"x": x}))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_check_allows_for_roundings_that_fall_differently(dtype):
    w, to = normal(512, 512) / 20, number(dtype)
    layers = [f"a{n} = MatMul(x{n}, w)  b{n} = Cast<to={to}>(a{n})" for n in range(4)]
    body = "".join(f"{layer}  x{n + 1} = Cast<to=1>(b{n})  " for n, layer in enumerate(layers))
    results = plait.check(build("float[64, 512] x0", body, "x4", w=w), {"x0": normal(64, 512)})
    assert all(result.matches for result in results)
    assert results[-1].error > 1e-4


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_layers_at_ragged_sizes(dtype):
    w, scale = (100 * normal(19, 33)).astype(dtype), normal(33).astype(dtype)
    body = "a = MatMul(x, w)  b = LayerNormalization(a, scale)  y = Softmax(b)"
    model = build(f"{spelled(dtype)}[n, 19] x", body, w=w, scale=scale)
    program = plait.compile(model)
    for rows in [0, 1, 13]:
        x = normal(rows, 19).astype(dtype)
        a = x.astype(np.float64) @ w.astype(np.float64)
        b = (a - a.mean(1, keepdims=True)) / a.std(1, keepdims=True) * scale.astype(np.float64)
        y = program.run({"x": x})["y"]
        assert y.dtype == dtype
        expected = np.exp(b) / np.exp(b).sum(1, keepdims=True)
        rounding = float(ml_dtypes.finfo(dtype).eps)
        np.testing.assert_allclose(y.astype(np.float64), expected, 8 * rounding, strict=True)
    assert all(result.matches for result in plait.check(model, {"x": x}))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_sorting_and_scattering(dtype):
    x, at = normal(50).astype(dtype), np.arange(50) % 7
    assert_identical(
        run(x, "y, i = TopK(x, k)", k=[5]), -np.sort(-x.astype("f4"))[:5].astype(dtype)
    )
    assert_identical(run(x, "y = ScatterElements(x, at, x)", at=np.arange(50)[::-1]), x[::-1])
    top = x.astype(np.float32)
    np.maximum.at(top, at, top.copy())
    body = 'y = ScatterElements<reduction="max">(x, at, x)'
    assert_identical(run(x, body, at=at), top.astype(dtype))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_loop_carries_narrow_state(dtype):
    kind = spelled(dtype)
    body = f"""y = Loop(trips, "", x) <body = step (int64 i, bool go, {kind}[n] a)
               => (bool more, {kind}[n] b) {{ more = Identity(go)  b = Add(a, x) }}>"""
    x = expected = normal(21).astype(dtype)
    for _ in range(100):
        expected = expected + x
    assert_identical(run(x, body, trips=100), expected)


@pytest.mark.parametrize("dtype", [*HALVES, FLOAT8S[2], FLOAT4, INTEGERS[0]], ids=str)
def test_the_command_reads_shows_and_writes(dtype, command, save, tmp_path):
    model = save(build(f"{spelled(dtype)}[n] x", "y = Identity(x)", opset=25))
    x = np.array([-3, 0, 2], dtype)
    np.save(tmp_path / "x.npy", x)
    assert "[3]  -3 0 2" in command("run", model, "--input", "x=x.npy", "-o", "y.npz").stdout
    with np.load(tmp_path / "y.npz") as archive:
        assert_identical(archive["y"].view(dtype), x)

    command("run", model, "--dim", "n=100", "-o", "y.npz")
    with np.load(tmp_path / "y.npz") as archive:
        made_up = archive["y"].view(dtype).astype(np.float32)
    assert np.all(np.abs(made_up) <= 1) and made_up.std() > 0.3


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:aarch64"])
def test_conversions_call_no_library(target):
    body = """a = Mul(x, x)  b = Floor(a)  c = Cast<to=11>(b)  d = Sqrt(c)  e = Cast<to=10>(d)
              f = Cast<to=16>(e)  g = Cast<to=7>(f)  y = Cast<to=10>(g)"""
    assembly = plait.explain(build("float16[n] x", body), stage="assembly", target=target)
    assert "__extend" not in assembly and "__trunc" not in assembly and "__gnu_" not in assembly


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("s = Reshape(x, signal)  y = STFT(s, step, a)", "y"),
        (
            "y, mean, variance = BatchNormalization<training_mode=1>(x, a, b, b, a)",
            "y, mean, variance",
        ),
        ("y, mean, inverse = LayerNormalization(x, a, b)", "y, mean, inverse"),
        ("y, inverse = SimplifiedLayerNormalization(x, a)", "y, inverse"),
    ],
)
def test_an_f16_operator_rounds_only_its_results(body, outputs):
    x, a, b = (array.astype(np.float16) for array in (normal(16, 8) + 3, abs(normal(8)), normal(8)))
    lists = {"signal": [1, -1, 1], "step": 4}
    found = outputs_of(build("float16[16, 8] x", body, outputs, a=a, b=b, **lists), x=x)
    x, a, b = (array.astype(np.float32) for array in (x, a, b))
    wide = outputs_of(build("float[16, 8] x", body, outputs, a=a, b=b, **lists), x=x)
    for narrow, exact in zip(found, wide, strict=True):
        half_a_step = np.spacing(abs(narrow)).astype(np.float32) / 2
        assert (abs(narrow - exact) <= half_a_step + 1e-6 * abs(exact).max()).all()


def test_f32_statistics_are_not_rounded_to_an_f16_input():
    """In f16 the first variance is infinite, and the second mean is 1000."""
    statistics = {"one": [1.0, 1], "zero": [0.0, 0], "mean": [0, 1000.2], "variance": [1e6, 1]}
    body = "y = BatchNormalization<epsilon=0.0>(x, one, zero, mean, variance)"
    [y] = outputs_of(build("float16[1, 2] x", body, **statistics), x=np.float16([[2000, 1000]]))
    np.testing.assert_allclose(y, [[2, -0.2]], 1e-3)
