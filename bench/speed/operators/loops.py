"""Loops, sequences and recurrent layers."""

from typing import Any

import onnx

from bench.speed.operators.expressions import Cases, Open, Value, fed, floats, op, weights

_FOR = """body (int64 i, bool go, float[1024] state)
    => (bool on, float[1024] next, float[1024] seen) {
    next = Tanh(state)  seen = Identity(next)  on = Identity(go)
}"""
_WHILE = """body (int64 i, bool go, float[1024] state)
    => (bool on, float[1024] next, float[1024] seen) <float limit = {9}> {
    next = Tanh(state)  seen = Identity(next)
    top = ReduceMax<keepdims = 0>(next)  on = Less(top, limit)
}"""
_APPEND = """body (int64 i, bool go, float[1024] state, seq(float[]) list)
    => (bool on, float[1024] next, seq(float[]) longer) {
    next = Tanh(state)  seen = Identity(next)  on = Identity(go)
    longer = SequenceInsert(list, seen)
}"""
_UPDATE_ROW = """body (int64 i, bool go, float[?, 256] state) => (bool on, float[?, 256] next)
    <int64[1] first = {0}, int64[2] one_index = {1, 1}> {
    row = Gather(state, i)  bent = Tanh(row)  rows = Unsqueeze(bent, first)
    at = Reshape(i, one_index)  next = ScatterND(state, at, rows)  on = Identity(go)
}"""


def cases(scale: int) -> Cases:
    for trips in (100, 1000, 4000):
        state, empty = floats(1024), op.SequenceEmpty(dtype=onnx.TensorProto.FLOAT)
        yield f"loop-for-{trips}", _loop(_FOR, scale * trips, state)
        yield f"loop-while-{trips}", _loop(_WHILE, scale * trips, state)
        _, states = _loop(_APPEND, scale * trips, state, empty)
        yield f"loop-append-{trips}", op.ConcatFromSequence(states, axis=0, new_axis=1)
    for trips in (100, 2000):
        rows = floats(Open(scale * trips), 256)
        yield f"loop-rowupdate-{trips}", _loop(_UPDATE_ROW, scale * trips, rows)
    pieces = op.SplitToSequence(floats(Open(scale * 1000), 256), axis=0)
    yield "split-to-sequence-1000", op.ConcatFromSequence(pieces, axis=1)

    for kind in ("lstm", "gru"):
        for length in (100, 1000, 10000):
            yield f"{kind}-128-len{length}", _recurrent(kind, scale * length, 1, 128)
        yield f"{kind}-512-len100", _recurrent(kind, scale * 100, 1, 512)
        yield f"{kind}-256-b32-bi", _recurrent(kind, scale * 100, 32, 256, directions=2)
    yield "lstm-16-len10000", _recurrent("lstm", scale * 10000, 1, 16)
    yield "r2-unrolled-rnn-stack-200", _unrolled(200, scale * 32)


def _loop(text: str, trips: int, *state: Value) -> Any:
    body = onnx.parser.parse_graph(text)
    return op.Loop(fed(trips), True, *state, body=body, outputs=len(body.output) - 1)


def _recurrent(kind: str, length: int, batch: int, width: int, directions: int = 1) -> Any:
    gates, more = (4, {}) if kind == "lstm" else (3, {"linear_before_reset": 1})
    return getattr(op, kind.upper())(
        floats(Open(length), Open(batch, "b"), width),
        weights(directions, gates * width, width, within=0.05),
        weights(directions, gates * width, width, within=0.05),
        weights(directions, 2 * gates * width),
        hidden_size=width,
        direction="forward" if directions == 1 else "bidirectional",
        **more,
    )


def _unrolled(steps: int, batch: int) -> Any:
    states, step = [floats(Open(batch), 1, 64)], weights(64, 64, within=0.1)
    while len(states) < steps:
        states.append(op.Tanh(op.MatMul(states[-1], step)))
    return op.Concat(*states, axis=1)
