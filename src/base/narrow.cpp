#include "base/narrow.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/error.hpp"

namespace plait {
namespace {

using Specials = FloatFormat::Specials;

std::optional<FloatFormat> find_format(DType dtype) {
  switch (dtype) {
    case DType::F16: return {{5, 10, 15, Specials::Ieee}};
    case DType::BF16: return {{8, 7, 127, Specials::Ieee}};
    case DType::F8E4M3FN: return {{4, 3, 7, Specials::HighestIsNan}};
    case DType::F8E4M3FNUZ: return {{4, 3, 8, Specials::SignIsNan}};
    case DType::F8E5M2: return {{5, 2, 15, Specials::Ieee}};
    case DType::F8E5M2FNUZ: return {{5, 2, 16, Specials::SignIsNan}};
    case DType::F8E8M0: return {{8, 0, 127, Specials::HighestIsNan, false}};
    case DType::F4E2M1: return {{2, 1, 1, Specials::None}};
    default: return std::nullopt;
  }
}

double decode_magnitude(const FloatFormat& format, uint32_t code) {
  if (code > format.largest()) {
    return format.specials == Specials::Ieee && code == format.overflow() ? HUGE_VAL : NAN;
  }
  const int exponent = std::max<int>(code >> format.mantissa_bits, format.has_sign ? 1 : 0);
  const int64_t units = code - (int64_t{exponent - 1} << format.mantissa_bits);
  return std::ldexp(units, exponent - format.bias - format.mantissa_bits);
}

uint32_t encode_magnitude(const FloatFormat& format, double size) {
  if (std::isinf(size)) return format.overflow();
  const int exponent = std::max(std::ilogb(size), (format.has_sign ? 1 : 0) - format.bias);
  // Units that round up to the next power of two carry into the exponent.
  const int64_t units = std::llrint(std::ldexp(size, format.mantissa_bits - exponent));
  const int64_t code = (int64_t{exponent + format.bias - 1} << format.mantissa_bits) + units;
  return std::min<int64_t>(code, format.overflow());
}

}  // namespace

bool is_narrow(DType dtype) { return carrier_of(dtype) != dtype; }

DType carrier_of(DType dtype) {
  if (dtype == DType::I4 || dtype == DType::I2) return DType::I8;
  if (dtype == DType::U4 || dtype == DType::U2) return DType::U8;
  return find_format(dtype) ? DType::F32 : dtype;
}

int bit_width(DType dtype) {
  if (dtype == DType::I4 || dtype == DType::U4 || dtype == DType::F4E2M1) return 4;
  return dtype == DType::I2 || dtype == DType::U2 ? 2 : 8 * size_of(dtype);
}

uint32_t FloatFormat::largest() const {
  if (specials == Specials::Ieee) return sign() - 1 - (1U << mantissa_bits);
  return sign() - (specials == Specials::HighestIsNan ? 2 : 1);
}

uint32_t FloatFormat::nan() const {
  if (specials == Specials::Ieee) return overflow() | 1U << (mantissa_bits - 1);
  return specials == Specials::HighestIsNan ? sign() - 1 : sign();
}

FloatFormat format_of(DType dtype) {
  const std::optional<FloatFormat> format = find_format(dtype);
  if (!format) fail<InternalError>("internal error: {} is not a narrow float", name_of(dtype));
  return *format;
}

double decode(DType dtype, uint32_t code) {
  const uint32_t codes = 1U << bit_width(dtype);
  code %= codes;
  if (is_integer(dtype)) return is_signed(dtype) && code >= codes / 2 ? double(code) - codes : code;
  const FloatFormat format = format_of(dtype);
  if (format.specials == Specials::SignIsNan && code == format.sign()) return NAN;
  const double size = decode_magnitude(format, code % format.sign());
  return code >= format.sign() ? -size : size;
}

uint32_t encode(DType dtype, double value) {
  const FloatFormat format = format_of(dtype);
  if (!format.has_sign && !(value >= std::ldexp(1, -format.bias))) return format.nan();
  const uint32_t code =
      std::isnan(value) ? format.nan() : encode_magnitude(format, std::abs(value));
  const bool keeps_sign = code != 0 || format.specials != Specials::SignIsNan;
  return std::signbit(value) && keeps_sign ? code | format.sign() : code;
}

}  // namespace plait
