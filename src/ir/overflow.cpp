#include "ir/overflow.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/index.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

constexpr int64_t kLargestIndex = int64_t{1} << 62;

bool is_sum_or_product(Expr e) {
  return e.type().is_index() && (e.op() == Op::Add || e.op() == Op::Mul);
}

Exprs terms_of(Expr e) { return e.op() == Op::Add ? e.args() : Exprs{e}; }

bool is_converted_value(Expr e) { return e.op() == Op::Cast && e.type().is_index(); }

/// Bounds on the magnitudes of indices, as f64 formulas of sizes.
class Magnitudes {
 public:
  /// Undefined for an index that sizes do not bound.
  Expr of(Expr index) {
    if (is_uniform(index)) return abs(cast(DType::F64, index));
    if (const auto found = known_.find(index); found != known_.end()) return found->second;
    const Expr bound = of_parts(index);
    return known_[index] = bound;
  }

  /// From the bounds of its operands, and so without computing the index itself.
  Expr of_parts(Expr index) {
    switch (index.op()) {
      case Op::Var: return is_var(index, VarKind::Axis) ? of(extent_of(index)) : Expr();
      case Op::Add:
      case Op::Mul: return combined(index.op(), index.args());
      case Op::FloorDiv: {
        const Expr dividend = of(index.arg(0));
        if (!dividend.defined() || !is_uniform(index.arg(1))) return dividend;
        return dividend / max(of(index.arg(1)), 1.0) + 1.0;
      }
      case Op::FloorMod:
      case Op::Checked: return of(index.arg(1));
      case Op::Min:
      case Op::Max:
        // A limit on the far side of 0 can only bring an index nearer to it.
        return combined(Op::Max, filtered(index.args(), [&](Expr arg) {
                          return !arg.is_literal() || (arg.bits() < 0) == (index.op() == Op::Min);
                        }));
      case Op::Select: return combined(Op::Max, {index.arg(1), index.arg(2)});
      default: return {};
    }
  }

  Expr combined(Op op, const Exprs& indices) {
    Expr total;
    for (const Expr index : indices) {
      const Expr bound = of(index);
      if (!bound.defined()) return {};
      total = total.defined() ? apply(op, {total, bound}) : bound;
    }
    return total;
  }

 private:
  std::unordered_map<Expr, Expr> known_;
};

/// Gathers limits on products of magnitudes. The least stands for all, so a graph needs only a few.
class Limits {
 public:
  /// `factors` multiply to at most `limit`.
  void add(const Exprs& factors, double limit) {
    Exprs bounds;
    for (const Expr factor : factors) {
      // An index from data is in range by a check or a guard of its own.
      const Expr bound = magnitudes_.of(factor);
      if (!bound.defined() || bound == Expr(0.0)) return;
      if (bound.is_literal()) {
        limit /= bound.real();
      } else {
        bounds.push_back(bound);
      }
    }
    std::ranges::sort(bounds, precedes);
    Expr product = 1.0;
    for (const Expr bound : bounds) product = product * bound;
    const auto [entry, is_new] = limits_.try_emplace(product, limit);
    if (is_new) products_.push_back(product);
    entry->second = std::min(entry->second, limit);
  }

  /// The terms share what room the constant leaves.
  void add_terms(Expr e) {
    const Exprs terms = terms_of(e);
    double room = 2.0 * kLargestIndex;
    for (const Expr term : terms) room -= term.is_literal() ? std::abs(term.real()) : 0;
    for (const Expr term : terms) {
      if (term.is_literal()) continue;
      add(term.op() == Op::Mul ? term.args() : Exprs{term},
          room / 2 / static_cast<double>(terms.size()));
    }
  }

  Exprs conditions() const {
    return filtered(mapped(products_, [&](Expr product) { return product <= limits_.at(product); }),
                    [](Expr condition) { return !condition.is_true(); });
  }

 private:
  Magnitudes magnitudes_;
  Exprs products_;
  std::unordered_map<Expr, double> limits_;
};

Exprs sizes_in(const Operation& operation) {
  if (const auto* scatter = operation.as<Scatter>()) return {scatter->updates, scatter->width};
  if (const auto* sort = operation.as<Sort>()) return {sort->keep};
  if (const auto* branch = operation.as<Branch>()) return {branch->condition};
  if (const auto* loop = operation.as<Loop>()) return {loop->trips};
  return {};
}

