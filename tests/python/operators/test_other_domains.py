"""The operators of ONNX's preview domains, where the node suite has only fixed sizes."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import plait
from support.graphs import assert_results, build, normal


def in_domain(domain, *arguments, **keywords):
    model = build(*arguments, **keywords)
    model.opset_import.append(helper.make_opsetid(domain, 1))
    return model


def flex_attention(modifier):
    return in_domain(
        "ai.onnx.preview",
        "float[b, 4, l, 8] q, float[b, 2, s, 8] k, float[b, 2, s, 3] v, float[s] bias",
        f"y = ai.onnx.preview.FlexAttention<score_mod = g (s) => (t) {{ {modifier} }}>(q, k, v)",
    )


def test_flex_attention_captures_a_value_at_any_length():
    program = plait.compile(flex_attention("t = Add(s, bias)"))
    for batch, queries, keys in [(1, 1, 1), (2, 5, 19), (1, 0, 3)]:
        q, k, v = normal(batch, 4, queries, 8), normal(batch, 2, keys, 8), normal(batch, 2, keys, 3)
        weights = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / 8**0.5 + normal(keys))
        expected = weights / weights.sum(-1, keepdims=True) @ v.repeat(2, 1)
        assert_results(program, {"q": q, "k": k, "v": v, "bias": normal(keys)}, expected)
    assert program.compilations == 1


def test_a_modifier_must_keep_the_shape():
    with pytest.raises(plait.ModelError, match="the output of `score_mod`"):
        plait.compile(flex_attention("t = Identity(bias)"))


@pytest.mark.parametrize(
    ("operator", "inputs", "outputs"),
    [
        ("Adagrad<decay_factor=0.5, norm_coefficient=0.1, epsilon=0.01>", "x, g, h", "y, h2"),
        ("Adam<alpha=0.8, beta=0.9, norm_coefficient_post=0.1>", "x, g, v, h", "y, v2, h2"),
        (
            'Momentum<alpha=0.9, beta=0.5, norm_coefficient=0.1, mode="standard">',
            "x, g, v",
            "y, v2",
        ),
    ],
)
def test_optimizers_after_their_first_step(operator, inputs, outputs):
    names = inputs.split(", ")
    model = in_domain(
        "ai.onnx.preview.training",
        "float r, int64 t, " + ", ".join(f"float[n] {name}" for name in names),
        f"{outputs} = ai.onnx.preview.training.{operator}(r, t, {inputs})",
        outputs,
    )
    program = plait.compile(model)
    for count in (0, 1, 7):
        feeds = {name: abs(normal(21, seed=seed)) for seed, name in enumerate(names)}
        feeds |= {"r": np.array(0.1, np.float32), "t": np.array(count)}
        assert_results(program, feeds, *ReferenceEvaluator(model).run(None, feeds))


def test_an_optimizer_needs_whole_groups_of_inputs():
    body = "y = ai.onnx.preview.training.Adam(r, t, x, x, x)"
    with pytest.raises(plait.ModelError, match="needs 4 for each tensor, but has 3"):
        plait.compile(in_domain("ai.onnx.preview.training", "float r, int64 t, float[2] x", body))
