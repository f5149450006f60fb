"""LSTM, GRU and RNN against ONNX Runtime, and LinearAttention against ONNX's reference."""

import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import plait
from support.graphs import assert_results, build, normal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES, HIDDEN = 5, 11


def layer(op, attributes, directions, lengths="lengths"):
    rows = GATES[op] * HIDDEN
    weights = {
        "w": normal(directions, rows, FEATURES) / 2,
        "r": normal(directions, rows, HIDDEN) / 4,
        "bias": normal(directions, 2 * rows),
        "p": normal(directions, 3 * HIDDEN),
    }
    inputs = "float[s0, s1, s2] x, int32[b] lengths, float[h0, h1, h2] h".replace(
        "s2", str(FEATURES)
    )
    outputs, more = ("y, last, cell", ", h, p") if op == "LSTM" else ("y, last", "")
    body = (
        f"{outputs} = {op}<hidden_size={HIDDEN}, {attributes}>(x, w, r, bias, {lengths}, h{more})"
    )
    return build(inputs.replace("h2", str(HIDDEN)), body, outputs, **weights)


def feeds_for(steps, lengths, directions):
    return {
        "x": normal(steps, len(lengths), FEATURES),
        "lengths": np.array(lengths, np.int32),
        "h": normal(directions, len(lengths), HIDDEN),
    }


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", 'direction="bidirectional"'),
        ("LSTM", 'direction="reverse", clip=0.7, input_forget=1'),
        (
            "LSTM",
            'activations=["HardSigmoid", "Softsign", "Elu"], '
            "activation_alpha=[0.3, 0.8], activation_beta=[0.4]",
        ),
        ("GRU", 'direction="bidirectional", linear_before_reset=1'),
        ("GRU", 'direction="reverse", clip=0.9'),
        (
            "RNN",
            'direction="bidirectional", activations=["LeakyRelu", "ScaledTanh"], '
            "activation_alpha=[0.1, 1.5], activation_beta=[0.5]",
        ),
    ],
)
def test_layers_at_ragged_lengths(op, attributes):
    directions = 2 if "bidirectional" in attributes else 1
    model = layer(op, attributes, directions)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    program = plait.compile(model)
    for steps, lengths in [(7, [7, 2, 5]), (1, [1]), (4, [3] * 9)]:
        feeds = feeds_for(steps, lengths, directions)
        assert_results(program, feeds, *session.run(None, feeds))
    assert program.compilations == 1


def test_the_batch_may_come_first():
    both = 'direction="bidirectional"'
    feeds = feeds_for(6, [6, 1, 4], 2)
    y, *states = plait.compile(layer("LSTM", both, 2)).run(feeds).values()
    swapped = {**feeds, "x": feeds["x"].swapaxes(0, 1), "h": feeds["h"].swapaxes(0, 1)}
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_results(plait.compile(layer("LSTM", both + ", layout=1", 2)), swapped, *expected)


def test_no_steps_leave_the_state_and_too_many_are_an_error():
    program = plait.compile(layer("GRU", "layout=0", 1))
    for steps in (0, 3):
        feeds = feeds_for(steps, [0, 0], 1)
        assert_results(program, feeds, np.zeros((steps, 1, 2, HIDDEN)), feeds["h"])
    with pytest.raises(plait.InputError, match='GRU "y": each length must be from 0'):
        program.run(feeds_for(3, [4, 1], 1))


def test_linear_attention_at_any_length():
    body = "y, last, all = LinearAttention<q_num_heads=4, kv_num_heads=2>(q, k, v, past, g, beta)"
    widths = {"q": 12, "k": 6, "v": 10, "g": 6, "beta": 1}
    inputs = ", ".join(f"float[b, t, {width}] {name}" for name, width in widths.items())
    model = build(inputs + ", float[b, 2, 3, 5] past", body, "y, last, all", opset=29)
    program = plait.compile(model)
    for b, t in ((2, 7), (1, 1), (3, 0)):
        feeds = {name: normal(b, t, w, seed=ord(name[0])) / 3 for name, w in widths.items()}
        feeds["past"] = normal(b, 2, 3, 5)
        assert_results(program, feeds, *ReferenceEvaluator(model).run(None, feeds))
    assert program.compilations == 1
