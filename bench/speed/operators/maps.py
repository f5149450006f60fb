"""Elementwise functions, reductions and random numbers."""

import numpy as np
import onnx

from bench.speed.operators.expressions import (
    Cases,
    Open,
    apply,
    floats,
    integers,
    op,
    weights,
)


def cases(scale: int) -> Cases:
    million = Open(scale * 10**6)
    yield from _functions(million)
    rows = Open(scale * 1000)
    left, right = (floats(Open(rows, a), Open(1000, b)) for a, b in ("ab", "cd"))
    yield "add-sym-broadcast", op.Add(left, right)
    yield "dynquant-1M", op.DynamicQuantizeLinear(floats(rows, 1000), outputs=3)
    yield "cast-f32-f16-4M", op.Cast(floats(Open(4 * million)), to=onnx.TensorProto.FLOAT16)

    yield "softmax-f64-1000x1000", op.Softmax(floats(rows, 1000, dtype="f8"))
    yield "softmax-1x150000", op.Softmax(floats(Open(1), scale * 150000), axis=1)
    yield "softmax-200000x2", op.Softmax(floats(Open(scale * 200000), 2), axis=1)
    yield "softmax-1x21x256x256", op.Softmax(floats(Open(1), 21, scale * 256, 256), axis=1)
    yield "logsoftmax-128x50k", op.LogSoftmax(floats(Open(scale * 128), 50000))
    short_rows = floats(Open(scale * 100000), 8)
    yield "layernorm-100kx8", op.LayerNormalization(short_rows, weights(8), weights(8))
    for reduction in ("ReduceSum", "ReduceMax"):
        name, points = reduction.lower(), integers(million, 3, below=4, dtype="f4")
        yield f"{name}-all-4M", apply(reduction, floats(Open(scale * 2000), 2000, around=1))
        for axis in (0, 1):
            yield f"{name}-1Mx3-ax{axis}", apply(reduction, points, [axis])

    yield "random-normal-1M", op.RandomNormalLike(floats(million))
    yield "random-multinomial-50k", op.Multinomial(floats(Open(8), scale * 50000), sample_size=1)
    many = op.Multinomial(floats(Open(1), scale * 50000), sample_size=scale * 1000)
    yield "random-multinomial-50k-x1000", many


def _functions(count: int) -> Cases:
    in_both_types = ["Exp", "Log", "Sigmoid", "Sin", "Tanh"]
    for function in (*in_both_types, "Atan", "Erf", "Round", "Softplus", "Sqrt", "Tan"):
        yield f"{function.lower()}-1M", apply(function, floats(count, around=1.1))
    for function in in_both_types:
        yield f"{function.lower()}-f64-1M", apply(function, floats(count, around=1.1, dtype="f8"))
    yield "sin-large-args-1M", op.Sin(floats(count, within=1e6))
    yield "pow-1M", op.Pow(floats(count, around=2), floats(count))
    yield "mod-i64-1M", op.Mod(integers(count, below=10**9), integers(count, least=1, below=1001))
    yield "fmod-f32-1M", op.Mod(floats(count, within=100), np.float32(6.28), fmod=1)
    yield "r2-mod-f32-phase", op.Mod(floats(count, within=1e4), np.float32(1), fmod=1)
