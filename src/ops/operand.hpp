// What every operator asks of its operands: types, ranks, axes, and sizes that agree.
//
// A violation that is certain is a ModelError. One that depends on run-time sizes becomes a fact,
// which the program checks on entry.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace plait::ops {

using ir::Context;
using ir::Expr;
using ir::Exprs;
using ir::Shape;
using ir::Tensor;
using Tensors = std::vector<Tensor>;
using Ints = std::vector<int64_t>;
using Formula = std::function<Expr(const Exprs&)>;

/// No tensor has more axes than this, or more elements than ir::kLargestSize, which keeps index
/// arithmetic from overflowing.
inline constexpr int kMaxRank = 32;

/// ir::define, for a shape that is first validated and simplified.
Tensor compute(Context& context, const Shape& shape, const Formula& formula);
/// Requires sizes that are not negative and within the limits above, and simplifies them.
Shape valid_shape(Context& context, const Shape& shape);
/// The shape in the light of all the facts so far.
Shape shape_of(Tensor x);
/// "f32[batch, 768]"
std::string describe(Tensor x);

enum class Elements : uint8_t { Any, Number, Float, Integer, Bool };

/// `role` names the operand in messages: "the weights".
void require_type(Tensor x, Elements allowed, std::string_view role = "the input");
void require_same_type(const Tensors& tensors);
void require_rank(Tensor x, int rank, std::string_view role = "the input");
void require_min_rank(Tensor x, int rank, std::string_view role = "the input");
/// Returns the common size.
Expr require_equal(Context& context, Expr a, Expr b, const std::string& message);
void require_shape(Tensor x, const Shape& shape, std::string_view role);
/// Returns `size / parts`, which must leave no remainder.
Expr divide_evenly(Context& context, Expr size, Expr parts, std::string_view what);

/// The element of a tensor that has exactly one.
Expr item(Tensor x, std::string_view role);

/// Negative axes count from the end.
int normalize_axis(int64_t axis, int rank);
/// Likewise; none may repeat.
std::vector<int> normalize_axes(const Ints& axes, int rank);
/// begin, begin + 1, ..., end - 1
Ints axis_range(int begin, int end);

/// NumPy's broadcasting, for sizes that may turn out to be 1 only when the program runs.
Shape broadcast_shapes(Context& context, const Shape& a, const Shape& b);
/// Requires that `x` broadcasts to `shape` without enlarging it.
void require_broadcasts_to(Tensor x, const Shape& shape, std::string_view role);
/// The subscripts in an operand of shape `from` for position `at` of its broadcast to `to`.
Exprs broadcast_indices(const Shape& from, const Shape& to, const Exprs& at);

// Lists of sizes and subscripts.

inline Exprs take(const Exprs& list, size_t count) {
  return {list.begin(), list.begin() + static_cast<std::ptrdiff_t>(count)};
}
inline Exprs drop(const Exprs& list, size_t count) {
  return {list.begin() + static_cast<std::ptrdiff_t>(count), list.end()};
}
inline Exprs joined(Exprs front, const Exprs& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}
inline Exprs replaced(Exprs list, size_t position, Expr value) {
  list[position] = value;
  return list;
}

}  // namespace plait::ops
