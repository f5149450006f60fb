"""Products whose weights, or both operands, are 4- or 8-bit codes."""

import numpy as np

from support.graphs import build, normal
from support.quantized import codes, scales


def blocked(bits=4, element="float", depth=128, columns=72, block=32, has_zero_points=False):
    """MatMulNBits, for any number of rows."""
    blocks = depth // block
    weights = {
        "w": codes(np.uint8, columns, blocks, block * bits // 8),
        "s": scales(columns, blocks).astype(np.float32 if element == "float" else np.float16),
    }
    if has_zero_points:
        weights["z"] = codes(np.uint8, columns, -(-blocks * bits // 8))
    how = f"K={depth}, N={columns}, bits={bits}, block_size={block}"
    body = f"y = com.microsoft.MatMulNBits<{how}>(x, {', '.join(weights)})"
    model = build(f"{element}[m, {depth}] x", body, **weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def integer_product(depth=200, columns=72):
    """With a zero point on each side, and unsigned rows."""
    weights = {"w": codes(np.int8, depth, columns), "wz": codes(np.int8, columns)}
    return build(f"uint8[m, {depth}] x, uint8 xz", "y = MatMulInteger(x, w, xz, wz)", **weights)


def dequantized_convolution(size=9, channels=16):
    """Between DequantizeLinear nodes, with padding."""
    return build(
        f"uint8[1, {channels}, {size}, {size}] x",
        """a = DequantizeLinear(x, xs, xz)  b = DequantizeLinear<axis=0>(w, ws)
        y = Conv<pads=[1, 1, 1, 1]>(a, b, bias)""",
        xs=scales(),
        xz=np.uint8(3),
        w=codes(np.int8, 24, channels, 3, 3),
        ws=scales(24),
        bias=normal(24),
    )
