"""Attention in each form that exporters write, for prompts and for generation."""

from typing import Any

import numpy as np

from bench.speed.operators.expressions import (
    Cases,
    Data,
    Open,
    Outputs,
    Value,
    fed,
    floats,
    op,
)

HEAD = 64


def cases(scale: int) -> Cases:
    for length, heads in ((512, 4 * scale), (5120, 2 * scale), (16384, scale)):
        q, k, v = (floats(1, heads, Open(length), HEAD) for _ in "qkv")
        if length < 16384:
            yield f"attn-decomposed-{length}", _decomposed(q, k, v)
            yield f"attn-decomposed-{length}-causal", _decomposed(q, k, v, is_causal=True)
        yield f"attn-op23-{length}", op.Attention(q, k, v, is_causal=0)
        yield f"attn-op23-{length}-causal", op.Attention(q, k, v, is_causal=1)
        rows = (floats(1, Open(length), heads * HEAD) for _ in "qkv")
        yield (
            f"attn-msMHA-{length}",
            op.MultiHeadAttention(*rows, num_heads=heads, unidirectional=0),
        )
        yield f"attn-msGQA-prefill-{length}", _grouped(length, 0, 0, heads, shared_heads=1)
    for past in (200, 2000, 8000):
        yield f"decode-concat-{past}", _decoding(scale * past)
        yield f"decode-msGQA-{past}", _grouped(1, scale * past, scale * past)
    yield "r2-gqa-200-used-of-8192", _grouped(1, scale * 200, scale * 8192)
    yield "r2-gqa-window512-8192", _grouped(scale * 8192, 0, None, 2, 2, local_window_size=512)


def _decomposed(q: Value, k: Value, v: Value, is_causal: bool = False) -> Any:
    scores = op.Mul(op.MatMul(q, op.Transpose(k, perm=[0, 1, 3, 2])), np.float32(HEAD**-0.5))
    if is_causal:
        positions = op.Range(0, op.Gather(op.Shape(q), 2), 1)
        is_seen = op.LessOrEqual(positions, op.Unsqueeze(positions, [1]))
        scores = op.Where(is_seen, scores, np.float32(-np.inf))
    return op.MatMul(op.Softmax(scores, axis=-1), v)


def _decoding(past: int, heads: int = 12) -> Outputs:
    q, *new = (floats(1, heads, Open(1), HEAD) for _ in "qkv")
    k, v = (op.Concat(floats(1, heads, Open(past, "p"), HEAD), row, axis=2) for row in new)
    return [_decomposed(q, k, v), k, v]


def _grouped(
    new: int, past: int, capacity: int | None, heads: int = 16, shared_heads: int = 4, **more: int
) -> Any:
    """Its cache has room for `capacity` rows, if it has one."""
    q, k, v = (floats(1, Open(new), count * HEAD) for count in (heads, shared_heads, shared_heads))
    cache = [None if capacity is None else _cache(shared_heads, past, capacity) for _ in "kv"]
    last, total = fed(np.array([past + new - 1], "i4")), fed(np.int32(past + new))
    return op.GroupQueryAttention(
        q, k, v, *cache, last, total, num_heads=heads, kv_num_heads=shared_heads, outputs=3, **more
    )


def _cache(heads: int, used: int, capacity: int) -> Data:
    """The operator leaves unused rows undefined, so a cache that has some is all zeros."""
    return floats(1, heads, Open(capacity, "p"), HEAD, within=1 if used == capacity else 0)
