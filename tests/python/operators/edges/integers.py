"""Signs, rounding and saturation."""

import numpy as np

from operators.edges.making import build, case, f32, i64


@case
def integer_div_mod_signs():
    """Integer Div must truncate while Mod follows the divisor's sign, constant divisors too."""
    model = build(
        "(int64[6] a, int64[6] b) => (int64[6] q, int64[6] r, int64[6] q4, int64[6] r4)",
        "q = Div(a, b)  r = Mod(a, b)  q4 = Div(a, four)  r4 = Mod(a, four)",
        four=i64(4),
    )
    a, b = i64([13, -13, 13, -13, -1, -20]), i64([5, 5, -5, -5, 9, 10])
    expected = [i64(np.trunc(a / b)), a % b, i64(np.trunc(a / 4)), a % 4]
    return model, [{"a": a, "b": b}], [expected]


@case
def round_half_to_even():
    """Round and QuantizeLinear send halves away from zero, or add the zero point first."""
    model = build(
        "(float[21] x) => (float[21] r, int8[21] q)",
        "r = Round(x)  q = QuantizeLinear(x, scale, zero)",
        scale=f32(1),
        zero=np.array(3, np.int8),
    )
    x = f32([*(np.arange(-8, 9) + 0.5), 0.49999997, 8388609, 124.5, -300])
    q = np.clip(np.rint(x) + 3, -128, 127).astype(np.int8)
    return model, [{"x": x}], [[np.rint(x), q]]


@case
def int8_matmul_no_saturation():
    """Pairs of uint8 x int8 products saturate at 16 bits on CPUs without VNNI."""
    w = np.tile(np.array([127, -128, 90, -1], np.int8), (64, 4))
    model = build("(uint8[3,64] x) => (int32[3,16] y)", "y = MatMulInteger(x, w)", w=w)
    x = np.random.default_rng(8).integers(200, 256, (3, 64), np.uint8)
    return model, [{"x": x}], [[x.astype(np.int32) @ w.astype(np.int32)]]


@case
def cast_chain_is_lossy():
    """Merging consecutive Casts drops a truncation, a wrap or a collapse to 0 and 1."""
    model = build(
        "(float[5] x) => (float[5] whole, float[5] flag, int32[5] wrapped)",
        """a = Cast<to=6>(x)  whole = Cast<to=1>(a)
           b = Cast<to=7>(x)  c = Cast<to=9>(b)  flag = Cast<to=1>(c)
           d = Cast<to=3>(b)  wrapped = Cast<to=6>(d)""",
    )
    x = f32([0.75, -0.5, -6.25, 200.5, 515])
    wrapped = np.array([0, 0, -6, -56, 3], np.int32)
    return model, [{"x": x}], [[np.trunc(x), f32([0, 0, 1, 1, 1]), wrapped]]
