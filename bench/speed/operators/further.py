"""Other sizes, axes, types and operators, which no cost or schedule was fitted to."""

from typing import Any

import numpy as np
import onnx

from bench.speed.operators.expressions import (
    Cases,
    Open,
    apply,
    distinct,
    fed,
    floats,
    integers,
    op,
    open_image,
    weight,
    weights,
)

PREFIX = "further-"


def cases(scale: int) -> Cases:
    for kind in (_reductions, _maps, _copies, _indexed, _windows, _products, _sequences):
        for name, outputs in kind(scale):
            yield PREFIX + name, outputs


def _reductions(scale: int) -> Cases:
    yield "sum-open-rows-of-6", op.ReduceSum(floats(Open(scale * 90000), Open(6, "m")), [1])
    yield "min-open-rows-of-12", op.ReduceMin(floats(Open(scale * 40000), Open(12, "m")), [1])
    yield "l1-middle", op.ReduceL1(floats(Open(scale * 24), 700, 96), [1])
    yield "sumsquare-channels", op.ReduceSumSquare(floats(Open(scale * 6), 192, 35, 35), [0, 2, 3])
    yield "mean-f16", op.ReduceMean(floats(Open(scale * 3000), 640, dtype="f2", around=2), [1])
    yield "min-i32", op.ReduceMin(integers(Open(scale * 900), 1500, below=9999, dtype="i4"), [0])
    yield "argmin-middle", op.ArgMin(floats(Open(scale * 12), 150, 900), axis=1)
    yield "softmax-open-rows-of-11", op.Softmax(floats(Open(scale * 30000), Open(11, "m")))
    yield "softmax-f16-2500", op.Softmax(floats(Open(scale * 300), 2500, dtype="f2"))
    yield "logsoftmax-channels", op.LogSoftmax(floats(Open(1), 19, scale * 180, 240), axis=1)
    rows = floats(Open(scale * 2500), 320, dtype="f8")
    yield "layernorm-f64", op.LayerNormalization(rows, weights(320, dtype="f8"))
    yield "l1norm-columns", op.LpNormalization(floats(Open(scale * 700), 900), axis=0, p=1)


def _maps(scale: int) -> Cases:
    count = Open(scale * 700000)
    for function in ("Selu", "Celu", "Cosh", "Acosh", "HardSigmoid"):
        yield f"{function.lower()}-700k", apply(function, floats(count, around=2))
    rows = Open(scale * 1200)
    left, right = floats(rows, Open(1, "a")), floats(Open(1, "b"), Open(900, "c"))
    yield "sub-open-outer", op.Sub(left, right)
    yield "less-f16", op.Less(floats(rows, 1100, dtype="f2"), floats(1100, dtype="f2"))
    words = [integers(rows, 1100, below=30000, dtype="i2") for _ in "ab"]
    yield "xor-i16", op.BitwiseXor(*words)
    yield (
        "cast-i32-f16",
        op.Cast(integers(count, below=999, dtype="i4"), to=onnx.TensorProto.FLOAT16),
    )
    yield "mean-of-70", op.Mean(*(floats(Open(scale * 90), 200) for _ in range(70)))


def _copies(scale: int) -> Cases:
    volume = floats(Open(scale * 3), 20, 33, 41, 17)
    yield "transpose-5d", op.Transpose(volume, perm=[0, 4, 2, 1, 3])
    yield "transpose-i16", op.Transpose(integers(scale * 1300, 1700, below=99, dtype="i2"))
    parts = (floats(Open(scale * 20 + n, f"n{n}"), 300) for n in range(45))
    yield "concat-45-open-lengths", op.Concat(*parts, axis=0)
    yield "split-24", op.Split(floats(Open(scale * 600), 960), axis=1, num_outputs=24, outputs=24)
    image = floats(1, 24, *open_image(scale * 150, 170))
    yield "pad-edge-given", op.Pad(image, fed([0, 0, 2, 5, 0, 0, 7, 1]), mode="edge")
    volume = floats(1, 8, scale * 40, 50, 60)
    yield "pad-reflect-3d", op.Pad(volume, [0, 0, 1, 1, 1] * 2, mode="reflect")
    yield "slice-step3-rows", op.Slice(floats(Open(scale * 3000), 700), [1], [10**9], [0], [3])
    yield "tile-channels", op.Tile(floats(Open(scale * 2), 1, 200, 300), [1, 9, 1, 1])
    yield "depth2space-dcr-3", op.DepthToSpace(floats(1, 36, scale * 110, 130), blocksize=3)


