"""NaN, overflow and cancellation."""

import numpy as np

from operators.edges.making import build, case, f32, i64, normal


def softmax(x, axis):
    e = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


@case
def nan_through_min_max():
    """Max, Min, Relu or Clip swallow a NaN (a convention: the spec text is silent)."""
    model = build(
        "(float[19] x) => (float[19] high, float[19] low, float[19] relu, float[19] clip)",
        "high = Max(x, one)  low = Min(one, x)  relu = Relu(x)  clip = Clip(x, zero, one)",
        zero=f32(0),
        one=f32(1),
    )
    x = 2 * normal(9, 19)
    x[[0, 5, 18]] = np.nan
    expected = [np.maximum(x, 1), np.minimum(x, 1), np.maximum(x, 0), np.clip(x, 0, 1)]
    return model, [{"x": x}], [expected]


@case
def exp_overflow_in_activations():
    """An inner exp overflows although the operator's result is finite."""
    model = build(
        "(float[2,4] x) => (float[2,4] soft, float[2,4] gate, float[2,4] logp, float[2] lse)",
        """soft = Softplus(x)  gate = Sigmoid(x)  logp = LogSoftmax(x)
           lse = ReduceLogSumExp<keepdims=0>(x, axes)""",
        axes=i64([1]),
    )
    x = f32([[95, 300, 299, -20], [-400, -401, -150, -151]])
    wide = x.astype(np.float64)
    lse = np.logaddexp.reduce(wide, axis=1)
    expected = [np.logaddexp(0, wide), 1 / (1 + np.exp(-wide)), wide - lse[:, None], lse]
    return model, [{"x": x}], [[f32(e) for e in expected]]


@case
def layernorm_large_mean():
    """Variance taken as E[x^2] - E[x]^2 cancels when the mean dwarfs the spread."""
    model = build(
        "(float[3,64] x) => (float[3,64] y)",
        "y = LayerNormalization(x, gain)",
        gain=f32(np.ones(64)),
    )
    x = f32(np.random.default_rng(10).integers(-4, 5, (3, 64)) / 4 + [[1000], [-900], [0]])
    centred = x - x.mean(1, keepdims=True, dtype=np.float64)
    return model, [{"x": x}], [[f32(centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5))]]


@case
def attention_masked_rows():
    """Fused attention mishandles rows whose keys are all, or at first all, masked."""
    model = build(
        "(float[4,8] q, float[8,80] k, float[80,8] v, float[4,80] mask) => (float[4,8] y)",
        """scores = MatMul(q, k)  masked = Add(scores, mask)  p = Softmax(masked)
           bad = IsNaN(p)  weights = Where(bad, zero, p)  y = MatMul(weights, v)""",
        zero=f32(0),
    )
    q, k, v, mask = normal(11, 4, 8), normal(12, 8, 80), normal(13, 80, 8), f32(np.zeros((4, 80)))
    mask[0] = -np.inf  # 0/0, then replaced by zeros
    mask[1] = np.finfo(np.float32).min  # absorbs the scores, so weights are uniform
    mask[2, :70] = -np.inf  # a streaming softmax starts on blocks with no finite score
    y = [np.zeros(8), v.mean(0), softmax(q[2] @ k[:, 70:], 0) @ v[70:], softmax(q[3] @ k, 0) @ v]
    return model, [{"q": q, "k": k, "v": v, "mask": mask}], [[f32(y)]]
