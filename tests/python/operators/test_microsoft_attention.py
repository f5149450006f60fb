"""The attention operators of com.microsoft, against ONNX Runtime."""

import functools

import numpy as np
import pytest

import plait
from support.graphs import build, normal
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

node = functools.partial(one_node, domain=MICROSOFT)
# Batch, new tokens, cached tokens.
STEPS = [(3, 5, 0), (3, 1, 6), (1, 4, 17)]
ANGLES = normal(32, 8)
TABLES = [np.cos(ANGLES), np.sin(ANGLES)]


def tokens(b, s, width, seed=0, sizes="b s _"):
    return Fed(normal(b, s, width, seed=seed), sizes)


def mask_of(form, b, s, t):
    ends = np.int32([t, 2, t - 1][:b])
    return {
        "none": None,
        "ends": Fed(ends, "b"),
        "ends and starts": Fed(np.int32([*ends, *[0, 1, 0][:b]]), "m"),
        "keys": Fed(np.int32(np.arange(t) < ends[:, None]), "b t"),
        "pairs": Fed(np.int32((normal(b, s, t) > 0) | (np.arange(t) == 0)), "b s t"),
    }[form]


@pytest.mark.parametrize(
    ("mask", "causal"),
    [("none", 1), ("ends", 0), ("ends and starts", 0), ("keys", 1), ("pairs", 0)],
)
def test_attention_with_each_mask_and_a_past(mask, causal):
    def case(b, s, p):
        weights = [normal(10, 36) / 3, normal(36)]
        past = Fed(normal(2, b, 3, p, 4), "_ b _ p _")
        inputs = [tokens(b, s, 10), *weights, mask_of(mask, b, s, p + s), past]
        return node("Attention", inputs, "y,present", num_heads=3, unidirectional=causal)

    assert_agree(*(case(*step) for step in STEPS))


def test_a_mask_of_one_column_masks_nothing():
    def case(mask, sizes):
        inputs = [tokens(2, 5, 10), normal(10, 30) / 3, normal(30), Fed(np.int32(mask), sizes)]
        return node("Attention", inputs, num_heads=2)

    assert_agree(case([[1], [0]], "b _"))
    masks = [[0]], [[0], [1]], [[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]]
    assert_agree(*(case(mask, "m n") for mask in masks))


def test_attention_with_a_bias_a_scale_and_wider_values():
    mask, bias = mask_of("keys", 3, 5, 5), Fed(normal(1, 2, 5, 5))
    inputs = [tokens(3, 5, 10), normal(10, 30) / 3, normal(30), mask, None, bias]
    attributes = {"qkv_hidden_sizes": [8, 8, 14], "scale": 0.3, "mask_filter_value": -2.0}
    assert_agree(node("Attention", inputs, num_heads=2, **attributes))


@pytest.mark.parametrize("causal", [0, 1])
def test_a_sample_whose_keys_are_all_masked_gets_finite_results(causal):
    inputs = [tokens(1, 5, 10), normal(10, 24) / 3, normal(24), Fed(np.zeros((1, 5), np.int32))]
    case = node("Attention", inputs, num_heads=2, unidirectional=causal, mask_filter_value=-50.0)
    assert_agree(case)


def test_quantized_attention():
    def case(b, s, p):
        x, past = Fed(codes(np.uint8, b, s, 12), "b s _"), Fed(normal(2, b, 3, p, 4), "_ b _ p _")
        inputs = [x, codes(np.uint8, 12, 36), normal(36), scales(), scales(36) / 8]
        inputs += [mask_of("ends", b, s, p + s), np.uint8(120), codes(np.uint8, 36), past]
        return node("QAttention", inputs, "y,present", num_heads=3, unidirectional=1)

    assert_agree(*(case(*step) for step in STEPS))


@pytest.mark.parametrize(("mask", "causal"), [("none", 1), ("ends", 0), ("keys", 1), ("pairs", 0)])
def test_multi_head_attention_with_a_past(mask, causal):
    def case(b, s, p):
        inputs = [*(tokens(b, s, 12, seed) for seed in range(3)), normal(36)]
        inputs += [mask_of(mask, b, s, p + s), Fed(normal(b, 1, s, p + s), "b _ s t")]
        inputs += [Fed(normal(b, 3, p, 4, seed=seed), "b _ p _") for seed in range(2)]
        return node("MultiHeadAttention", inputs, "y,k,v", num_heads=3, unidirectional=causal)

    assert_agree(*(case(*step) for step in STEPS))


