// The block formats of GGUF files. Each is a formula for element `j` of a block of bytes.
#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ops/known.hpp"
#include "ops/ops.hpp"
#include "ops/packing.hpp"

namespace plait::ops {
namespace {

using Levels = std::array<int, 16>;
constexpr Levels kNonlinear{-127, -104, -83, -65, -49, -35, -22, -10,
                            1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the values of the 4-bit float.
constexpr Levels kDoubledFp4{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

Expr real(Expr x) { return cast(DType::F32, x); }
Expr whole(Expr x) { return cast(DType::I32, x); }

/// Reads the fields of one block, by byte offset. Integers are i32, and floats f32.
struct Block {
  Tensor bytes;
  Expr start;

  Expr byte(Expr at) const { return whole(bytes({start + at})); }
  Expr signed_byte(Expr at) const { return whole(cast(DType::I8, byte(at))); }
  Expr pair(Expr at) const { return byte(at) | (byte(at + 1) << 8); }
  Expr half(Expr at) const { return real(bitcast(DType::F16, cast(DType::U16, pair(at)))); }
  Expr single(Expr at) const { return bitcast(DType::F32, pair(at) | (pair(at + 2) << 16)); }

  /// Code `j`, where `run` bytes hold codes in their lowest bits, then in their next, and so on.
  Expr code(int at, int bits, int run, Expr j) const {
    const int planes = 8 / bits;
    const Expr holder = byte(at + j / (run * planes) * run + j % run);
    return (holder >> whole(j / run % planes * bits)) & ((1 << bits) - 1);
  }

  Expr level(const Levels& levels, Expr code) const {
    const Exprs values = mapped(levels, [](int value) { return ir::literal(DType::F32, value); });
    return from_elements(bytes.context(), DType::F32, {16}, values)({cast(ir::kIndex, code)});
  }
};

Expr q4_0(const Block& b, Expr j) { return b.half(0) * real(b.code(2, 4, 16, j) - 8); }

Expr q4_1(const Block& b, Expr j) { return b.half(0) * real(b.code(4, 4, 16, j)) + b.half(2); }

Expr five_bits(const Block& b, int at, Expr j) {
  return b.code(at + 4, 4, 16, j) | (b.code(at, 1, 1, j) << 4);
}

Expr q5_0(const Block& b, Expr j) { return b.half(0) * real(five_bits(b, 2, j) - 16); }

Expr q5_1(const Block& b, Expr j) { return b.half(0) * real(five_bits(b, 4, j)) + b.half(2); }

Expr q8_0(const Block& b, Expr j) { return b.half(0) * real(b.signed_byte(2 + j)); }

Expr q8_1(const Block& b, Expr j) { return b.half(0) * real(b.signed_byte(4 + j)); }

Expr q8_k(const Block& b, Expr j) { return b.single(0) * real(b.signed_byte(4 + j)); }

Expr q2_k(const Block& b, Expr j) {
  const Expr factors = b.byte(j / 16);
  return b.half(80) * real(factors & 15) * real(b.code(16, 2, 32, j)) -
         b.half(82) * real(factors >> 4);
}

Expr q3_k(const Block& b, Expr j) {
  const Expr factor = b.code(96, 4, 8, j / 16) | (b.code(104, 2, 4, j / 16) << 4);
  const Expr code = b.code(32, 2, 32, j) | (b.code(0, 1, 32, j) << 2);
  return b.half(108) * real(factor - 32) * real(code - 4);
}

/// Each 32 codes have a 6-bit factor for the scale, and one for the offset. The first four of a
/// kind have a byte each, whose two spare bits top up the nibbles of the other four.
Expr with_six_bit_factors(const Block& b, Expr j, Expr code) {
  const auto factor = [&](int kind) {
    const Expr own = b.byte(4 + 4 * kind + j / 32 % 4);
    const Expr nibble = (b.byte(12 + j / 32 % 4) >> (4 * kind)) & 15;
    return real(select(j < 128, own & 63, nibble | (own >> 6 << 4)));
  };
  return b.half(0) * factor(0) * real(code) - b.half(2) * factor(1);
}

Expr q4_k(const Block& b, Expr j) { return with_six_bit_factors(b, j, b.code(16, 4, 32, j)); }

Expr q5_k(const Block& b, Expr j) {
  return with_six_bit_factors(b, j, b.code(48, 4, 32, j) | (b.code(16, 1, 32, j) << 4));
}

Expr q6_k(const Block& b, Expr j) {
  const Expr code = b.code(0, 4, 64, j) | (b.code(128, 2, 32, j) << 4);
  return b.half(208) * real(b.signed_byte(192 + j / 16)) * real(code - 32);
}

Expr iq4_nl(const Block& b, Expr j) { return b.half(0) * b.level(kNonlinear, b.code(2, 4, 16, j)); }

Expr iq4_xs(const Block& b, Expr j) {
  const Expr factor = b.code(4, 4, 1, j / 32) | (b.code(2, 2, 1, j / 32) << 4);
  return b.half(0) * real(factor - 32) * b.level(kNonlinear, b.code(8, 4, 16, j));
}

/// A byte is a fraction of 256, and codes are its leading digits in base 3: in runs of 32, 16 and
/// 4 bytes.
Expr tq1_0(const Block& b, Expr j) {
  const Expr at = select(j < 160, j % 32, select(j < 240, 32 + j % 16, 48 + j % 4));
  const Expr digit = select(j < 160, j / 32, select(j < 240, j / 16 - 10, j / 4 - 60));
  Expr fraction = b.byte(at);
  for (int n = 0; n < 4; ++n) fraction = select(n < digit, fraction * 3, fraction);
  return b.half(52) * real((((fraction & 255) * 3) >> 8) - 1);
}

Expr tq2_0(const Block& b, Expr j) { return b.half(64) * real(b.code(0, 2, 32, j) - 1); }

Expr mxfp4(const Block& b, Expr j) {
  // 2^(exponent - 128), whose two smallest values are subnormal.
  const Expr exponent = b.byte(0);
  const Expr bits = select(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23);
  return bitcast(DType::F32, bits) * b.level(kDoubledFp4, b.code(1, 4, 16, j));
}

Expr nvfp4(const Block& b, Expr j) {
  // Half of an unsigned float with 4 bits of exponent and 3 of fraction, whose NaN counts as 0.
  const Expr byte = b.byte(j / 16);
  const Expr bits = byte & 127;
  const Expr normal = bitcast(DType::F32, (bits + (119 << 3)) << 20);
  const Expr scale = select(bits < 8, real(bits) * 0x1p-10, normal);
  return select(eq(byte, 127), real(0), scale) * b.level(kDoubledFp4, b.code(4, 4, 8, j));
}

Expr q1_0(const Block& b, Expr j) { return b.half(0) * real(b.code(2, 1, 1, j) * 2 - 1); }

Expr q2_0(const Block& b, Expr j) { return b.half(0) * real(b.code(2, 2, 1, j) - 1); }

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  Expr (*element)(const Block&, Expr);
};

constexpr std::array<Format, 20> kFormats{{
    {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
    {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
}};

}  // namespace

Tensor decode_gguf(Tensor bytes, std::string_view name, const Shape& shape) {
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == kFormats.end()) {
    fail<UnsupportedError>("the format is {}, and the supported ones are {}", quote(name),
                           join(kFormats, ", ", [](const Format& f) { return f.name; }));
  }
  if (bytes.dtype() != DType::U8) {
    fail<ModelError>("the packed bytes must be u8, but are {}", describe(bytes));
  }
  if (shape.empty()) fail<ModelError>("the shape is empty, and must have one size or more");
  Context& context = bytes.context();
  const Shape sizes = valid_shape(context, shape);
  divide_evenly(context, sizes.back(), format->elements, "the last size");
  const Expr blocks = product(sizes) / format->elements;
  require_shape(bytes, {blocks * format->bytes}, "the packed bytes");
  const Tensor values = compute(context, {blocks, format->elements}, [&](const Exprs& i) {
    return format->element({bytes, i[0] * format->bytes}, i[1]);
  });
  return reshape(values, sizes);
}

}  // namespace plait::ops
