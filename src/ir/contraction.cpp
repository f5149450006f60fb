#include "ir/contraction.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

bool is_plain_read(Expr e) { return e.op() == Op::Read && guard_of(e).is_true(); }

}  // namespace

std::optional<Contraction> match_contraction(Expr body, const Exprs& axes, Expr column) {
  const bool has_tiles =
      body.type() == DType::F32 || body.type() == DType::F64 || body.type() == DType::I32;
  if (body.op() != Op::Reduce || !has_tiles) return std::nullopt;
  const Reduction sum = reduction_of(body);
  const Expr term = sum.values[0];
  if (sum.simple_op() != Op::Add || term.op() != Op::Mul) return std::nullopt;
  if (!std::ranges::all_of(term.args(), is_plain_read)) return std::nullopt;

  Contraction c{.a = term.arg(0), .b = term.arg(1), .column = column, .depth = sum.axes};
  if (depends_on(c.a, column)) std::swap(c.a, c.b);
  if (depends_on(c.a, column) || !depends_on(c.b, column)) return std::nullopt;
  for (Expr axis : axes) {
    if (axis != column) (depends_on(c.b, axis) ? c.batch : c.rows).push_back(axis);
  }
  return c;
}

bool has_fixed_strides(Expr read, const Exprs& depth) {
  const Expr position = position_read(read);
  return !position.node().reads && std::ranges::all_of(depth, [&](Expr axis) {
    const auto line = linear_in(position, axis);
    return line && is_uniform(line->stride);
  });
}

std::optional<Contraction> match_packed(Tensor tensor, int lanes, int most_vectors) {
  if (!is_reduction(tensor) || tensor.rank() == 0) return std::nullopt;
  auto c = match_contraction(tensor.body(), tensor.axes(), tensor.axes().back());
  if (!c || !has_fixed_strides(c->a, c->depth)) return std::nullopt;

  const Shape& panels = tensor_of(c->b).shape();
  const int64_t width = panels.back().integer().value_or(0);
  if (width == 0 || width % lanes != 0 || width > lanes * most_vectors) return std::nullopt;
  Exprs expected = c->batch;
  expected.push_back(c->column / width);
  append(expected, c->depth);
  expected.push_back(c->column % width);
  if (indices_of(c->b) != expected) return std::nullopt;
  const bool is_dense = std::equal(c->depth.rbegin(), c->depth.rend(), panels.rbegin() + 1,
                                   [](Expr axis, Expr size) { return extent_of(axis) == size; });
  return is_dense ? c : std::nullopt;
}

}  // namespace plait::ir
