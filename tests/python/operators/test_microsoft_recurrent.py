"""The linear attention of com.microsoft and its gates, against ONNX Runtime."""

import functools

import pytest

import plait
from support.graphs import normal
from support.quantized import MICROSOFT, Fed, assert_agree, one_node, run

node = functools.partial(one_node, domain=MICROSOFT)
STEPS = [(2, 5), (1, 1)]


def tokens(b, s, width, seed=0):
    return Fed(normal(b, s, width, seed=seed) / 3, "b s _")


@pytest.mark.parametrize(("query", "key", "state"), [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4)])
def test_linear_attention_with_shared_heads(query, key, state):
    def case(b, s):
        inputs = [tokens(b, s, 8 * query), tokens(b, s, 8 * key, 1), tokens(b, s, 6 * state, 2)]
        inputs += [Fed(normal(b, state, 8, 6), "b _ _ _")]
        inputs += [tokens(b, s, state, 3), tokens(b, s, state, 4)]
        return node("LinearAttention", inputs, "y,state", q_num_heads=query, kv_num_heads=state)

    assert_agree(*(case(*step) for step in STEPS))


@pytest.mark.parametrize("attributes", [{"ndim": 1, "activation": "silu"}, {"dilation": 2}])
def test_a_causal_convolution_with_its_state(attributes):
    def case(b, s):
        past = Fed(normal(b, 6, 3 * attributes.get("dilation", 1)), "b _ _")
        inputs = [Fed(normal(b, 6, s), "b _ s"), normal(6, 1, 4), normal(6), past]
        return node("CausalConvWithState", inputs, "y,state", **attributes)

    assert_agree(*(case(*step) for step in STEPS))


@pytest.mark.parametrize(
    ("op", "more", "outputs", "attributes"),
    [
        ("LinearAttentionGate", [normal(12), normal(12, seed=1), 12], "decay,beta", {}),
        ("LinearAttentionGate", [normal(12), normal(12, seed=1)], "decay", {}),
        ("GatedRMSNorm", [normal(4), 12], "y", {}),
        ("GatedRMSNorm", [normal(12), 12], "y", {"activation": "sigmoid", "epsilon": 0.1}),
        ("GatedAdd", [12, 1], "y", {}),
    ],
)
def test_gates(op, more, outputs, attributes):
    """A number among `more` is the width of a further input for each token."""

    def case(b, s):
        others = [tokens(b, s, x, 1) if isinstance(x, int) else x for x in more]
        return node(op, [tokens(b, s, 12), *others], outputs, **attributes)

    assert_agree(*(case(*step) for step in STEPS))


def test_a_window_of_states_is_refused_by_name():
    inputs = [Fed(normal(1, 6, 2)), normal(6, 1, 4)]
    with pytest.raises(plait.UnsupportedError, match="`state_window`"):
        run(*node("CausalConvWithState", inputs, "y,state", state_window=2))