@pytest.mark.parametrize("in_heads", [False, True])
def test_cross_attention(in_heads):
    shapes = [(2, 3, 9, 4), (2, 3, 9, 4)] if in_heads else [(2, 9, 12), (2, 9, 18)]
    k, v = (Fed(normal(*shape, seed=seed)) for seed, shape in enumerate(shapes))
    inputs = [tokens(2, 5, 12), k, v, normal(36 if in_heads else 42)]
    assert_agree(node("MultiHeadAttention", inputs, num_heads=3))


def test_interleaved_inputs_equal_separate_ones():
    qkv = normal(2, 5, 3, 3, 4)
    q, k, v = (Fed(qkv[:, :, :, n].reshape(2, 5, 12)) for n in range(3))
    (expected,) = run_onnxruntime(*node("MultiHeadAttention", [q, k, v], num_heads=3))
    for inputs in [Fed(qkv)], [q, Fed(qkv[:, :, :, 1:].copy())]:
        (y,) = run(*node("MultiHeadAttention", inputs, num_heads=3))
        np.testing.assert_allclose(y, expected, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("shape", "positions", "attributes"),
    [
        ((2, 5, 48), [7], {}),
        ((2, 5, 48), [[3, 1, 4, 1, 5], [9, 2, 6, 5, 31]], {"interleaved": 1}),
        ((2, 5, 48), [0], {"num_heads": 2, "rotary_embedding_dim": 16}),
        ((2, 3, 5, 16), [27], {}),
    ],
)
def test_rotary_embedding(shape, positions, attributes):
    inputs = [Fed(normal(*shape)), Fed(np.int64(positions)), *TABLES]
    assert_agree(node("RotaryEmbedding", inputs, **attributes))


def grouped(s, totals, cached, more=(), packed=False, longest=None, **attributes):
    """Four query heads share two heads of size 16. `totals` includes the `s` new tokens."""
    b = len(totals)
    new = [tokens(b, s, 64), tokens(b, s, 32, 1), tokens(b, s, 32, 2)]
    inputs = [tokens(b, s, 128), None, None] if packed else new
    inputs += [Fed(normal(b, 2, cached, 16, seed=seed), "b _ p _") for seed in range(2)]
    inputs += [Fed(np.int32(totals) - 1, "b"), Fed(np.int32(longest or max(totals))), *more]
    return node("GroupQueryAttention", inputs, "y,k,v", num_heads=4, kv_num_heads=2, **attributes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "scale": 0.1},
        {"more": TABLES, "do_rotary": 1},
        {"more": TABLES, "do_rotary": 1, "rotary_interleaved": 1, "packed": True},
        {"local_window_size": 3},
        {"softcap": 1.5},
        {"softcap": -1.5},
        {"causal": 0},
        {"smooth_softmax": 1},
        {"more": [None] * 4 + [normal(4)]},
    ],
    ids=lambda options: "-".join(options),
)
def test_grouped_attention_through_a_generation(options):
    prompt, ragged_step, second_prompt = (5, [5, 5], 0), (1, [7, 3, 1], 6), (4, [21], 17)
    step_in_a_larger_buffer = (1, [4, 9], 20)
    steps = [prompt, ragged_step, second_prompt, step_in_a_larger_buffer]
    assert_agree(*(grouped(*step, **options) for step in steps))


def test_grouped_attention_with_given_positions_and_a_bias():
    def case(s, totals, cached):
        b = len(totals)
        positions = Fed(np.int64(codes(np.uint8, b, s) % 20), "b s")
        bias = Fed(normal(b, 1, s, max(totals)), "b _ s t")
        return grouped(s, totals, cached, [*TABLES, positions, bias], do_rotary=1, softcap=2.0)

    assert_agree(case(5, [5, 5], 0), case(1, [7, 3], 6), case(3, [9], 6))
    model, feeds = case(1, [7], 6)
    with pytest.raises(plait.InputError, match="the attention bias must have the shape"):
        run(model, {**feeds, "x10": normal(1, 1, 1, 6)})


@pytest.mark.parametrize("capacity", [4, 7])
def test_a_windows_cache_evicts_as_onnxruntimes_does(capacity):
    options = {"more": TABLES, "do_rotary": 1, "local_window_size": 4, "sliding_window_cache": 1}
    model = grouped(1, [1], capacity, **options)[0]
    program = plait.compile(model)
    shared = {name: np.zeros((1, 2, capacity, 16), np.float32) for name in "kv"}
    total = 0
    for added in [3, 1, 1, 1, 1, 1, 10, 1, 2, 5, 1]:
        total += added
        feeds = grouped(added, [total], capacity, **options)[1]
        feeds |= {"x3": shared["k"], "x4": shared["v"]}
        y, *caches = run_onnxruntime(model, feeds)
        np.testing.assert_allclose(program.run(feeds, out=shared)["y"], y, 1e-4, 1e-5)
        held = total - max(total - 4, 0) // (capacity - 3) * (capacity - 3)
        for ours, theirs in zip(shared.values(), caches, strict=True):
            np.testing.assert_allclose(ours[:, :, :held], theirs[:, :, :held], 1e-4, 1e-5)


