// A row's place in a tree is a *slot*. The children of a split have neighbouring slots, so a step
// adds the test's result to the first. A leaf leads to itself, and so all take equally many steps.
#include <algorithm>
#include <bit>

#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ops/forest/exits.hpp"
#include "ops/ops.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

/// So many levels are tensors, which fuse. Any beyond them are a loop, of a few steps each time.
constexpr int kMostFusedSteps = 64;
constexpr int kStepsInLoop = 4;

class Steps {
 public:
  Steps(const Splits& splits, const std::vector<Subtree>& slots)
      : splits_(splits),
        column_bits_(bits_for(splits.column_count())),
        link_bits_(column_bits_ + bits_for(std::ssize(slots))) {
    // If they fit in one word, a slot's bound, next slot and column take one gather.
    const bool is_one_word = link_bits_ <= 32 && splits.dtype() == DType::I32;
    Ints links;
    Ints bounds;
    for (int64_t slot = 0; slot < std::ssize(slots); ++slot) {
      const Subtree tree = slots[slot];
      const int64_t bound =
          is_leaf(tree) ? ir::highest(splits.dtype()).bits() : splits.all[tree].bound;
      const int64_t next = is_leaf(tree) ? slot : int64_t{2} * tree;
      links.push_back(next << column_bits_ | (is_leaf(tree) ? 0 : splits.all[tree].column));
      if (is_one_word) links.back() |= bound << 32;
      if (!is_one_word) bounds.push_back(bound);
    }
    Context& context = splits.for_nan.context();
    links_ = table(context, DType::I64, links);
    if (!is_one_word) bounds_ = table(context, splits.dtype(), bounds);
  }

  /// The slots, as [rows, groups, trees], so many steps later.
  Tensor after(Tensor slots, Tensor columns, int count) const {
    for (int n = 0; n < count; ++n) {
      slots = compute(slots.context(), slots.shape(),
                      [&](const Exprs& i) { return step(slots(i), columns, i[0]); });
    }
    return slots;
  }

 private:
  static int bits_for(int64_t count) {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
  }

  Expr step(Expr slot, Tensor columns, Expr row) const {
    const Exprs at{cast(ir::kIndex, slot)};
    const Expr word = links_(at);
    const Expr link = bounds_.defined() ? word : cast(DType::U32, word);
    const Expr bound = bounds_.defined() ? bounds_(at) : cast(DType::I32, word >> 32);
    const Expr column = cast(DType::I32, link & ((int64_t{1} << column_bits_) - 1));
    return cast(DType::I32, link >> column_bits_) +
           cast(DType::I32, splits_.goes_right(columns, row, column, bound));
  }

  const Splits& splits_;
  int column_bits_;
  int link_bits_;
  Tensor links_;
  Tensor bounds_;
};

}  // namespace

Exits by_walking(const Splits& splits, const Groups& groups) {
  std::vector<Subtree> slots;
  for (const Split& split : splits.all) slots.insert(slots.end(), {split.left, split.right});
  const int64_t first_root = std::ssize(slots);
  for (const std::vector<Subtree>& roots : groups) append(slots, roots);

  const int depth = splits.greatest_depth();
  const Shape trees{std::ssize(groups), std::ssize(groups[0])};
  const auto find = [=, steps = Steps(splits, slots)](Tensor columns) -> Formula {
    Context& context = columns.context();
    const Tensor roots = compute(context, joined({columns.dim(0)}, trees), [&](const Exprs& i) {
      return first_root + flatten(drop(i, 1), trees);
    });
    Tensor at = steps.after(roots, columns, std::min(depth, kMostFusedSteps));
    if (depth > kMostFusedSteps) {
      const auto further = [&](Expr, const Tensors& state) {
        return ir::Iteration{{steps.after(state[0], columns, kStepsInLoop)}};
      };
      at = ir::loop(context, ceil_div(depth - kMostFusedSteps, kStepsInLoop), {at}, further)[0];
    }
    return [at](const Exprs& i) { return cast(ir::kIndex, at(i)); };
  };
  return {std::ssize(groups[0]), depth, std::move(slots), find};
}

}  // namespace plait::ops
