#include "ops/sizes.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ops/known.hpp"

namespace plait::ops {
namespace {

/// What costs assume of a size that is read.
constexpr int64_t kTypicalSize = 128;

}  // namespace

Expr as_index(Expr value) {
  if (is_uniform(value)) return cast(ir::kIndex, value);
  if (value.dtype() == DType::U64) value = min(value, ir::kLargestSize);
  return cast(ir::kIndex, clamp(cast(DType::I64, value), -ir::kLargestSize, ir::kLargestSize));
}

Expr count_whole_steps(Expr start, Expr stop, Expr step) {
  // The distance between two signed integers always fits an unsigned one.
  const auto distance = [](Expr from, Expr to) {
    return cast(DType::U64, to) - cast(DType::U64, from);
  };
  const auto count = [&](Expr low, Expr high, Expr stride) {
    return select(low < high, (distance(low, high) - 1) / stride + 1, 0);
  };
  const Expr steps = select(step > 0, count(start, stop, distance(0, step)),
                            count(stop, start, distance(step, 0)));
  return as_index(min(steps, INT64_MAX));
}

Expr SizeReader::find(Expr index, Sign sign) const {
  const auto& readings = readings_[static_cast<size_t>(sign)];
  const auto found = readings.find(index);
  if (found == readings.end()) return sign == Sign::Any ? find(index, Sign::NotNegative) : Expr();
  const int scope = found->second.scope;
  return scope == 0 || scope == context_.current_scope() ? found->second.symbol : Expr();
}

Exprs SizeReader::read(const Exprs& indices, Sign sign) {
  Exprs unread;
  for (const Expr index : indices) {
    if (!is_uniform(index) && !find(index, sign).defined()) add_unique(unread, index);
  }
  if (!unread.empty()) {
    const Exprs symbols =
        ir::read_sizes(from_elements(context_, DType::I64, {std::ssize(unread)}, unread),
                       fmt::format("size{}", readings_[0].size() + readings_[1].size()),
                       kTypicalSize, sign == Sign::Any);
    for (size_t n = 0; n < unread.size(); ++n) {
      readings_[static_cast<size_t>(sign)][unread[n]] = {symbols[n], context_.current_scope()};
    }
  }
  return mapped(indices, [&](Expr index) { return is_uniform(index) ? index : find(index, sign); });
}

void SizeReader::require(Expr condition, const std::string& message) {
  if (!is_uniform(condition)) condition = read({select(condition, 1, 0)})[0] > 0;
  context_.require(condition, message);
}

void SizeReader::require_addressable(const Shape& shape) {
  Expr count = 1.0;
  for (const Expr size : shape) count = count * cast(DType::F64, max(size, 1));
  context_.require(count < static_cast<double>(ir::kLargestSize),
                   fmt::format("the shape {} must have under 2^48 elements", to_string(shape)));
}

}  // namespace plait::ops
