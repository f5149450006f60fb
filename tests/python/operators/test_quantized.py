"""The standard's quantized operators. Products are compared with exact integers from NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import plait
from support.graphs import assert_results, build, normal
from support.quantized import Fed, assert_agree, codes, one_node, quantize, run, scales

ONE = np.float32(1)
SIGNS = [(np.uint8, np.int8), (np.int8, np.int8), (np.uint8, np.uint8), (np.int8, np.uint8)]


def reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


@pytest.mark.parametrize(
    "dtype",
    [
        np.uint8,
        np.int8,
        np.uint16,
        np.int16,
        ml_dtypes.int4,
        ml_dtypes.uint4,
        ml_dtypes.int2,
        ml_dtypes.uint2,
    ],
)
def test_halves_go_to_even_before_an_odd_zero_point_and_the_rest_saturates(dtype):
    x = np.float32([*(np.arange(-9, 9) + 0.5), 0.49999997, 3e9, -3e9, np.inf, -np.inf])
    limits = ml_dtypes.iinfo(dtype)
    (y,) = run(*one_node("QuantizeLinear", [Fed(x), ONE, np.array(1, dtype)], version=25))
    assert y.dtype == dtype
    assert y.astype(int).tolist() == np.clip(np.rint(x) + 1, limits.min, limits.max).tolist()


@pytest.mark.parametrize("target", ["cpu", "cpu:x86-64-v3"])
@pytest.mark.parametrize(("name", "zero"), [("uint8", np.uint8(120)), ("int8", np.int8(-9))])
@pytest.mark.parametrize("pad", [0, 2])
def test_a_function_of_one_code_is_looked_up(target, name, zero, pad):
    model = build(
        f"{name}[n, m] x",
        """real = DequantizeLinear(x, step, zero)  gate = Sigmoid(real)
        gate_codes = QuantizeLinear(gate, fine, zero)
        rounded = DequantizeLinear(gate_codes, fine, zero)  silu = Mul(real, rounded)
        codes = QuantizeLinear(silu, coarse, zero)  y = Pad(codes, pads)""",
        step=np.float32(0.037),
        fine=np.float32(0.0079),
        coarse=np.float32(0.041),
        zero=zero,
        pads=[pad] * 4,
    )
    assert "exp(" not in plait.explain(model, "fused", target=target)
    x = np.arange(3 * 259).astype(name).reshape(3, -1)
    np.testing.assert_array_equal(plait.compile(model, target)(x), *reference(model, {"x": x}))


def test_quantizing_divides_and_does_not_multiply_by_a_reciprocal():
    scale, zero = np.float32(0.0235), np.int16(0)
    x = (np.arange(-2000, 2000, dtype=np.float32) + 0.5) * scale
    assert (quantize(x * (1 / scale), ONE, zero) != quantize(x, scale, zero)).any()
    (y,) = run(*one_node("QuantizeLinear", [Fed(x), scale, zero]))
    np.testing.assert_array_equal(y, quantize(x, scale, zero), strict=True)


@pytest.mark.parametrize(("saturate", "extreme"), [(1, 57344), (0, np.inf)])
def test_float_codes_saturate_on_request(saturate, extreme):
    x = Fed(np.float32([1e6, -np.inf, 2.25, np.nan]))
    attributes = {"output_dtype": TensorProto.FLOAT8E5M2, "saturate": saturate}
    (y,) = run(*one_node("QuantizeLinear", [x, ONE], **attributes))
    np.testing.assert_array_equal(y.astype(np.float32), [extreme, -extreme, 2, np.nan])


@pytest.mark.parametrize(("precision", "code"), [(0, 2048), (TensorProto.FLOAT, 2049)])
def test_the_division_has_the_scales_precision_unless_another_is_named(precision, code):
    inputs = [Fed(np.float32([2049])), np.float16(1), np.int16(0)]
    assert run(*one_node("QuantizeLinear", inputs, version=23, precision=precision))[0] == code


@pytest.mark.parametrize("op", ["QuantizeLinear", "DequantizeLinear"])
@pytest.mark.parametrize(("axis", "block"), [(1, 0), (-1, 0), (1, 4), (-1, 3)])
def test_scales_per_axis_and_per_ragged_block_at_any_size(op, axis, block):
    def case(*shape):
        x = normal(*shape) if op == "QuantizeLinear" else codes(np.int8, *shape)
        sizes, names = list(shape), ["a", "b", "c"]
        if block:
            sizes[axis], names[axis] = -(-shape[axis] // block), "blocks"
        else:
            sizes, names = [sizes[axis]], [names[axis]]
        parameters = [Fed(p, " ".join(names)) for p in (scales(*sizes), codes(np.int8, *sizes))]
        return one_node(op, [Fed(x, "a b c"), *parameters], axis=axis, block_size=block)

    assert_agree(case(2, 9, 19), case(1, 4, 3), case(0, 5, 7))


def test_a_scalar_scale_needs_no_blocks():
    x, scale, zero = normal(2, 9), np.float32(0.1), np.int8(1)
    (y,) = run(*one_node("QuantizeLinear", [Fed(x), scale, zero], block_size=4))
    np.testing.assert_array_equal(y, quantize(x, scale, zero), strict=True)


def test_a_quantize_dequantize_pair_keeps_its_rounding():
    scale, zero = np.float32(0.25), np.uint8(3)
    model, feeds = one_node("QuantizeLinear", [Fed(normal(37)), scale, zero], "q")
    back, _ = one_node("DequantizeLinear", [None, scale, zero])
    back.graph.node[0].input[0] = "q"
    model.graph.node.extend(back.graph.node)
    model.graph.output[0].name = "y"
    expected = (quantize(feeds["x0"], scale, zero) - np.float32(zero)) * scale
    np.testing.assert_array_equal(run(model, feeds)[0], expected, strict=True)


def test_a_dynamic_range_spans_zero():
    xs = [normal(3, 19), abs(normal(1, 5)) + 1, -abs(normal(2, 2)), np.zeros((2, 3), np.float32)]
    cases = [one_node("DynamicQuantizeLinear", [Fed(x, "a b")], "y,scale,zero") for x in xs]
    assert_agree(*cases)
    empty = {"x0": normal(0, 3)}
    assert_results(plait.compile(cases[0][0]), empty, np.zeros((0, 3), np.uint8), 1, np.uint8(0))


@pytest.mark.parametrize(("left", "right"), SIGNS)
def test_integer_products_are_exact_at_any_size(left, right):
    def case(m, k, n):
        a, b, za, zb = codes(left, m, k), codes(right, k, n), codes(left, m), codes(right, n)
        inputs = [Fed(a, "m k"), Fed(b, "k n"), Fed(za, "m"), Fed(zb, "n")]
        expected = (a - za[:, None].astype(np.int32)) @ (b - zb.astype(np.int32))
        return *one_node("MatMulInteger", inputs), expected

    cases = [case(7, 301, 19), case(5, 5, 5), case(1, 1, 1), case(3, 0, 2), case(0, 4, 2)]
    program = plait.compile(cases[0][0])
    for _, feeds, expected in cases:
        assert_results(program, feeds, expected)


def test_sums_beyond_the_precision_of_f32_are_exact():
    a, b = np.full((2, 1001), 255, np.uint8), np.full((1001, 17), 127, np.int8)
    (y,) = run(*one_node("MatMulInteger", [Fed(a), b, None, np.int8(-128)]))
    np.testing.assert_array_equal(y, np.full((2, 17), 255 * 255 * 1001, np.int32), strict=True)


def test_each_matrix_of_a_batch_has_its_own_scales():
    a, za, sa = codes(np.uint8, 2, 3, 21), codes(np.uint8, 2, 3, 1), scales(2, 3, 1)
    b, zb, sb = codes(np.int8, 2, 21, 5), codes(np.int8, 2, 1, 5), scales(2, 1, 5)
    sy, zy = np.float32(0.9), np.int8(-3)
    sums = (a - za.astype(np.int32)) @ (b - zb.astype(np.int32))
    (y,) = run(*one_node("QLinearMatMul", [Fed(a), sa, za, b, sb, zb, sy, zy]))
    expected = quantize(sums.astype(np.float32) * (sa * sb / sy), ONE, zy)
    np.testing.assert_array_equal(y, expected, strict=True)


def test_a_product_rounds_halves_to_even_before_its_zero_point():
    a, zero = np.arange(-9, 9, dtype=np.int8)[:, None], np.int8(0)
    inputs = [Fed(a), ONE, zero, np.int8([[1]]), ONE, zero, np.float32(2), np.int8(3)]
    (y,) = run(*one_node("QLinearMatMul", inputs))
    np.testing.assert_array_equal(y, np.rint(a / 2) + 3)


@pytest.mark.parametrize("group", [1, 2, 6])
def test_a_convolution_pads_with_the_zero_point_and_scales_each_channel(group):
    w, zw, sw = codes(np.int8, 6, 6 // group, 3, 2), codes(np.int8, 6), scales(6)
    sx, zx, sy, zy = np.float32(0.02), np.uint8(201), np.float32(0.7), np.uint8(117)
    bias = codes(np.int16, 6).astype(np.int32)
    window = {"group": group, "pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    image = Fed(codes(np.uint8, 1, 6, 5, 5), "n _ h w")
    integer, _ = one_node("ConvInteger", [image, w, zx, zw], **window)
    linear, _ = one_node("QLinearConv", [image, sx, zx, w, sw, zw, sy, zy, bias], **window)
    integer, linear = plait.compile(integer), plait.compile(linear)
    for x in (codes(np.uint8, 2, 6, 9, 19), codes(np.uint8, 1, 6, 1, 2)):
        centred = [Fed(x - np.float64(zx)), w - zw.reshape(6, 1, 1, 1).astype(np.float64)]
        sums = reference(*one_node("Conv", centred, **window))[0].astype(np.int32)
        assert_results(integer, {"x0": x}, sums)
        steps = (sums + bias[:, None, None]).astype(np.float32) * (sx * sw / sy)[:, None, None]
        assert_results(linear, {"x0": x}, quantize(steps, ONE, zy))


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    "packing",
    [{"bits": bits} for bits in (1, 3, 4, 7, 8)]
    + [{"radix": radix, "group_size": size} for radix, size in [(3, 5), (5, 3), (200, 8)]],
    ids=str,
)
def test_packed_codes_come_back(packing, word):
    radix = packing.get("radix") or 2 ** packing["bits"]
    xs = [(codes(np.uint16, n, 2) % radix).astype(np.uint8) for n in (37, 1, 0)]
    attributes = {"version": 29, "axis": 0, **packing}
    model, _ = one_node("Pack", [Fed(xs[0], "n _")], output_type=word, **attributes)
    program = plait.compile(model)
    for x in xs:
        assert_results(program, {"x0": x}, *reference(model, {"x0": x}))
    unpack, _ = one_node("Unpack", [Fed(program(xs[0]), "n _"), Fed(np.int64(37))], **attributes)
    unpack = plait.compile(unpack)
    for x in xs:
        assert_results(unpack, {"x0": program(x), "x1": np.array(len(x))}, x)


GGUF_BLOCKS = {
    **{"q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34)},
    **{"q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144)},
    **{"q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18)},
    **{"iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17)},
    **{"nvfp4": (64, 36), "q1_0": (128, 18), "q2_0": (64, 18)},
}


@pytest.mark.parametrize("name", GGUF_BLOCKS)
def test_any_bytes_decode_as_the_reference_does(name):
    elements, size = GGUF_BLOCKS[name]
    blocks = codes(np.uint8, 256, size)
    blocks[:, 0] = np.arange(256)  # In some formats, this is the scale.
    attributes = {"format": f"gguf:{name}", "shape": [128, 2 * elements]}
    case = one_node("DequantizePacked", [Fed(blocks.ravel())], version=29, **attributes)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(*case)[0], reference(*case)[0], strict=True)


X, Q = Fed(normal(2, 6)), Fed(codes(np.uint8, 2, 6))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [X, scales(5)], {}, r"must have the shape \[6\], but is f32\[5\]"),
        ("QuantizeLinear", [X, scales(2, 3)], {"block_size": 4}, r"blocks of 4.*\[2, 2\]"),
        ("QuantizeLinear", [X, scales(2, 3)], {"block_size": -2}, "block size is -2"),
        ("QuantizeLinear", [X, ONE, np.int8(0)], {"output_dtype": 2}, "type of the zero point"),
        ("QuantizeLinear", [X, ONE], {"output_dtype": 1}, "codes must be"),
        ("DequantizeLinear", [Q, ONE, np.int8(0)], {}, "element type of its codes"),
        ("MatMulInteger", [Q, codes(np.int16, 6, 2)], {}, "8-bit codes"),
        ("MatMulInteger", [Q, codes(np.int8, 6, 2), Q], {}, r"broadcast to \[2, 1\]"),
        ("Pack", [Q], {"bits": 2, "radix": 3}, "either `bits`"),
        ("Pack", [Q], {"radix": 256, "group_size": 8}, "63 bits"),
        ("Unpack", [Q, np.int64(13)], {"bits": 4}, r"shape \[2, 7\]"),
        ("DequantizePacked", [Q], {"format": "gguf:q4_0", "shape": [32]}, r"shape \[18\]"),
        ("DequantizePacked", [Q], {"format": "gguf:q4_0", "shape": [2, 16]}, "multiple of 32"),
    ],
)
def test_a_bad_node_is_named(op, inputs, attributes, message):
    with pytest.raises(plait.ModelError, match=f'{op} "y".*{message}'):
        run(*one_node(op, inputs, version=29, **attributes))