def _indexed(scale: int) -> Cases:
    picks = integers(Open(scale * 90000, "m"), below=40000)
    yield "gather-rows-of-7", op.Gather(floats(Open(40000), 7), picks)
    yield (
        "gather-middle",
        op.Gather(floats(Open(scale * 16), 400, 90), integers(250, below=400), axis=1),
    )
    count = Open(scale * 300000, "m")
    bins = floats(Open(5000)), integers(count, below=5000), floats(count)
    yield "scatter-min", op.ScatterElements(*bins, reduction="min")
    yield "cumsum-f64-rows", op.CumSum(floats(Open(scale * 4000), 90, dtype="f8"), np.int64(1))
    yield "topk-smallest-30", op.TopK(distinct(Open(scale * 90), 7000), [30], largest=0, outputs=2)
    yield "topk-middle", op.TopK(distinct(Open(scale * 4), 900, 80), [5], axis=1, outputs=2)
    yield "unique-f32", op.Unique(integers(Open(scale * 200000), below=3000, dtype="f4"), outputs=4)
    yield "nonzero-i8", op.NonZero(integers(Open(scale * 600), 700, below=2, dtype="i1"))


def _windows(scale: int) -> Cases:
    image = floats(1, 48, *open_image(scale * 90, 70))
    yield "maxpool-k9s2", op.MaxPool(image, kernel_shape=[9, 9], strides=[2, 2], pads=[4] * 4)
    yield "averagepool-k1x17", op.AveragePool(image, kernel_shape=[1, 17], pads=[0, 8] * 2)
    yield "depthwise-k9", op.Conv(image, weights(48, 1, 9, 9), group=48, pads=[4] * 4)
    yield "conv-48to5", op.Conv(image, weights(5, 48, 5, 5), pads=[2] * 4)
    yield "conv-dil5", op.Conv(image, weights(80, 48, 3, 3), pads=[5] * 4, dilations=[5, 5])
    yield "convT-k6s3", op.ConvTranspose(image, weights(48, 16, 6, 6), strides=[3, 3])
    yield "resize-linear-x3", op.Resize(image, None, np.array([1, 1, 3, 3], "f4"), mode="linear")
    yield "resize-nearest-x1.7", op.Resize(image, None, np.array([1, 1, 1.7, 1.7], "f4"))
    sound = floats(1, 192, Open(scale * 1500))
    yield "conv1d-k7d3", op.Conv(sound, weights(192, 192, 7), pads=[9, 9], dilations=[3])
    yield "maxpool1d-k40", op.MaxPool(sound, kernel_shape=[40], strides=[4])


def _products(scale: int) -> Cases:
    steps = floats(Open(scale * 350), Open(2, "b"), 384)
    yield "matmul-rows-outermost", op.MatMul(steps, weights(384, 640))
    yield "matmul-7-rows", op.MatMul(floats(Open(7), 1536), weights(1536, scale * 1536))
    yield "matmul-5-columns", op.MatMul(floats(Open(scale * 9000), 200), weights(200, 5))
    rows = Open(scale * 3000)
    yield "gemm-both-transposed", op.Gemm(floats(150, rows), floats(220, 150), transA=1, transB=1)
    batch = Open(scale * 9000)
    yield "bmm-6x9x5", op.MatMul(floats(batch, 6, 9), floats(batch, 9, 5))
    codes = weight(integers(640, 900, least=-60, below=60, dtype="i1"))
    yield (
        "matmulinteger",
        op.MatMulInteger(integers(Open(scale * 90), 640, below=255, dtype="u1"), codes),
    )
    q, k, v = (floats(1, scale * heads, Open(1500), 80) for heads in (6, 2, 2))
    yield "attention-grouped-causal", op.Attention(q, k, v, is_causal=1)


def _sequences(scale: int) -> Cases:
    def layer(kind: str, gates: int, steps: int, batch: int, size: int) -> Any:
        x = floats(Open(scale * steps), Open(batch, "b"), size)
        w, r = (weights(1, gates * size, size, within=size**-0.5) for _ in "wr")
        return apply(kind, x, w, r, hidden_size=size)

    yield "rnn-24", layer("RNN", 1, 4000, 1, 24)
    yield "gru-72-b3", layer("GRU", 3, 600, 3, 72)
    yield "lstm-200-b8", layer("LSTM", 4, 150, 8, 200)
    yield "dft-open-3001", op.DFT(floats(Open(scale * 4, "b"), Open(3001), 2))
    yield "dft-real-1000", op.DFT(floats(Open(scale * 150), 1000, 1), onesided=1)
