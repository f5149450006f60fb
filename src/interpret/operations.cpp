#include "interpret/operations.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::interpret {
namespace {

using ir::Expr;

/// The positions of one line's elements.
struct Line {
  int64_t outer, inner, stride;
  int64_t at(int64_t position, int64_t length) const {
    return (outer * length + position) * stride + inner;
  }
};

void for_each_line(const ir::Lines& lines, const Environment& environment,
                   const std::function<void(Line)>& visit) {
  const int64_t outer = value_of(lines.outer, environment);
  const int64_t stride = value_of(lines.inner, environment);
  for (int64_t line = 0; line < outer * stride; ++line)
    visit({line / stride, line % stride, stride});
}

void run_scatter(const ir::Scatter& scatter, const std::vector<Array>& operands,
                 const std::vector<Array>& results, const Environment& environment) {
  const Array& result = results[0];
  std::memcpy(result.data(), operands[0].data(), result.bytes());
  const int64_t width = value_of(scatter.width, environment);
  for (int64_t update = 0; update < operands[1].count(); ++update) {
    const int64_t row = operands[1].integer_at(update);
    if (row < 0) continue;
    ensure((row + 1) * width <= result.count(), "a scatter's row {} is out of range", row);
    for (int64_t column = 0; column < width; ++column) {
      const Expr value = ir::literal_at(operands[2], update * width + column);
      const int64_t at = row * width + column;
      const Expr held = ir::literal_at(result, at);
      if (results.size() > 1) ir::store_literal(results[1], update * width + column, held);
      ir::store_literal(result, at, scatter.op ? apply(*scatter.op, {held, value}) : value);
    }
  }
}

void run_scan(const ir::Scan& scan, const std::vector<Array>& operands,
              const std::vector<Array>& results, const Environment& environment) {
  const int64_t length = value_of(scan.lines.length, environment);
  for_each_line(scan.lines, environment, [&](Line line) {
    ir::Exprs folded = scan.fold.identity;
    for (int64_t position = 0; position < length; ++position) {
      const int64_t at = line.at(position, length);
      folded = scan.fold.combine(
          folded, mapped(operands, [&](const Array& array) { return ir::literal_at(array, at); }));
      for (size_t i = 0; i < results.size(); ++i) ir::store_literal(results[i], at, folded[i]);
    }
  });
}

void run_sort(const ir::Sort& sort, const Array& keys, const Array& result,
              const Environment& environment) {
  const int64_t length = value_of(sort.lines.length, environment);
  const int64_t keep = value_of(sort.keep, environment);
  for_each_line(sort.lines, environment, [&](Line line) {
    std::vector<int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t first, int64_t second) {
      const Expr a = ir::literal_at(keys, line.at(sort.descending ? second : first, length));
      const Expr b = ir::literal_at(keys, line.at(sort.descending ? first : second, length));
      return ((a < b) | (is_nan(b) & !is_nan(a))).is_true();
    });
    for (int64_t rank = 0; rank < keep; ++rank)
      result.elements<int64_t>()[line.at(rank, keep)] = order[rank];
  });
}

}  // namespace

Array zeros_like(ir::Tensor tensor, const Environment& environment) {
  return {tensor.dtype(),
          mapped(tensor.shape(), [&](Expr size) { return value_of(size, environment); })};
}

std::vector<Array> carry_out(const ir::Operation& operation, const Environment& environment) {
  const std::vector<Array> operands =
      mapped(operation.operands, [&](ir::Tensor tensor) { return environment.arrays.at(tensor); });
  std::vector<Array> results =
      mapped(operation.results, [&](ir::Tensor tensor) { return zeros_like(tensor, environment); });
  if (const auto* scatter = operation.as<ir::Scatter>())
    run_scatter(*scatter, operands, results, environment);
  if (const auto* scan = operation.as<ir::Scan>()) run_scan(*scan, operands, results, environment);
  if (const auto* sort = operation.as<ir::Sort>())
    run_sort(*sort, operands[0], results[0], environment);
  return results;
}

}  // namespace plait::interpret
