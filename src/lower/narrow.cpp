#include "lower/narrow.hpp"

#include <cmath>

#include "base/narrow.hpp"
#include "base/support.hpp"

namespace plait::lower {
namespace {

using ir::Expr;
using Specials = FloatFormat::Specials;

/// The layout of an f32 or an f64.
struct Wide {
  DType real;
  DType bits;
  int mantissa_bits;
  int bias;
};
constexpr Wide kSingle{DType::F32, DType::U32, 23, 127};
constexpr Wide kDouble{DType::F64, DType::U64, 52, 1023};

DType code_type(DType dtype) { return size_of(dtype) == 1 ? DType::U8 : DType::U16; }

/// Whether the format is `wide` less some of its mantissa, so that their subnormal numbers line up.
bool is_prefix(const FloatFormat& format, const Wide& wide) {
  return format.bias == wide.bias && format.specials == Specials::Ieee;
}

Expr decode_float(Expr x) {
  const FloatFormat format = format_of(x.dtype());
  const int shift = kSingle.mantissa_bits - format.mantissa_bits;
  const Expr code = cast(DType::U32, bitcast(code_type(x.dtype()), x));
  if (is_prefix(format, kSingle)) return bitcast(DType::F32, code << shift);

  const Expr magnitude = cast(DType::I32, code & (format.sign() - 1));
  const int rebias = (kSingle.bias - format.bias) << format.mantissa_bits;
  const Expr subnormal = format.has_sign ? cast(DType::F32, magnitude) *
                                               std::ldexp(1, 1 - format.bias - format.mantissa_bits)
                                         : Expr(std::ldexp(1, -format.bias));
  Expr size = select(magnitude < 1 << format.mantissa_bits, subnormal,
                     bitcast(DType::F32, (magnitude + rebias) << shift));
  const Expr is_nan = format.specials == Specials::SignIsNan ? eq(code, format.nan())
                                                             : magnitude > format.largest();
  size = select(is_nan, double{NAN}, size);
  if (format.specials == Specials::Ieee) {
    size = select(eq(magnitude, format.overflow()), HUGE_VAL, size);
  }
  const Expr sign = (code & format.sign()) << (31 - format.exponent_bits - format.mantissa_bits);
  return bitcast(DType::F32, bitcast(DType::U32, size) | sign);
}

/// `x` has the type `wide.real`.
Expr encode_float(DType dtype, Expr x, const Wide& wide) {
  const FloatFormat format = format_of(dtype);
  const int shift = wide.mantissa_bits - format.mantissa_bits;
  const Expr bits = bitcast(wide.bits, abs(x));
  const Expr tie_goes_up = format.has_sign ? (bits >> shift) & 1 : Expr(1);
  const Expr rounded = (bits + ((int64_t{1} << (shift - 1)) - 1) + tie_goes_up) >> shift;
  Expr code = min(rounded - ((wide.bias - format.bias) << format.mantissa_bits), format.overflow());
  if (!format.has_sign) {
    code = select(x >= std::ldexp(1, -format.bias), code, format.nan());
    return bitcast(dtype, cast(code_type(dtype), code));
  }
  if (!is_prefix(format, wide)) {
    // The last place of this number is worth one subnormal step, so adding it does the rounding.
    const Expr anchor = ir::literal(wide.real, std::ldexp(1, 1 - format.bias + shift));
    const Expr steps = bitcast(wide.bits, abs(x) + anchor) - bitcast(wide.bits, anchor);
    code = select(abs(x) < std::ldexp(1, 1 - format.bias), steps, code);
  }
  code = select(is_nan(x), format.nan(), code);
  Expr sign = (bitcast(wide.bits, x) >> (bit_width(wide.bits) - bit_width(dtype))) & format.sign();
  if (format.specials == Specials::SignIsNan) sign = select(eq(code, 0), 0, sign);
  return bitcast(dtype, cast(code_type(dtype), code | sign));
}

Expr decode_integer(Expr x) {
  const int spare = 8 - bit_width(x.dtype());
  return bitcast(carrier_of(x.dtype()), x) << spare >> spare;
}

Expr encode_integer(DType dtype, Expr x) {
  if (x.type().is_float()) {
    x = clamp(cast(DType::I32, x), ir::lowest(dtype).bits(), ir::highest(dtype).bits());
  }
  return bitcast(dtype, cast(DType::U8, x) & ((1 << bit_width(dtype)) - 1));
}

}  // namespace

Expr expand_cast(Expr cast, const std::vector<DType>& native) {
  const auto is_native = [&](DType dtype) { return !is_narrow(dtype) || contains(native, dtype); };
  const DType to = cast.dtype();
  Expr x = cast.arg(0);
  if (!is_native(x.dtype())) x = x.type().is_float() ? decode_float(x) : decode_integer(x);
  if (!is_narrow(to)) return ir::cast(cast.type(), x);
  if (is_integer(to)) return encode_integer(to, x);

  // Going by way of an f32 that is not exact would round twice; but an integer that an f32 has to
  // round is too large for a format with few exponents anyway.
  if (is_integer(x.dtype()) && format_of(to).bias < kSingle.mantissa_bits)
    x = ir::cast(DType::F32, x);
  const bool fits = x.dtype() == DType::F32 || size_of(x.dtype()) < size_of(DType::F32);
  if (fits && is_native(to)) return ir::cast(to, x);
  const Wide& wide = fits && format_of(to).has_sign ? kSingle : kDouble;
  return encode_float(to, ir::cast(wide.real, x), wide);
}

}  // namespace plait::lower
