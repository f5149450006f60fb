// The element types that machines store but seldom compute in: floats of 16 bits or fewer, and
// integers of less than a byte. An element's code lies in the low bits of its one or two bytes.
//
// Their values are carried in a wider type. So between one conversion or store and the next, a
// narrow float has the range and the precision of an f32.
#pragma once

#include <cstdint>

#include "plait/array.hpp"

namespace plait {

bool is_narrow(DType dtype);
inline bool is_narrow_float(DType dtype) { return is_narrow(dtype) && is_float(dtype); }
/// The type that arithmetic is done in: f32, i8 or u8 for a narrow type, and otherwise its own.
DType carrier_of(DType dtype);
/// The bits of an element that count.
int bit_width(DType dtype);

/// A sign, an exponent and a mantissa, with subnormal numbers at the exponent 0.
struct FloatFormat {
  enum class Specials : uint8_t {
    Ieee,          ///< The highest exponent holds the infinities and NaN.
    HighestIsNan,  ///< No infinities; NaN has all its bits set.
    SignIsNan,     ///< No infinities; NaN takes the place of -0.
    None,          ///< Only numbers. Too large a value becomes the largest, and NaN becomes -0.
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
  /// Without a sign, there are only powers of two: no zero, and no subnormal numbers.
  bool has_sign = true;

  /// The sign bit, which is one more than the highest code of a magnitude.
  uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
  /// The codes of the largest number, of what any larger magnitude becomes, and of NaN.
  uint32_t largest() const;
  uint32_t overflow() const { return largest() + (specials == Specials::None ? 0 : 1); }
  uint32_t nan() const;
};

/// Of a narrow float.
FloatFormat format_of(DType dtype);

/// The value of a narrow element. Bits above its width are ignored.
double decode(DType dtype, uint32_t code);
/// The code of the narrow float nearest to `value`. Halves go to the even code; in a format of
/// powers of two they go up, and whatever is below the least power becomes NaN.
uint32_t encode(DType dtype, double value);

}  // namespace plait
