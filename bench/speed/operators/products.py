"""Matrix products of each type and proportion, Einsum and determinants."""

from itertools import pairwise
from typing import Any

import numpy as np

from bench.speed.operators.expressions import (
    Cases,
    Data,
    Open,
    Shape,
    Value,
    floats,
    integers,
    op,
    weight,
    weights,
)


def cases(scale: int) -> Cases:
    yield from _matrices(scale)
    yield from _layers(scale)
    yield from _einsums(scale)
    yield "det-10kx3", op.Det(floats(Open(scale * 10000), 3, 3))
    side = round(256 * scale ** (1 / 3))
    near_one = Data(
        (side, side),
        lambda rng, shape: (np.eye(side) + rng.uniform(-0.01, 0.01, shape)).astype("f4"),
    )
    yield "det-256", op.Det(near_one)


def _matrices(scale: int) -> Cases:
    for dtype in ("float32", "float64", "float16", "int32", "int64"):
        for n in (64, 768):
            yield f"matmul-act-{dtype}-{n}", _product((Open(scale * n), n), (n, n), dtype)
    for dtype in ("float32", "float64", "float16"):
        x, matrix = floats(Open(1), 2048, dtype=dtype), weights(2048, scale * 2048, dtype=dtype)
        yield f"gemv-const-{dtype}-2048", op.MatMul(x, matrix)
    yield "matmul-allsym-512", _all_open(scale * 512, 512, 512)
    yield "matmul-allsym-1x2048x2048", _all_open(1, 2048, scale * 2048)
    yield "matmul-allsym-2048x2048x1", _all_open(scale * 2048, 2048, 1)
    yield "matvec-act-4096x1024", _product((Open(scale * 4096), 1024), (1024,))
    yield "vecmat-act-1x2048x2048", _product((1, 2048), (2048, scale * 2048))
    depth = Open(scale * 200000)
    yield "matmul-deep-16x200kx16", _product((16, depth), (depth, 16))
    yield "matmul-points-1Mx3x3", _product((Open(scale * 10**6), 3), (3, 3))
    batch = Open(scale * 100000)
    yield "bmm-100kx4x4", _product((batch, 4, 4), (batch, 4, 4))
    batch = Open(scale * 512)
    yield "bmm-512x49x32x49", _product((batch, 49, 32), (batch, 32, 49))
    yield "matmul-outer-2048x1x2048", _product((Open(scale * 2048), 1), (1, 2048))
    for queries in (1, 32):
        x, documents = floats(Open(queries), 128), floats(Open(scale * 100000, "d"), 128)
        yield f"search-{queries}x100kx128", op.Gemm(x, documents, transB=1)
    x = floats(Open(scale * 20000), 256)
    yield "gram-AtA-20000x256", op.Gemm(x, x, transA=1)
    unsigned = integers(Open(scale * 512), 512, below=100, dtype="u1")
    signed = integers(512, 512, below=50, dtype="i1")
    yield "matmulinteger-act-512", op.MatMulInteger(unsigned, signed)
    tiny = floats(scale * 256, 256, within=1e-39)
    yield "denormal-matmul-256", op.MatMul(tiny, weights(256, 256))

    yield "r2-bmm-allsym-8x256", _all_open(256, 256, 256, Open(scale * 8, "z"))
    yield "r2-matmul-allsym-1024", _all_open(scale * 1024, 1024, 1024)
    yield "r2-matmul-symcols-512", _product((512, 512), (512, Open(scale * 512)))


def _layers(scale: int) -> Cases:
    for batch in (1, 32, 256):
        yield f"mlp-1024-b{batch}", _perceptron(batch, scale * 1024, 1024, 1024, 10)
    yield "mlp-tiny-b100k", _perceptron(scale * 100000, 10, 32, 16, 1)
    for rows in (1, 128):
        yield f"nbits4-m{rows}", _four_bits(rows, 2048, scale * 2048)
        yield f"nbits4-acc4-m{rows}", _four_bits(rows, 2048, scale * 2048, accuracy_level=4)
    yield "r2-nbits4-acc4-m1-4096x14336", _four_bits(1, 4096, scale * 14336, accuracy_level=4)
    yield "r2-nbits4-acc4-m8", _four_bits(8, 2048, scale * 2048, accuracy_level=4)
    table = op.Concat(*(floats(Open(scale * 1000), 1) for _ in range(100)), axis=1)
    hidden = op.Relu(op.MatMul(table, weights(100, 64)))
    yield "r2-tabular-100-columns-b1000", op.MatMul(hidden, weights(64, 1))


def _einsums(scale: int) -> Cases:
    def einsum(equation: str, *shapes: Shape) -> Any:
        return op.Einsum(*(floats(*shape) for shape in shapes), equation=equation)

    for n in (32, 256):
        yield f"einsum-chain3-{n}", einsum("ij,jk,kl->il", (scale * n, n), (n, n), (n, n))
    rows = (Open(scale * 256), 128)
    yield "einsum-bilinear-256x128", einsum("bi,oij,bj->bo", rows, (64, 128, 128), rows)
    words = (scale, Open(128), 128)
    yield "einsum-biaffine-128", einsum("bxi,oij,byj->boxy", words, (8, 128, 128), words)
    factors = (scale * 32, 32), (32, 32), (32, 32)
    yield "einsum-tucker-32", einsum("abc,ia,jb,kc->ijk", (32, 32, 32), *factors)
    yield "einsum-triangle-128", einsum("ikc,jkc->ijc", (scale * 128, 128, 32), (128, 128, 32))
    yield "einsum-mask-100x256", einsum("bqc,bchw->bqhw", (1, 100, 256), (1, 256, scale * 96, 96))


def _product(left: Shape, right: Shape, dtype: str = "float32") -> Any:
    if dtype.startswith("int"):
        return op.MatMul(*(integers(*shape, below=9, dtype=dtype) for shape in (left, right)))
    return op.MatMul(floats(*left, dtype=dtype), floats(*right, dtype=dtype))


def _all_open(rows: int, depth: int, columns: int, *batch: int) -> Any:
    a, b, c = Open(rows, "a"), Open(depth, "b"), Open(columns, "c")
    return _product((*batch, a, b), (*batch, b, c))


def _perceptron(batch: int, *widths: int) -> Value:
    x = floats(Open(batch), widths[0])
    for inputs, outputs in pairwise(widths):
        matrix = weights(outputs, inputs, within=inputs**-0.5)
        x = op.Relu(op.Gemm(x, matrix, weights(outputs), transB=1))
    return x


def _four_bits(rows: int, depth: int, columns: int, **more: int) -> Any:
    return op.MatMulNBits(
        floats(Open(rows), depth),
        weight(integers(columns, depth // 32, 16, below=255, dtype="u1")),
        weights(columns * depth // 32, within=0.01),
        K=depth,
        N=columns,
        bits=4,
        block_size=32,
        **more,
    )