/// Whether it stays small while the sizes do, as the arithmetic of shapes does and a hash does not.
bool is_moderate(Expr magnitude) {
  constexpr int64_t kSmallSize = 16;
  constexpr double kModerate = 0x1p36;
  const Exprs symbols = free_vars(magnitude);
  return proves(substitute(magnitude, symbols, Exprs(symbols.size(), kSmallSize)) <= kModerate);
}

}  // namespace

bool is_bounded(Expr index) {
  const auto [low, high] = range_of(index);
  return -kLargestIndex < low && high < kLargestIndex;
}

bool holds_unbounded_value(Expr e) {
  return std::ranges::any_of(
      subexpressions({e}), [](Expr part) { return is_converted_value(part) && !is_bounded(part); });
}

bool may_overflow_on_data(Expr e) {
  if (!is_sum_or_product(e) || is_bounded(e)) return false;
  // Terms that sizes bound are checked, and leave this much room for the others.
  double room = kLargestIndex / 2.0;
  bool has_data = false;
  Magnitudes magnitudes;
  for (const Expr term : terms_of(e)) {
    if (!term.is_literal() && magnitudes.of(term).defined()) continue;
    const auto [low, high] = range_of(term);
    room -= std::max(-static_cast<double>(low), static_cast<double>(high));
    has_data |= !term.is_literal();
  }
  return has_data && room < 0;
}

Expr on_indices(Op op, const Exprs& args) {
  if (!is_index_op(op) && op != Op::Select && op != Op::Div && op != Op::Rem) return {};
  Exprs indices = args;
  for (Expr& arg : std::span(indices).subspan(op == Op::Select ? 1 : 0)) {
    if (!arg.is_literal() && (arg.op() != Op::Cast || !arg.arg(0).type().is_index())) return {};
    arg = cast(kIndex, arg);
    // The algebra moves terms about, which could make such an operand overflow.
    if (!arg.is_literal() && !is_bounded(arg) && holds_unbounded_value(arg)) return {};
    if (op == Op::Select && is_extreme(arg)) return {};
  }
  // Multiplying out the powers of positions would serve no subscript.
  if (op == Op::Mul && std::ranges::none_of(indices, is_uniform)) return {};
  if (op == Op::Div || op == Op::Rem) {
    if (!proves(indices[0] >= 0) || !proves(indices[1] > 0)) return {};
    op = op == Op::Div ? Op::FloorDiv : Op::FloorMod;
  }
  return apply(op, indices);
}

Expr with_size_arithmetic(Expr e) {
  return rewrite(e, [](Expr part) {
    if (part.type() != DType::I64) return part;
    // `apply` has done what it could prove, so this is a sum or a product.
    const Expr index = on_indices(part.op(), part.args());
    const Expr magnitude = index.defined() ? Magnitudes().of_parts(index) : Expr();
    if (!magnitude.defined() || !is_moderate(magnitude)) return part;
    part.context()->require(magnitude < static_cast<double>(kLargestIndex),
                            fmt::format("{} must be within 2^62 of 0", to_string(simplify(index))));
    return cast(DType::I64, index);
  });
}

Exprs conditions_against_overflow(const Graph& graph) {
  Limits limits;
  Exprs roots;
  for (const Output& output : graph.outputs) append(roots, output.shape);
  Tensors tensors = graph.tensors();
  append(tensors, graph.inputs);
  for (const Tensor tensor : tensors) {
    append(roots, tensor.shape());
    for (const Expr size : tensor.shape()) {
      if (is_var(size, VarKind::Symbol)) limits.add({size}, kLargestSize);
    }
    if (const Operation* operation = operation_of(tensor)) append(roots, sizes_in(*operation));
    if (tensor.kind() != TensorKind::Compute) continue;
    roots.push_back(tensor.body());
    // A schedule may make one loop of all these.
    const Exprs extents = mapped(loop_axes(tensor), extent_of);
    append(roots, extents);
    limits.add(extents, kLargestIndex);
  }
  for (const Expr e : subexpressions(roots)) {
    if (is_sum_or_product(e) && !is_bounded(e)) limits.add_terms(e);
  }
  // The ranges of symbols come from the facts, and so cannot vouch for them.
  for (const Expr e : subexpressions(mapped(graph.facts(), std::mem_fn(&Fact::condition)))) {
    if (is_sum_or_product(e)) limits.add_terms(e);
  }
  return limits.conditions();
}

}  // namespace plait::ir
