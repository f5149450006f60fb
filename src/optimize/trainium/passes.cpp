// A DMA transfer reads through any strides, pads and converts, so those never need a tensor. What
// layouts must achieve is that a product's operands have fixed strides along a long depth.
#include "optimize/trainium/passes.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"
#include "optimize/partitions.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

Exprs alternatives_of(Expr condition) {
  if (condition.op() != Op::Or) return {condition};
  Exprs all = alternatives_of(condition.arg(0));
  append(all, alternatives_of(condition.arg(1)));
  return all;
}

/// Whether some fact is a choice of equalities, under each of which the claim is certain.
bool follows_by_cases(Expr claim, const std::vector<Fact>& facts) {
  const auto settles_it = [&](Expr equality) {
    return equality.op() == Op::Eq && std::ranges::any_of(std::array{0, 1}, [&](int side) {
             return proves(substitute(claim, {{equality.arg(side), equality.arg(1 - side)}}));
           });
  };
  return std::ranges::any_of(facts, [&](const Fact& fact) {
    return std::ranges::all_of(alternatives_of(fact.condition), settles_it);
  });
}

/// An axis that may or may not broadcast is read at `min(i, size - 1)`. That is a stride of 0 or 1.
Graph stride_broadcasts(const Graph& graph) {
  const std::vector<Fact> facts = graph.facts();
  const auto strided = [&](Expr e) {
    if (e.op() != Op::Min || !e.type().is_index()) return e;
    const bool is_first = is_var(e.arg(0), VarKind::Axis);
    const auto [axis, last] = std::pair(e.arg(is_first ? 0 : 1), e.arg(is_first ? 1 : 0));
    const bool broadcasts = is_var(axis, VarKind::Axis) && is_uniform(last) &&
                            follows_by_cases(eq(last, 0) | eq(extent_of(axis), last + 1), facts);
    return broadcasts ? axis * min(last, 1) : e;
  };
  return rewrite_graph(graph, [&](Tensor, Draft& draft) {
    if (draft.body.defined()) draft.body = rewrite(draft.body, strided);
    return Tensor();
  });
}

/// A tensor that a reduction reads at `[..., i / d, ..., i % d]` gets those two axes side by side.
/// The position is then linear in `i`, and one transfer can take a range of it. That is any
/// Transpose and merging Reshape before a reduction: attention's heads, a channel shuffle, or
/// patches that are flattened for a product.
Graph join_divided_axes(const Graph& graph) {
  std::unordered_map<Tensor, std::pair<int, int>> neighbours;
  for (Tensor reader : graph.tensors()) {
    if (!is_reduction(reader)) continue;
    for (Expr read : reads_in(reader.body())) {
      const Exprs at = indices_of(read);
      for (Expr low : at) {
        const int high = low.op() == Op::FloorMod ? position_of(at, low.arg(0) / low.arg(1)) : -1;
        if (high >= 0) neighbours[tensor_of(read)] = {high, position_of(at, low)};
      }
    }
  }
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined() || !neighbours.contains(original)) return Tensor();
    const auto [high, low] = neighbours.at(original);
    Exprs order = draft.axes;
    std::erase(order, draft.axes[high]);
    order.insert(order.begin() + position_of(order, draft.axes[low]), draft.axes[high]);
    draft.arrange(order);
    return Tensor();
  });
}

/// A constant operand is stored as the tensor engine takes it, with the depth along partitions:
/// `[batch..., window..., depth..., columns...]`.
Expr pack_constant(Expr operand, Expr other, const Draft& draft) {
  const bool widens = operand.op() == Op::Cast && operand.arg(0).type().is_float();
  const Expr stored = widens ? operand.arg(0) : operand;
  const Exprs reads = reads_in(stored);
  if (reads.size() != 1 || !tensor_of(reads[0]).is_constant()) return operand;
  Exprs axes = axes_in(stored);
  const auto is_window = [&](Expr axis) {
    return std::ranges::any_of(reads_in(other), [&](Expr read) {
      return std::ranges::any_of(indices_of(read), [&](Expr index) {
        return depends_on(index, axis) && depends_on_any(index, draft.axes);
      });
    });
  };
  const Exprs in_order = [&] {
    Exprs all = draft.axes;
    append(all, reduction_of(draft.body).axes);
    return all;
  }();
  std::ranges::sort(axes, {}, [&](Expr axis) {
    const int group =
        contains(draft.axes, axis) ? (depends_on(other, axis) ? 0 : 3) : (is_window(axis) ? 1 : 2);
    return std::pair(group, position_of(in_order, axis));
  });
  const auto copy = store_in_order(stored, axes, draft.label);
  return copy ? cast(DType::F32, *copy) : operand;
}

Graph pack_constants(const Graph& graph) {
  return rewrite_graph(graph, [](Tensor, Draft& draft) {
    if (!draft.body.defined() || !is_product(draft.body) || draft.body.dtype() != DType::F32)
      return Tensor();
    Reduction sum = reduction_of(draft.body);
    const auto [a, b] = std::pair(sum.values[0].arg(0), sum.values[0].arg(1));
    sum.values = {pack_constant(a, b, draft) * pack_constant(b, a, draft)};
    draft.body = reduce(sum);
    return Tensor();
  });
}

}  // namespace

Passes trainium_passes() {
  using target::Target;
  static constexpr Pass kPasses[] = {
      {"widen",
       [](const Graph& graph, const Target& target) {
         refuse_for_trainium(graph, *target.trainium);
         return widen_and_round(graph, {target.policy().precision, {DType::F16, DType::BF16}});
       }},
      {"partitions", anywhere<partition_by_scans>},
      {"spell-out", anywhere<spell_out_operations>},
      {"normalize", anywhere<normalize>},
      {"broadcasts", anywhere<stride_broadcasts>},
      {"inline", [](const Graph& graph, const Target&) { return inline_maps(graph, Pads::Kept); }},
      {"operands",
       [](const Graph& graph, const Target&) { return normalize(read_through_operands(graph)); }},
      {"join-axes", anywhere<join_divided_axes>},
      {"pack", anywhere<pack_constants>},
      {"split-axes", anywhere<split_axes>},
      {"host-work", anywhere<set_host_work_apart>},
      {"fold", anywhere<fold_small_constants>},
  };
  return kPasses;
}

}  // namespace plait::optimize
