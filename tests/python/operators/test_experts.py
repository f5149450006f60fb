"""Mixtures of experts, against ONNX Runtime."""

import numpy as np
import pytest

import plait
from support.graphs import assert_results, build, normal
from support.platforms import EMULATED, on
from support.quantized import (
    MICROSOFT,
    Fed,
    assert_agree,
    codes,
    one_node,
    run,
    run_onnxruntime,
    scales,
)

EXPERTS, WIDTH, INNER = 6, 32, 64
# From fewer picks than experts to blocks of several rows.
COUNTS = [1, 2, 9, 150]
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def routed(count, sizes="t"):
    return [Fed(normal(1, count, WIDTH), f"_ {sizes} _"), Fed(normal(count, EXPERTS), f"{sizes} _")]


def floats(count, sizes="t", k=2, **attributes):
    columns = INNER * (1 + attributes.get("swiglu_fusion", 0))
    first = [normal(EXPERTS, columns, WIDTH) / 5, normal(EXPERTS, columns)]
    second = [normal(EXPERTS, WIDTH, INNER) / 20, normal(EXPERTS, WIDTH)]
    inputs = [*routed(count, sizes), *first, *second]
    return one_node("MoE", inputs, domain=MICROSOFT, k=k, **attributes)


def quantized(count, bits=4, block=0, has_zeros=False):
    layers, zeros = [], []
    for columns, depth in [(2 * INNER, WIDTH), (WIDTH, INNER)]:
        shape = (EXPERTS, columns, depth // block) if block else (EXPERTS, columns)
        weights = codes(np.uint8, EXPERTS, columns, depth * bits // 8)
        layers += [weights, scales(*shape) * 8 / 2**bits, normal(EXPERTS, columns)]
        zeros.append(codes(np.uint8, *shape[:-1], shape[-1] * bits // 8) if has_zeros else None)
    attributes = SWIGLU | {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    inputs = [*routed(count), *layers, None, None, None, *zeros]
    return one_node("QMoE", inputs, domain=MICROSOFT, k=3, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"k": 1},
        {"activation_type": "gelu", "normalize_routing_weights": 1},
        {"activation_type": "silu", "k": EXPERTS},
        SWIGLU | {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 1.5},
    ],
    ids=lambda attributes: "-".join(attributes),
)
def test_experts_of_floats(attributes):
    assert_agree(*(floats(count, **attributes) for count in COUNTS))


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("count", [1, 40])
def test_a_fixed_number_of_tokens(count, k):
    assert_agree(floats(count, "_", k))


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros"), [(4, 0, False), (4, 16, False), (4, 16, True), (8, 0, False)]
)
def test_quantized_experts(bits, block, has_zeros):
    assert_agree(*(quantized(count, bits, block, has_zeros) for count in COUNTS))


@on(*EMULATED)
def test_experts_on_a_gpu(target):
    model, feeds = quantized(9, block=16)
    assert_results(plait.compile(model, target), feeds, *run_onnxruntime(model, feeds))


def test_no_tokens_and_tokens_that_all_pick_the_same():
    model, feeds = floats(150)
    program = plait.compile(model)
    assert program.run(floats(0)[1])["y"].shape == (1, 0, WIDTH)
    feeds["x1"] = np.tile(feeds["x1"][:1], (150, 1))
    assert_results(program, feeds, *run_onnxruntime(model, feeds))


def test_a_nan_stays_with_its_token():
    model, feeds = floats(40, activation_type="silu")
    [expected] = run_onnxruntime(model, feeds)
    feeds["x0"] = feeds["x0"].copy()
    feeds["x0"][0, 0] = expected[0, 0] = np.nan
    assert_results(plait.compile(model), feeds, expected)


def test_the_weights_are_packed_when_compiling_and_stay_in_four_bits():
    text = plait.explain(quantized(9, block=16)[0], stage="optimized")
    assert f"u32[{EXPERTS}, " in text
    assert f"f32[{EXPERTS}, {2 * INNER}, {WIDTH}]" not in text


def test_a_product_with_gathered_weights():
    weights = normal(5, 24, 40)
    model = build(
        "float[b, r, 24] x, int64[b] n", "chosen = Gather(w, n)  y = MatMul(x, chosen)", w=weights
    )
    x, numbers = normal(3, 7, 24), np.int64([4, -5, 4])
    assert_results(plait.compile(model), {"x": x, "n": numbers}, x @ weights[numbers])


@pytest.mark.parametrize(
    ("attributes", "error", "message"),
    [
        ({"use_sparse_mixer": 1}, plait.UnsupportedError, "`use_sparse_mixer`"),
        ({"activation_type": "swiglu"}, plait.UnsupportedError, "`swiglu_fusion` is 0"),
        ({"k": 0}, plait.ModelError, "`k` is 0"),
    ],
)
def test_other_options_are_refused_by_name(attributes, error, message):
    with pytest.raises(error, match=message):
        run(*floats(2, **attributes))
