#include "optimize/values.hpp"

#include <algorithm>

#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// The formulas of real quantizers are far shallower, and this bounds the search.
constexpr int kMostVisits = 200;
/// Zero points are worth looking at, and weights are not.
constexpr int64_t kLargestScanned = 1 << 18;

template <class Byte>
Range range_of_elements(const Array& array) {
  const auto [low, high] = std::ranges::minmax(array.elements<Byte>());
  return {low, high};
}

class Analysis {
 public:
  Range of(Expr e) {
    if (e.type().is_index() || !is_integer(e.dtype())) return {};
    const Range room = range_of_type(e.dtype());
    if (size_of(e.dtype()) > size_of(DType::I32) || ++visits_ > kMostVisits) return room;
    // What does not fit wraps.
    const Range exact = unwrapped(e);
    return fits(exact, e.dtype()) ? exact : room;
  }

 private:
  Range unwrapped(Expr e) {
    switch (e.op()) {
      case Op::Literal: return {e.bits(), e.bits()};
      case Op::Cast: return of(e.arg(0));
      case Op::Select: return hull(of(e.arg(1)), of(e.arg(2)));
      case Op::And: return e.arg(1).integer() >= 0 ? Range{0, e.arg(1).bits()} : Range{};
      case Op::Add:
      case Op::Sub: {
        const Range a = of(e.arg(0));
        const Range b = of(e.arg(1));
        return e.op() == Op::Add ? Range{a.low + b.low, a.high + b.high}
                                 : Range{a.low - b.high, a.high - b.low};
      }
      case Op::Read:
        return guard_of(e).is_true() ? of(tensor_of(e)) : hull(of(tensor_of(e)), of(fill_of(e)));
      default: return {};
    }
  }

  Range of(Tensor tensor) {
    if (tensor.kind() == TensorKind::Compute) return of(tensor.body());
    if (tensor.kind() != TensorKind::Constant) return {};
    const Array& data = tensor.data();
    if (data.count() == 0 || data.count() > kLargestScanned) return {};
    if (data.dtype() == DType::U8) return range_of_elements<uint8_t>(data);
    return data.dtype() == DType::I8 ? range_of_elements<int8_t>(data) : Range{};
  }

  int visits_ = 0;
};

std::optional<Scaled> as_scaled(Expr e, int steps) {
  if (steps == 0 || e.type() != DType::F32) return std::nullopt;
  if (is_expandable(e)) return as_scaled(expand_read(e), steps - 1);
  if (e.op() == Op::Cast) {
    const Range range = value_range(e.arg(0));
    if (range.low < -Scaled::kLargestCode || range.high > Scaled::kLargestCode) return std::nullopt;
    return Scaled{cast(DType::I32, e.arg(0)), literal(DType::F32, 1)};
  }
  if (is_padding(e)) {
    const auto inside = as_scaled(e.arg(1), steps - 1);
    if (!inside) return std::nullopt;
    return Scaled{select(e.arg(0), inside->codes, 0), without_needless_guards(inside->scale)};
  }
  if (e.op() != Op::Mul) return std::nullopt;
  for (int side : {0, 1}) {
    if (const auto part = as_scaled(e.arg(side), steps - 1))
      return Scaled{part->codes, part->scale * e.arg(1 - side)};
  }
  return std::nullopt;
}

}  // namespace

Range value_range(Expr value) { return Analysis().of(value); }

Range range_of_type(DType dtype) {
  if (size_of(dtype) > size_of(DType::I32)) return {};
  return {lowest(dtype).bits(), highest(dtype).bits()};
}

Range hull(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

bool holds(DType dtype, Expr value) {
  if (!is_float(dtype)) return is_integer(value.dtype()) && fits(value_range(value), dtype);
  switch (value.op()) {
    case Op::Literal: return value.real() == 0;
    case Op::Cast: return value.arg(0).dtype() == dtype;
    case Op::Select: return holds(dtype, value.arg(1)) && holds(dtype, value.arg(2));
    default:
      return is_expandable(value) && holds(dtype, tensor_of(value).body()) &&
             (guard_of(value).is_true() || holds(dtype, fill_of(value)));
  }
}

std::optional<Scaled> as_scaled(Expr value) {
  constexpr int kMostSteps = 16;
  return as_scaled(value, kMostSteps);
}

bool is_padding(Expr value) {
  return value.op() == Op::Select && value.arg(2).is_literal() && value.arg(2).real() == 0;
}

Expr without_needless_guards(Expr value) {
  return rewrite(value, [](Expr e) {
    return e.op() == Op::Read && tensor_of(e).rank() == 0 ? tensor_of(e)({}) : e;
  });
}

bool is_expandable(Expr value) {
  if (value.op() != Op::Read) return false;
  const Tensor tensor = tensor_of(value);
  return tensor.kind() == TensorKind::Compute && !is_reduction(tensor) &&
         !shortcut_of(tensor.body()) && find_all(tensor.body(), Op::Checked).empty();
}

Expr light_source(Tensor tensor) {
  constexpr int kMostOperations = 3;
  if (tensor.kind() != TensorKind::Compute || is_reduction(tensor) || tensor.is_constant())
    return {};
  const Expr body = tensor.body();
  const Exprs reads = reads_in(body);
  if (reads.size() != 1 || !find_all(body, Op::Checked).empty()) return {};
  // Arithmetic on a reduction's results costs nothing where it is, as an epilogue.
  const bool is_light =
      body == reads[0] || (!is_reduction(tensor_of(reads[0])) && cost_of(body) <= kMostOperations);
  return is_light ? reads[0] : Expr();
}

bool is_cut_short(Tensor tensor) {
  const Expr body = moved_element(tensor);
  if (!body.defined() || tensor.is_constant()) return false;
  return guard_of(body).node().reads && !position_read(body).node().reads &&
         !is_reduction(tensor_of(body)) && find_all(body, Op::Checked).empty();
}

Expr guard_reads(Expr value, Expr guard) {
  if (guard.is_true()) return value;
  return rewrite(value, [&](Expr e) {
    return e.op() == Op::Read ? read(tensor_of(e), indices_of(e), guard_of(e) & guard, fill_of(e))
                              : e;
  });
}

}  // namespace plait::optimize
