#include "fuse/gpu/structure.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// With fewer rows or columns, or a shorter sum, most of a tile would be padding.
constexpr int64_t kFewestForTile = 4;

Exprs used_by(Expr e, const Exprs& axes) {
  return filtered(axes, [&](Expr axis) { return depends_on(e, axis); });
}

/// The shortest step that one of `axes` makes from the origin.
int64_t least_stride(Expr position, const Exprs& axes, const Exprs& all) {
  int64_t least = INT64_MAX;
  for (Expr axis : used_by(position, axes)) {
    const Exprs unit = mapped(all, [&](Expr other) { return Expr(other == axis ? 1 : 0); });
    const Expr step =
        substitute(position, all, unit) - substitute(position, all, Exprs(all.size(), 0));
    if (is_uniform(step)) least = std::min(least, std::max<int64_t>(std::abs(hinted(step)), 1));
  }
  return least;
}

/// Its rows, columns or terms, if there are too few of those; or null.
const char* too_few_in(const Product& product) {
  const auto is_few = [](const Exprs& axes) {
    return volume(axes).integer().value_or(kFewestForTile) < kFewestForTile;
  };
  return is_few(product.rows)      ? "rows"
         : is_few(product.columns) ? "columns"
         : is_few(product.depth)   ? "terms"
                                   : nullptr;
}

}  // namespace

bool runs_along(const Exprs& values, const Exprs& axes, const Exprs& others) {
  Exprs all = axes;
  append(all, others);
  const Exprs accesses = filtered(subexpressions(values),
                                  [](Expr e) { return e.op() == Op::Read || e.op() == Op::Load; });
  if (others.empty() || accesses.empty()) return true;
  const Expr largest =
      std::ranges::max(accesses, {}, [&](Expr e) { return hinted(volume(used_by(e, all))); });
  const Expr position = largest.op() == Op::Read ? position_read(largest) : largest.arg(1);
  return least_stride(position, axes, all) < least_stride(position, others, all);
}

Expr narrow(Expr value) {
  if (value.op() != Op::Cast) return value;
  const Type from = value.arg(0).type();
  const bool widens = value.type() == DType::F32 ? from == DType::F16 || from == DType::BF16
                                                 : value.type() == DType::I32 && from == DType::I8;
  return widens ? value.arg(0) : value;
}

std::optional<Product> match_product(const Reduction& sum, const Exprs& axes) {
  const auto product = axes.empty() ? std::nullopt : as_product(sum, axes, axes.back());
  return product && too_few_in(*product) == nullptr ? product : std::nullopt;
}

std::string why_no_product(const Reduction& sum, const Exprs& axes) {
  const auto product = as_product(sum, axes, axes.back());
  if (!product) return "both its operands depend on its last axis, as in a depthwise convolution";
  const char* few = too_few_in(*product);
  return few != nullptr ? fmt::format("it has fewer than {} {}, so most of a tile would be padding",
                                      kFewestForTile, few)
                        : "";
}

bool is_tiled_product(Tensor tensor) {
  return is_reduction(tensor) && match_product(reduction_of(tensor.body()), tensor.axes());
}

}  // namespace plait::fuse
