#include "fuse/gpu/attention_products.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "fuse/gpu/attention.hpp"
#include "fuse/gpu/structure.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

constexpr int kSide = kSmallestAttentionTile;

int64_t padded(const Exprs& axes) { return round_up(volume(axes).bits(), kSide); }

bool fits(const AttentionProducts& products, const target::Gpu& gpu) {
  const Exprs& depth = products.queries.depth;
  const Exprs& width = products.values.side;
  if (!volume(depth).is_literal() || !volume(width).is_literal()) return false;
  const int most =
      std::min(gpu.shared_bytes / gpu.tuning.attention_bytes_per_element, gpu.tuning.largest_heads);
  return padded(depth) + padded(width) <= most &&
         panels_for(products, kSide, kSide, nullptr, gpu).bytes(gpu) <= gpu.shared_bytes;
}

}  // namespace

std::optional<AttentionProducts> match_products(const Reduction& fold, const Exprs& axes,
                                                const target::Gpu& gpu) {
  const Expr score = fold.values.front();
  const Expr value = fold.values.back();
  const Exprs sums = find_all(score, Op::Reduce);
  if (sums.size() != 1 || sums[0].type() != DType::F32) return std::nullopt;
  const auto first = as_product(sums[0]);
  if (!first) return std::nullopt;
  const auto [query, key] = first->either_way()[depends_on_any(first->a, fold.axes) ? 1 : 0];
  if (depends_on_any(query, fold.axes)) return std::nullopt;

  Scaled values = without_scale(value);
  // Exponentials that are rounded to f16 have no range to spare for a scale.
  if (narrow(values.rest).dtype() == DType::F16) values = {value, literal(DType::F32, 1)};
  AttentionProducts found{.scores = sums[0],
                          .queries = {query, {}, first->depth},
                          .keys = {key, fold.axes, first->depth},
                          .values = {values.rest, {}, fold.axes},
                          .headroom = values.scale};
  for (Expr axis : axes) {
    const bool is_shared = depends_on(key, axis) || depends_on(value, axis);
    (!depends_on(score, axis) ? found.values.side
     : is_shared              ? found.batch
                              : found.queries.side)
        .push_back(axis);
  }
  return fits(found, gpu) ? std::optional(found) : std::nullopt;
}

int AttentionPanels::bytes(const target::Gpu& gpu) const {
  // Without shuffles, each of two folds across a row's threads posts a float for each of them.
  const int posted = gpu.subgroup >= kSide ? 0 : 2 * queries.side * kSide * size_of(DType::F32);
  return queries.bytes() + keys.bytes() + values.bytes() + exponentials.bytes() + posted;
}

AttentionPanels panels_for(const AttentionProducts& products, int queries, int keys,
                           const target::MatrixInstruction* instruction, const target::Gpu& gpu) {
  const auto depth = static_cast<int>(padded(products.queries.depth));
  const auto width = static_cast<int>(padded(products.values.side));
  const bool is_plain = instruction == nullptr;
  return {panel_for(products.queries, queries, depth, instruction, gpu),
          panel_for(products.keys, keys, depth, instruction, gpu),
          panel_for(products.values, width, keys, instruction, gpu),
          {is_plain ? DType::F32 : instruction->operands, queries, keys, is_plain}};
}

}  // namespace plait::fuse
