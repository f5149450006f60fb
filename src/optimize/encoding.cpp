// The search follows a weight's formula inwards, through casts and through arithmetic with
// parameters, and keeps the value on that path that takes the fewest bits.
#include "optimize/encoding.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/narrow.hpp"
#include "ir/traverse.hpp"
#include "optimize/values.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Any longer, and decoding would cost more than the bytes that it saves.
constexpr int kMostSteps = 12;

std::optional<DType> narrowest_type(Expr e) {
  if (e.type() == DType::F16 || e.type() == DType::BF16) return e.dtype();
  const Range range = value_range(e);
  for (DType dtype : {DType::I4, DType::U4, DType::I8, DType::U8}) {
    if (fits(range, dtype)) return dtype;
  }
  return std::nullopt;
}

/// Whether each element of an f32 array passes. The test is written so that it vectorises.
template <class Excess>
bool has_no_excess(const Array& array, Excess excess) {
  constexpr int64_t kRun = 1024;
  for (int64_t first = 0; first < array.count(); first += kRun) {
    uint32_t run[kRun] = {};
    std::memcpy(run, array.data() + first * int64_t{sizeof(float)},
                std::min(kRun, array.count() - first) * sizeof(float));
    uint32_t any = 0;
    for (const uint32_t bits : run) any |= excess(bits);
    if (any != 0) return false;
  }
  return true;
}

uint32_t beyond_bf16(uint32_t bits) { return bits & 0xffff; }

uint32_t beyond_f16(uint32_t bits) {
  // The least f16 is the last place of an f32 from 0.5 on.
  const float magnitude = std::abs(std::bit_cast<float>(bits));
  const bool is_tiny = magnitude < 0.5F;
  return (bits & 0x1fff) | uint32_t{!(magnitude <= 65504.F)} |
         (uint32_t{is_tiny} & uint32_t{(magnitude + 0.5F) - 0.5F != magnitude});
}

class Search {
 public:
  explicit Search(Expr axis) : axis_(axis) {}

  std::optional<Encoding> encode(Expr e, int steps) const {
    std::optional<Encoding> inner = steps > 0 ? encode_inside(e, steps - 1) : std::nullopt;
    const std::optional<DType> own = narrowest_type(e);
    if (!own || (inner && bit_width(inner->dtype) < bit_width(*own))) return inner;
    const Part codes = part(e);
    return Encoding{codes, *own, {}, codes.var};
  }

 private:
  Part part(Expr value) const { return {value, axis_.context()->local("part", value.type())}; }

  std::optional<Encoding> encode_inside(Expr e, int steps) const {
    if (is_expandable(e)) return encode(expand_read(e), steps);
    const bool is_arithmetic = e.op() == Op::Add || e.op() == Op::Sub || e.op() == Op::Mul;
    if (e.type().is_index() || (e.op() != Op::Cast && !is_arithmetic)) return std::nullopt;

    Exprs args = e.args();
    const int side = depends_on(args[0], axis_) ? 0 : static_cast<int>(args.size()) - 1;
    if (is_arithmetic && depends_on(args[1 - side], axis_)) return std::nullopt;
    std::optional<Encoding> encoding = encode(args[side], steps);
    if (!encoding) return std::nullopt;
    args[side] = encoding->formula;
    if (is_arithmetic) args[1 - side] = add_parameter(*encoding, args[1 - side]);
    encoding->formula = with_args(e, args);
    return encoding;
  }

  /// Even a literal is stored, so that layers with different scales share their code.
  Expr add_parameter(Encoding& encoding, Expr value) const {
    Expr stored = value;
    while (is_expandable(stored)) stored = expand_read(stored);
    const bool widens = stored.op() == Op::Cast && !stored.arg(0).type().is_index() &&
                        size_of(stored.arg(0).dtype()) < size_of(stored.dtype());
    encoding.parameters.push_back(part(widens ? stored.arg(0) : value));
    return cast(value.type(), encoding.parameters.back().var);
  }

  Expr axis_;
};

}  // namespace

std::optional<Encoding> find_encoding(Expr weight, Expr axis) {
  return depends_on(weight, axis) ? Search(axis).encode(weight, kMostSteps) : std::nullopt;
}

DType narrowest_float(Expr value) {
  while (is_expandable(value)) value = expand_read(value);
  if (value.op() == Op::Cast && narrowest_type(value.arg(0)) && value.arg(0).type().is_float())
    return value.arg(0).dtype();
  if (!is_plain_read(value) || value.dtype() != DType::F32 ||
      tensor_of(value).kind() != TensorKind::Constant)
    return value.dtype();
  const Array& data = tensor_of(value).data();
  if (has_no_excess(data, [](uint32_t bits) { return beyond_bf16(bits); })) return DType::BF16;
  return has_no_excess(data, [](uint32_t bits) { return beyond_f16(bits); }) ? DType::F16
                                                                             : DType::F32;
}

Encoding encoding_as(DType dtype, Expr value) {
  const Part codes{cast(dtype, value), value.context()->local("part", dtype)};
  return {codes, dtype, {}, cast(value.type(), codes.var)};
}

}  // namespace plait::optimize