def test_a_layer_without_keys_reads_another_layers_cache():
    def case(s, total):
        inputs = [tokens(1, s, 64), *[tokens(1, 0, 32, sizes="b _ _")] * 2]
        inputs += [Fed(normal(1, 2, total, 16, seed=seed), "b _ p _") for seed in range(2)]
        inputs += [Fed(np.int32([total - 1]), "b"), Fed(np.int32(total)), *TABLES]
        return node(
            "GroupQueryAttention", inputs, "y,k,v", num_heads=4, kv_num_heads=2, do_rotary=1
        )

    assert_agree(case(5, 5), case(1, 6), case(3, 9))


@pytest.mark.parametrize("layout", [0, 1])
def test_rotation_by_time_height_and_width(layout):
    def case(b, s):
        positions = Fed(np.int64(codes(np.uint8, 3, b, s) % 32), "_ b s")
        attributes = {"num_heads": 2, "mrope_section": [4, 3, 1], "mrope_layout": layout}
        return node("MRotaryEmbedding", [tokens(b, s, 32), positions, *TABLES], **attributes)

    assert_agree(case(2, 5), case(1, 1))


def test_the_total_length_may_follow_from_a_masks_shape():
    def case(s, totals, cached):
        model, feeds = grouped(s, totals, cached, TABLES, do_rotary=1)
        lengths = build(
            "int64[b, t] mask",
            """shape = Shape(mask)  total = Gather(shape, one)  x6 = Cast<to=6>(total)
               counts = ReduceSum(mask, axes)  lasts = Sub(counts, one)  x5 = Cast<to=6>(lasts)""",
            one=1,
            axes=[1],
        ).graph
        lengths.node.extend(model.graph.node)
        lengths.initializer.extend(model.graph.initializer)
        lengths.input.extend(model.graph.input[:5])
        del lengths.output[:], feeds["x5"], feeds["x6"]
        lengths.output.extend(model.graph.output)
        model.graph.CopyFrom(lengths)
        return model, {**feeds, "mask": np.int64(np.arange(max(totals)) < np.c_[totals])}

    assert_agree(case(5, [5], 0), case(1, [6], 5), case(1, [7, 3], 6))


def test_padding_after_a_prompt_does_not_reach_its_tokens():
    case = grouped(5, [5, 2], 0, TABLES, do_rotary=1)
    y, expected = run(*case)[0], run_onnxruntime(*case)[0]
    np.testing.assert_allclose(y[0], expected[0], 1e-4, 1e-5)
    np.testing.assert_allclose(y[1, :2], expected[1, :2], 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("totals", "longest", "message"),
    [([9], 7, "holds 8"), ([-3], 7, "holds -4"), ([9], 9, "implies 8 earlier tokens")],
)
def test_impossible_lengths_fail_the_run_and_not_the_program(totals, longest, message):
    model, feeds = grouped(1, [7], 6)
    program = plait.compile(model)
    with pytest.raises(plait.InputError, match=f"GroupQueryAttention.*`seqlens_k` {message}"):
        program.run(grouped(1, totals, 6, longest=longest)[1])
    np.testing.assert_allclose(
        program.run(feeds)["y"], run_onnxruntime(model, feeds)[0], 1e-4, 1e-5
    )


@pytest.mark.parametrize(
    ("case", "option"),
    [
        (grouped(1, [2], 1, qk_output=1), "qk_output"),
        (grouped(1, [2], 1, k_quant_type="PER_TENSOR"), "k_quant_type"),
        (grouped(1, [2], 1, [None] * 7 + [normal(16)] * 2), "q_norm_weight"),
        (
            node("Attention", [tokens(1, 2, 4), normal(4, 12)], num_heads=1, do_rotary=1),
            "do_rotary",
        ),
        (node("MultiHeadAttention", [tokens(1, 2, 4)] * 3, "y,,,qk", num_heads=1), "qk"),
    ],
)
def test_other_options_are_refused_by_name(case, option):
    with pytest.raises(plait.UnsupportedError, match=f"`{option}`"):
        run(*case)
