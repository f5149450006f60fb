// Packing and unpacking are one step in two directions: cutting a stream of bits at other places.
#include "ops/packing.hpp"

#include <bit>
#include <numeric>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ops/ops.hpp"

namespace plait::ops {
namespace {

/// The weight of each digit of a group, and last the number of groups there can be.
Ints place_values(Packing packing) {
  if (packing.radix < 2 || packing.radix > 256 || packing.group < 1) {
    fail<ModelError>(
        "the radix is {} and the group size {}; they must be from 2 to 256, and 1 or more",
        packing.radix, packing.group);
  }
  Ints values{1};
  for (int64_t digit = 0; digit < packing.group; ++digit) {
    if (values.back() > INT64_MAX / packing.radix) {
      fail<ModelError>("a group of {} codes below {} must fit 63 bits", packing.group,
                       packing.radix);
    }
    values.push_back(values.back() * packing.radix);
  }
  return values;
}

int bits_per_group(Packing packing) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(place_values(packing).back() - 1)));
}

int bits_per_word(DType word) {
  if (word != DType::U8 && word != DType::U32) {
    fail<ModelError>("packed words must be u8 or u32, but are {}", name_of(word));
  }
  return 8 * size_of(word);
}

DType holding(int bits) { return bits <= 32 ? DType::U32 : DType::U64; }

/// The element at `position` along an axis, or 0 beyond the end.
Expr element_or_zero(Tensor x, const Exprs& i, int axis, Expr position) {
  return read(x, replaced(i, axis, position), position < x.dim(axis), ir::literal(x.dtype(), 0));
}

/// `count` fields of `to` bits, from fields of `from` bits.
Tensor recut(Tensor x, int axis, int from, int to, Expr count) {
  const DType wide = holding(std::max(from, to));
  const int64_t most_overlapped = plait::ceil_div(from - std::gcd(from, to) + to, from);
  const auto mask = static_cast<int64_t>((uint64_t{1} << to) - 1);
  return compute(x.context(), replaced(x.shape(), axis, count), [&](const Exprs& i) {
    const Expr first = i[axis] * to / from;
    const Expr skipped = cast(wide, i[axis] * to % from);
    const auto field = [&](int n) { return cast(wide, element_or_zero(x, i, axis, first + n)); };
    Expr bits = field(0) >> skipped;
    for (int n = 1; n < most_overlapped; ++n) bits = bits | (field(n) << (n * from - skipped));
    return bits & mask;
  });
}

}  // namespace

Packing Packing::of_bits(int64_t bits) {
  if (bits < 1 || bits > 8) fail<ModelError>("a code has {} bits, and must have 1 to 8", bits);
  return {int64_t{1} << bits, 1};
}

Tensor pack(Tensor codes, int64_t along, Packing packing, DType word) {
  if (codes.dtype() != DType::U8) {
    fail<ModelError>("the codes must be u8, but are {}", describe(codes));
  }
  const int axis = normalize_axis(along, codes.rank());
  const Ints places = place_values(packing);
  const int width = bits_per_group(packing);
  const Expr count = ceil_div(codes.dim(axis), packing.group);
  const Tensor groups =
      compute(codes.context(), replaced(codes.shape(), axis, count), [&](const Exprs& i) {
        Expr number = ir::literal(holding(width), 0);
        for (int digit = 0; digit < packing.group; ++digit) {
          const Expr code = element_or_zero(codes, i, axis, i[axis] * packing.group + digit);
          number = number + cast(holding(width), code) * places[digit];
        }
        return number;
      });
  const int word_bits = bits_per_word(word);
  return astype(recut(groups, axis, width, word_bits, ceil_div(count * width, word_bits)), word);
}

Tensor unpack(Tensor words, int64_t along, Packing packing, Expr count) {
  const int axis = normalize_axis(along, words.rank());
  const Ints places = place_values(packing);
  const int width = bits_per_group(packing);
  const int word_bits = bits_per_word(words.dtype());
  const Shape shape = valid_shape(words.context(), replaced(words.shape(), axis, count));
  const Expr group_count = ceil_div(count, packing.group);
  require_shape(words, replaced(shape, axis, ceil_div(group_count * width, word_bits)),
                "the packed words");
  const Tensor groups = recut(words, axis, word_bits, width, group_count);
  if (packing.group == 1) return astype(groups, DType::U8);
  return compute(words.context(), shape, [&](const Exprs& i) {
    const Expr number = groups(replaced(i, axis, i[axis] / packing.group));
    Expr shifted = number;
    for (int digit = 1; digit < packing.group; ++digit) {
      shifted = select(eq(i[axis] % packing.group, digit), number / places[digit], shifted);
    }
    return cast(DType::U8, shifted % packing.radix);
  });
}

}  // namespace plait::ops
