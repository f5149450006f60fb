"""Parts of real networks, at their own widths and with seeded weights."""

import numpy as np

from support.graphs import build, normal


def encoder():
    """One layer of MiniLM, at its own width."""
    return build(
        "int64[batch, length] ids, float[batch, 1, 1, length] mask",
        """
        words = Gather(table, ids)
        x = LayerNormalization(words, gain, bias)
        q = MatMul(x, wq)  q4 = Reshape(q, split)  qt = Transpose<perm=[0, 2, 1, 3]>(q4)
        k = MatMul(x, wk)  k4 = Reshape(k, split)  kt = Transpose<perm=[0, 2, 3, 1]>(k4)
        v = MatMul(x, wv)  v4 = Reshape(v, split)  vt = Transpose<perm=[0, 2, 1, 3]>(v4)
        scores = MatMul(qt, kt)  scaled = Mul(scores, scale)  masked = Add(scaled, mask)
        shares = Softmax(masked)  mixed = MatMul(shares, vt)
        heads = Transpose<perm=[0, 2, 1, 3]>(mixed)  joined = Reshape(heads, join)
        attended = MatMul(joined, wo)  sum = Add(attended, x)
        h = LayerNormalization(sum, gain, bias)
        up = MatMul(h, wu)  bent = Gelu(up)  down = MatMul(bent, wd)  total = Add(down, h)
        y = LayerNormalization(total, gain, bias)
        """,
        **{name: normal(384, 384, seed=n) for n, name in enumerate(["wq", "wk", "wv", "wo"])},
        table=normal(100, 384),
        wu=normal(384, 1536),
        wd=normal(1536, 384),
        gain=normal(384),
        bias=normal(384, seed=1),
        scale=float(np.sqrt(1 / 32)),
        split=[0, 0, 12, 32],
        join=[0, 0, 384],
    )


def residual_network():
    """The stem of ResNet-18, a block that halves the picture, and the classifier."""
    return build(
        "float[batch, 3, 224, 224] x",
        """
        stem = Conv<strides=[2, 2], pads=[3, 3, 3, 3]>(x, w0, b0)  bent = Relu(stem)
        pooled = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(bent)
        first = Conv<strides=[2, 2], pads=[1, 1, 1, 1]>(pooled, w1, b1)  middle = Relu(first)
        second = Conv<pads=[1, 1, 1, 1]>(middle, w2, b1)
        shortcut = Conv<strides=[2, 2]>(pooled, w3, b1)
        sum = Add(second, shortcut)  block = Relu(sum)
        mean = GlobalAveragePool(block)  flat = Flatten(mean)
        y = Gemm<transB=1>(flat, w4, b4)
        """,
        w0=normal(64, 3, 7, 7),
        b0=normal(64),
        w1=normal(128, 64, 3, 3),
        b1=normal(128),
        w2=normal(128, 128, 3, 3),
        w3=normal(128, 64, 1, 1),
        w4=normal(1000, 128),
        b4=normal(1000),
    )
