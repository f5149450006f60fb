#include "ir/contraction.hpp"

#include <algorithm>
#include <ranges>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

/// As `match_contraction`, with factors of any form.
std::optional<Contraction> match_products(Expr body, const Exprs& axes, Expr column) {
  const bool has_tiles =
      body.type() == DType::F32 || body.type() == DType::F64 || body.type() == DType::I32;
  auto product = as_product(body, axes, column);
  if (!product || !has_tiles || !contains(product->columns, column)) return std::nullopt;
  product->columns = {column};
  product->batch =
      filtered(axes, [&](Expr axis) { return axis != column && !contains(product->rows, axis); });
  return Contraction{*product, column};
}

Expr stride_of(Expr read, Expr axis) {
  const auto line = linear_in(position_read(read), axis);
  return line ? line->stride : Expr();
}

/// Whether a read is of dense panels over the first `count` depth axes.
bool reads_panels(Expr read, const PackedContraction& c, size_t count) {
  const int width = c.panel_width();
  const Exprs depth(c.depth.begin(), c.depth.begin() + static_cast<ptrdiff_t>(count));
  Exprs expected = c.batch;
  expected.push_back(c.column / width);
  append(expected, depth);
  expected.push_back(c.column % width);
  Shape shape = tensor_of(read).shape();
  if (c.is_interleaved()) {
    expected.push_back(c.depth.back());
    shape.pop_back();
  }
  return is_plain_read(read) && indices_of(read) == expected && shape.back() == Expr(width) &&
         std::equal(depth.rbegin(), depth.rend(), shape.rbegin() + 1,
                    [](Expr axis, Expr size) { return extent_of(axis) == size; });
}

/// The number of depth axes that a read of panels has subscripts for.
int depth_rank(Expr read, const Contraction& c) {
  return tensor_of(read).rank() - static_cast<int>(c.batch.size()) - 2;
}

bool match_group(PackedContraction& c) {
  constexpr int64_t kLargestGroup = 16;
  const int rank = depth_rank(c.b, c);
  if (rank < 0 || (rank != std::ssize(c.depth) && rank + 1 != std::ssize(c.depth))) return false;
  if (rank < std::ssize(c.depth)) {
    const int64_t group = extent_of(c.depth.back()).integer().value_or(0);
    if (group < 2 || group > kLargestGroup || kLargestGroup % group != 0) return false;
    c.group = static_cast<int>(group);
  }
  return reads_panels(c.b, c, rank);
}

bool match_interleaved(PackedContraction& c) {
  const Expr lanes = extent_of(c.depth.back());
  if (c.weight != c.b || c.b.dtype() != DType::F32 || (lanes != Expr(2) && lanes != Expr(4)))
    return false;
  c.group = static_cast<int>(lanes.bits());
  return tensor_of(c.b).shape().back() == lanes && stride_of(c.a, c.depth.back()) == Expr(1) &&
         reads_panels(c.b, c, c.depth.size() - 1);
}

bool match_parameters(PackedContraction& c) {
  const int rank = c.parameters.empty() ? 0 : depth_rank(c.parameters[0], c);
  if (rank < 0 || rank >= std::ssize(c.depth)) return false;
  c.block.assign(c.depth.begin() + rank, c.depth.end());
  const bool has_short_blocks = rank > 0 && volume(c.block).is_literal() &&
                                volume(c.block).bits() <= PackedContraction::kLongestBlock &&
                                contiguous_axes(c.a, c.depth) >= c.block.size();
  return (rank == 0 || has_short_blocks) &&
         std::ranges::all_of(c.parameters, [&](Expr read) { return reads_panels(read, c, rank); });
}

/// Whether the weight depends on nothing but its reads, and its place in a group.
bool is_closed(const PackedContraction& c) {
  if (c.weight == c.b) return true;
  Substitution blanks;
  Exprs allowed;
  for (Expr read : reads_in(c.weight))
    allowed.push_back(blanks[read] = read.context()->local("blank", read.type()));
  if (c.group > 1) allowed.push_back(c.depth.back());
  const Expr formula = substitute(c.weight, blanks);
  return !formula.node().reads &&
         std::ranges::all_of(free_vars(formula), [&](Expr var) { return contains(allowed, var); });
}

bool has_dot_form(const PackedContraction& c) {
  const DType a = c.a.dtype();
  const int field_bytes = size_of(c.b.dtype()) / c.group;
  return (a == DType::I16 || a == DType::U8 || a == DType::I8) &&
         size_of(a) * c.group == size_of(DType::I32) && field_bytes >= 1 &&
         field_bytes <= size_of(a) && is_integer(c.b.dtype()) &&
         stride_of(c.a, c.depth.back()) == Expr(1) &&
         c.weight == field_of(c.b, c.depth.back(), 8 * field_bytes, true);
}

}  // namespace

std::optional<Contraction> match_contraction(Expr body, const Exprs& axes, Expr column) {
  const auto c = match_products(body, axes, column);
  return c && is_plain_read(c->a) && is_plain_read(c->b) ? c : std::nullopt;
}

bool has_fixed_strides(Expr read, const Exprs& depth) {
  const Expr position = position_read(read);
  return !position.node().reads && std::ranges::all_of(depth, [&](Expr axis) {
    const auto line = linear_in(position, axis);
    return line && is_uniform(line->stride);
  });
}

size_t contiguous_axes(Expr read, const Exprs& depth) {
  size_t count = 0;
  Expr next;
  for (Expr axis : std::views::reverse(depth)) {
    const Expr stride = stride_of(read, axis);
    if (!stride.defined() || (next.defined() && stride != next)) break;
    next = stride * extent_of(axis);
    ++count;
  }
  return count;
}

Expr field_of(Expr word, Expr position, int bits, bool is_signed) {
  const Expr wide = cast(DType::I32, word);
  if (!is_signed) return (wide >> cast(DType::I32, position * bits)) & ((1 << bits) - 1);
  return (wide << cast(DType::I32, 32 - bits - position * bits)) >> (32 - bits);
}

std::optional<PackedContraction> match_packed(Tensor tensor, int lanes, int most_vectors) {
  if (!is_reduction(tensor) || tensor.rank() == 0) return std::nullopt;
  const auto products = match_products(tensor.body(), tensor.axes(), tensor.axes().back());
  if (!products) return std::nullopt;
  PackedContraction c{*products, products->b, reads_in(products->b)};
  if (c.a.op() == Op::Cast) c.a = c.a.arg(0);
  if (!is_plain_read(c.a) || c.parameters.empty()) return std::nullopt;
  c.b = std::ranges::max(c.parameters, {}, [](Expr read) { return tensor_of(read).rank(); });
  std::erase(c.parameters, c.b);

  const Shape& panels = tensor_of(c.b).shape();
  if (panels.size() < 2 || c.depth.empty()) return std::nullopt;
  const Expr step = c.is_interleaved() ? panels.back() * panels.rbegin()[1] : panels.back();
  const int64_t width = step.integer().value_or(0);
  if (width == 0 || width % lanes != 0 || width > lanes * most_vectors) return std::nullopt;
  const bool matches = (c.is_interleaved() ? match_interleaved(c) : match_group(c)) &&
                       has_fixed_strides(c.a, c.depth) && match_parameters(c) &&
                       (c.is_dot() ? has_dot_form(c) : is_closed(c));
  return matches ? std::optional(std::move(c)) : std::nullopt;
}

}  // namespace plait::ir
