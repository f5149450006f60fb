"""The fused and quantized operators of com.microsoft, against ONNX Runtime."""

import functools

import ml_dtypes
import numpy as np
import pytest

import plait
from support.graphs import normal
from support.quantized import (
    MICROSOFT,
    Fed,
    assert_agree,
    codes,
    one_node,
    quantize,
    run,
    run_onnxruntime,
    scales,
)

node = functools.partial(one_node, domain=MICROSOFT)
BATCHES = [(2, 7), (1, 1)]


def tokens(b, s, width=19, seed=0):
    return Fed(normal(b, s, width, seed=seed), "b s _")


@pytest.mark.parametrize(
    ("op", "bias", "attributes"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [normal(19)], {}),
        ("FastGelu", [], {}),
        ("FastGelu", [normal(19)], {}),
        ("QuickGelu", [], {}),
        ("QuickGelu", [], {"alpha": 1.0}),
    ],
)
def test_activations_near_and_far_from_zero(op, bias, attributes):
    xs = [normal(3, 19), 200 * normal(2, 19), normal(0, 19)]
    assert_agree(*(node(op, [Fed(x, "n _"), *bias], **attributes) for x in xs))


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("has_biases", [False, True])
def test_skip_normalizations(op, has_biases):
    biases = [normal(19, seed=1), normal(19, seed=2)][: 1 if "Simplified" in op else 2]

    def case(b, s):
        skip = tokens(b, s, seed=1) if has_biases else Fed(normal(s, 19), "s _")
        inputs = [tokens(b, s), skip, normal(19), *(biases if has_biases else [])]
        return node(op, inputs, "y,,,sum", epsilon=0.01)

    assert_agree(*(case(*sizes) for sizes in BATCHES))


def test_a_skip_normalization_survives_a_large_mean():
    x = np.float32(codes(np.int8, 1, 3, 64) % 9 / 4)
    inputs = [Fed(x), np.full_like(x, 1000), np.ones(64, np.float32)]
    y, mean, factor = run(*node("SkipLayerNormalization", inputs, "y,mean,factor"))
    centre, deviation = x.mean(2, keepdims=True), x.std(2, keepdims=True)
    np.testing.assert_allclose(y, (x - centre) / deviation, atol=1e-4)
    np.testing.assert_allclose(mean, centre + 1000, 1e-6)
    np.testing.assert_allclose(factor, 1 / deviation, 1e-4)


def test_squares_of_half_floats_do_not_overflow():
    x = np.float16(300 * normal(2, 3, 19))
    inputs = [Fed(x), np.zeros_like(x), np.ones(19, np.float16)]
    (y,) = run(*node("SkipSimplifiedLayerNormalization", inputs))
    expected = x / np.sqrt(np.mean(np.float64(x) ** 2, 2, keepdims=True))
    np.testing.assert_allclose(y, np.float16(expected), 2**-10, strict=True)


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_normalization_in_either_domain(axis):
    inputs = [Fed(normal(2, 3, 19), "b _ _"), normal(*(2, 3, 19)[axis:])]
    standard = one_node("SimplifiedLayerNormalization", inputs, "y,factor", axis=axis)
    assert_agree(standard)
    results = run(*node("SimplifiedLayerNormalization", inputs, "y,factor", axis=axis))
    np.testing.assert_allclose(results[0], run_onnxruntime(*standard)[0], 1e-5)


@pytest.mark.parametrize("is_full", [False, True])
def test_embeddings_are_summed_and_normalized(is_full):
    def case(b, s):
        words, segments, places = (
            Fed(np.int32(codes(np.uint8, b, s) % n), "b s") for n in (11, 2, 9)
        )
        mask = Fed(np.int32(np.arange(s) <= 3 * np.arange(b)[:, None]), "b s")
        inputs = [words, None, normal(11, 19), normal(9, 19), None, normal(19), normal(19, seed=1)]
        if is_full:
            inputs[1], inputs[4] = segments, normal(2, 19)
            inputs += [mask, places]
        return node("EmbedLayerNormalization", inputs, "y,counts,sum")

    assert_agree(*(case(*sizes) for sizes in BATCHES))
    if not is_full:
        with pytest.raises(plait.InputError, match=r"EmbedLayerNormalization.*index 9 is out"):
            run(*case(1, 10))


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 5, 3), (5, 7), {"transA": 1, "alpha": 0.5}),
        ((5,), (2, 7, 5), {"transB": 1}),
        ((3, 2, 4, 5), (5, 2, 4, 7), {"transBatchA": 1, "transBatchB": 1}),
        ((5, 2, 3), (7, 2, 5), {"transBatchA": 1, "transBatchB": 1, "transA": 1, "transB": 1}),
    ],
)
def test_fused_matmul_transposes(a, b, attributes):
    assert_agree(node("FusedMatMul", [Fed(normal(*a)), Fed(normal(*b))], **attributes))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv_adds_and_then_activates(activation, parameters):
    inputs = [Fed(normal(2, 4, 5, 7)), normal(6, 2, 3, 3), normal(6), Fed(normal(2, 6, 5, 7))]
    attributes = {"activation": activation, "activation_params": parameters}
    assert_agree(node("FusedConv", inputs, group=2, pads=[1, 1, 1, 1], **attributes))


