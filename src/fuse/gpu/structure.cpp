#include "fuse/gpu/structure.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// With fewer rows or columns, or a shorter sum, most of a tile would be padding.
constexpr int64_t kFewestForTile = 4;
/// Attention wants this much shared memory for each element of a query or a value.
constexpr int64_t kAttentionBytes = 128;
/// With larger queries and values, a thread's sums would not fit in its registers.
constexpr int64_t kLargestHeads = 768;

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

/// What schedule/gpu/attention.cpp needs for its smallest tiles: 16 queries and 16 keys in f32,
/// with every line padded, and partial results where there are no shuffles.
int64_t smallest_attention_bytes(int64_t depth, int64_t width, const target::Gpu& gpu) {
  constexpr int64_t kSide = 16;
  constexpr int64_t kPadding = target::kWidestAccess / sizeof(float);
  const int64_t queries_keys_and_powers = (2 * depth + kSide) * (kSide + kPadding);
  const int64_t values = kSide * (width + kPadding);
  const int64_t partials = gpu.subgroup >= kSide ? 0 : 2 * kSide * kSide;
  return (queries_keys_and_powers + values + partials) * size_of(DType::F32);
}

bool is_few(const Exprs& axes) {
  return volume(axes).integer().value_or(kFewestForTile) < kFewestForTile;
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
  const bool widens = value.op() == Op::Cast && value.dtype() == DType::F32 &&
                      value.arg(0).type().is_float() && size_of(value.arg(0).dtype()) == 2;
  return widens ? value.arg(0) : value;
}

std::optional<Product> match_product(const Reduction& sum, const Exprs& axes) {
  const auto product = axes.empty() ? std::nullopt : as_product(sum, axes, axes.back());
  if (!product || is_few(product->rows) || is_few(product->columns) || is_few(product->depth))
    return std::nullopt;
  return product;
}

bool is_tiled_product(Tensor tensor) {
  return is_reduction(tensor) && match_product(reduction_of(tensor.body()), tensor.axes());
}

std::optional<AttentionProducts> match_products(const Reduction& rescaled, const Exprs& axes,
                                                const target::Gpu& gpu) {
  const Expr score = rescaled.values.front();
  const Expr value = rescaled.values.back();
  const Exprs sums = find_all(score, Op::Reduce);
  if (sums.size() != 1 || sums[0].type() != DType::F32) return std::nullopt;
  const auto first = as_product(sums[0]);
  if (!first) return std::nullopt;

  AttentionProducts found{sums[0], first->a, first->b};
  if (depends_on_any(found.query, rescaled.axes)) std::swap(found.query, found.key);
  if (depends_on_any(found.query, rescaled.axes)) return std::nullopt;
  for (Expr axis : axes) {
    const bool is_shared = depends_on(found.key, axis) || depends_on(value, axis);
    (!depends_on(score, axis) ? found.columns
     : is_shared              ? found.batch
                              : found.rows)
        .push_back(axis);
  }
  if (!volume(first->depth).is_literal() || !volume(found.columns).is_literal())
    return std::nullopt;
  const int64_t depth = round_up(volume(first->depth).bits(), 16);
  const int64_t width = round_up(volume(found.columns).bits(), 16);
  const bool fits = depth + width <= std::min(gpu.shared_bytes / kAttentionBytes, kLargestHeads) &&
                    smallest_attention_bytes(depth, width, gpu) <= gpu.shared_bytes;
  return fits ? std::optional(found) : std::nullopt;
}

}  // namespace plait::fuse