def test_fused_gemm_activates():
    inputs = [Fed(normal(3, 5)), normal(7, 5), normal(7)]
    assert_agree(node("FusedGemm", inputs, transB=1, activation="LeakyRelu", activation_alpha=0.3))


# Quantized operators.


def grid(dtype, seed):
    return [scales(seed=seed), codes(dtype, seed=seed) // 2]


def operand(dtype, *shape, seed=0):
    return [Fed(codes(dtype, *shape, seed=seed)), *grid(dtype, seed)]


def qlinear_cases(dtype):
    x, other, out = operand(dtype, 2, 3, 7, 9), operand(dtype, 2, 3, 7, 9, seed=1), grid(dtype, 2)
    row, fraction = operand(dtype, 9, seed=1), [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    pool = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    overhanging = {"kernel_shape": [3, 4], "strides": [2, 2], "pads": [1, 0, 0, 0], "ceil_mode": 1}
    return [
        ("QLinearAdd", [*x, *row, *out], {}),
        ("QLinearMul", [*x, *row, *out], {}),
        ("QLinearSigmoid", [*x, *fraction], {}),
        ("QLinearLeakyRelu", [*x, *out], {"alpha": 0.3}),
        ("QLinearSoftmax", [*x, *fraction], {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", [*x, *fraction], {"axis": 2, "opset": 11}),
        ("QLinearGlobalAveragePool", [*x, *out], {}),
        ("QLinearGlobalAveragePool", [*x, *out], {"channels_last": 1}),
        ("QLinearAveragePool", [*x, *out], pool),
        ("QLinearAveragePool", [*x, *out], {**pool, "channels_last": 1, "count_include_pad": 1}),
        ("QLinearAveragePool", [*x, *out], {**overhanging, "count_include_pad": 0}),
        ("QLinearAveragePool", [*x, *out], {**overhanging, "count_include_pad": 1}),
        ("QLinearConcat", [*out, *x, *other], {"axis": -2}),
        ("QLinearWhere", [Fed(normal(2, 3, 7, 9) > 0), *x, *other, *out], {}),
        ("QuantizeLinear", [Fed(normal(3, 9)), scales(3), codes(dtype, 3)], {"axis": 0}),
        ("DequantizeLinear", x, {}),
    ]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"), qlinear_cases(np.uint8) + qlinear_cases(np.int8)
)
def test_operators_on_codes(op, inputs, attributes):
    assert_agree(node(op, inputs, **attributes))


# Here ONNX Runtime multiplies u8 by u8, which it does exactly on every CPU.


@pytest.mark.parametrize("columns", [(), (19,)])
def test_products_that_give_floats(columns):
    b, scale, zero = codes(np.uint8, 37, 19), scales(*columns), codes(np.uint8, *columns)
    a = Fed(codes(np.uint8, 2, 3, 37))
    inputs = [a, b, Fed(scales()), scale, Fed(np.uint8(99)), zero, normal(19)]
    assert_agree(node("MatMulIntegerToFloat", inputs))
    weights = [b, scale, zero, normal(19)]
    assert_agree(*(node("DynamicQuantizeMatMul", [tokens(*n, 37), *weights]) for n in BATCHES))


@pytest.mark.parametrize("result", [[], [np.float32(0.4), np.uint8(131)]])
@pytest.mark.parametrize("transposed", [0, 1])
def test_quantized_gemm(transposed, result):
    a, b = codes(np.uint8, 5, 37), codes(np.uint8, 37, 19)
    a, b = (a.T.copy(), b.T.copy()) if transposed else (a, b)
    bias = codes(np.int16, 19).astype(np.int32)
    inputs = [Fed(a), *grid(np.uint8, 0), b, scales(19), codes(np.uint8, 19), bias, *result]
    assert_agree(node("QGemm", inputs, transA=transposed, transB=transposed, alpha=0.75))


def test_products_of_unsigned_and_signed_codes_do_not_saturate():
    a, b = np.full((3, 64), 255, np.uint8), np.tile(np.int8([127, -128]), (64, 8))
    one, sums = np.float32(1), a.astype(np.int32) @ b
    for case in [
        node("MatMulIntegerToFloat", [Fed(a), b, one, one]),
        node("DynamicQuantizeMatMul", [Fed(np.float32(a)), b, one]),
        node("QGemm", [Fed(a), one, np.uint8(0), b, one, np.int8(0)]),
    ]:
        np.testing.assert_array_equal(run(*case)[0], np.float32(sums), strict=True)


def test_a_sum_of_codes_rounds_halves_to_even_before_its_zero_point():
    a, one, two = np.arange(-9, 9, dtype=np.int8), np.float32(1), np.float32(2)
    (y,) = run(*node("QLinearAdd", [Fed(a), one, None, 0 * a, one, None, two, np.int8(3)]))
    np.testing.assert_array_equal(y, quantize(a, two, np.int8(3)), strict=True)


@pytest.mark.parametrize(
    ("bits", "zeros"),
    [(bits, zeros) for bits in (2, 4, 8) for zeros in ("none", "packed")]
    + [(4, "float"), (4, "flat"), (4, "reordered")],
)
def test_weights_of_a_few_bits_with_a_ragged_last_block(bits, zeros):
    k, n, blocks = 70, 19, 3
    scale, packed = scales(n, blocks), codes(np.uint8, n, -(-blocks * bits // 8))
    parameters = {
        "none": [scale, None, None],
        "packed": [scale, packed, None],
        "float": [scale, normal(n, blocks) + 8, None],
        "flat": [scale.ravel(), packed.ravel(), None],
        # Given `g_idx`, ONNX Runtime ignores packed zero points.
        "reordered": [scale, None, np.int32(codes(np.uint8, k) % blocks)],
    }[zeros]
    weights = [codes(np.uint8, n, blocks, 4 * bits), *parameters, normal(n)]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": 32}
    assert_agree(*(node("MatMulNBits", [tokens(*s, k), *weights], **attributes) for s in BATCHES))


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros"),
    [(4, 32, False), (4, 128, True), (4, 16, True), (2, 32, False), (8, 32, False), (8, 32, True)],
)
def test_the_int8_accuracy_level_quantizes_by_blocks_unless_exact(bits, block, has_zeros):
    k, n = 256, 43
    blocks = k // block
    zeros = codes(np.uint8, n, -(-blocks * bits // 8)) if has_zeros else None
    weights = [codes(np.uint8, n, blocks, block * bits // 8), scales(n, blocks), zeros]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block}

    def with_input(x, **level):
        return node("MatMulNBits", [Fed(x, "b s _"), *weights], **attributes, **level)

    x = normal(2, 7, k)
    x[0, 1], x[1, 2, :block] = 0, 1000 * x[1, 2, :block]
    by_block = x.reshape(2, 7, blocks, block)
    steps = np.maximum(abs(by_block).max(-1, keepdims=True) / 127, np.finfo("f4").tiny)
    quantized = (np.round(by_block / steps) * steps).reshape(x.shape)
    model, feeds = with_input(x, accuracy_level=4)
    for exact, operand in ((False, quantized), (True, x)):
        [found] = plait.compile(model, exact=exact).run(feeds).values()
        [expected] = run_onnxruntime(*with_input(operand))
        limits = 1e-5 * abs(expected).max(-1, keepdims=True)
        assert np.all(abs(found - expected) <= limits)
        [last] = plait.compile(model, exact=exact, last_row_only=["y"]).run(feeds).values()
        assert np.all(abs(last - expected[:, -1:]) <= limits[:, -1:])


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cpu:zen4", "cpu:zen5"])
@pytest.mark.parametrize(("k", "n"), [(576, 1536), (1536, 576), (4096, 1024)])
@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_the_int8_accuracy_level_sums_integers_in_layers_of_real_sizes(target, k, n, precision):
    inputs = [Fed(normal(1, 2, k), "b s _"), codes(np.uint8, n, k // 32, 16), scales(n, k // 32)]
    model, _ = node("MatMulNBits", inputs, K=k, N=n, block_size=32, accuracy_level=4)
    assert "block_scaled_" in plait.explain(model, "scheduled", target=target, precision=precision)


def test_weights_laid_out_by_row_are_an_error():
    inputs = [tokens(1, 1, 64), codes(np.uint8, 2, 3, 16), scales(3, 2)]
    with pytest.raises(plait.ModelError, match=r"MatMulNBits.*but is u8\[2, 3, 16\]"):
        run(*node("MatMulNBits", inputs, K=64, N=3, block_size=32))


ROWS = Fed(np.int64([[4, 0, -1], [-5, 5, -6]]), "b s")


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_rows_of_packed_codes_are_gathered_and_missing_ones_are_zero(bits, has_zeros):
    zeros = codes(np.uint8, 5, -(-3 * bits // 8)) if has_zeros else None
    inputs = [codes(np.uint8, 5, 5 * bits), ROWS, scales(5, 3), zeros]
    assert_agree(node("GatherBlockQuantized", inputs, bits=bits, block_size=16))


@pytest.mark.parametrize(("gathered", "blocked"), [(0, 1), (1, 0), (1, 1)])
def test_four_bit_codes_are_gathered_along_either_axis(gathered, blocked):
    shape = [20, 34]
    table = (codes(np.int8, *shape) >> 4).astype(ml_dtypes.int4)
    shape[blocked] = -(-shape[blocked] // 16)
    zeros = (codes(np.int8, *shape) >> 4).astype(ml_dtypes.int4)
    inputs = [table, Fed(np.int32([[19, -1], [3, 16]])), scales(*shape), zeros]
    axes = {"gather_axis": gathered, "quantize_axis": blocked}
    assert_agree(node("GatherBlockQuantized", inputs, block_size=16, **axes))


@pytest.mark.parametrize("option", [{"bits": 3}, {"weight_prepacked": 1}])
def test_other_weight_layouts_are_refused_by_name(option):
    inputs = [tokens(1, 1, 32), codes(np.uint8, 2, 1, 16), scales(2, 1)]
    with pytest.raises(plait.UnsupportedError, match=f"MatMulNBits.*`{next(iter(option))}`"):
        run(*node("MatMulNBits", inputs, K=32, N=2, block_size=32, **option))


@pytest.mark.parametrize("kind", [0, 1], ids=["fp4", "nf4"])
@pytest.mark.parametrize(("columns", "depth", "block"), [(40, 128, 64), (5, 27, 16)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_the_four_bit_weights_of_bitsandbytes(kind, columns, depth, block, transposed):
    count = columns * depth
    stored = [codes(np.uint8, -(-count // 2)), 50 * scales(-(-count // block))]
    attributes = {"N": columns, "K": depth, "block_size": block, "quant_type": kind}
    x = tokens(2, 3, depth if transposed else columns)
    case = node("MatMulBnb4", [x, *stored], transB=transposed, **attributes)
    (weights,) = run_onnxruntime(
        *node("MatMulBnb4", [Fed(np.eye(depth, dtype=np.float32)), *stored], **attributes)
    )
    expected = x.array @ (weights if transposed else weights.T)
    np.testing.assert_allclose(run(*case)[0], expected, 1e-4, 1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_dynamically_quantized_lstm(dtype, by_column):
    hidden, shape = 12, (2, 48) if by_column else (2,)
    # Codes of 7 bits, whose products ONNX Runtime cannot saturate.
    w, r = (codes(dtype, 2, depth, 4 * hidden) // 2 for depth in (19, hidden))
    zeros = np.full(shape, 64 if dtype == np.uint8 else 0, dtype)
    grids = [scales(*shape) / 4, zeros, scales(*shape, seed=1) / 4, zeros]

    def case(steps):
        x, state = Fed(normal(steps, 1, 19), "t _ _"), normal(2, 1, hidden)
        inputs = [x, w, r, normal(2, 8 * hidden), None, state, state, normal(2, 3 * hidden), *grids]
        attributes = {"hidden_size": hidden, "direction": "bidirectional"}
        return node("DynamicQuantizeLSTM", inputs, "y,h,c", **attributes)

    assert_agree(case(1), case(5))


@pytest.mark.parametrize(
    ("op", "others", "attributes"),
    [
        ("CDist", [normal(4, 5)], {"metric": "euclidean"}),
        ("CDist", [normal(4, 5)], {"metric": "sqeuclidean"}),
        ("ExpandDims", [np.int32(-1)], {}),
        ("GatherND", [np.array([[2, 1], [0, 4]])], {}),
        ("Trilu", [np.int64(1)], {"upper": 0}),
        ("TransposeMatMul", [normal(4, 5)], {"transB": 1, "alpha": 0.5}),
    ],
)
def test_what_older_exporters_write(op, others, attributes):
    assert_agree(node(op, [Fed(normal(3, 5), "n _"), *others], **attributes))


def test_grid_sample_from_before_the_standard():
    inputs = [Fed(normal(1, 2, 4, 5)), Fed(normal(1, 3, 3, 2))]
    assert_agree(node("GridSample", inputs, mode="bilinear", padding_mode="border"))
