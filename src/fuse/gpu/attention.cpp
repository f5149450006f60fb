#include "fuse/gpu/attention.hpp"

#include <cmath>

#include "base/support.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/softmax.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

enum Component : uint8_t { kTop, kTotal, kSum };

/// Scores pass through no more tensors than this.
constexpr int kLongestChain = 6;

/// `e`, with the reads that lead to one sum of products as large as `scores` expanded; or
/// undefined.
Expr through_to_product(Expr e, Expr scores, Tensors& parts, int chain = kLongestChain) {
  for (Expr read : reads_in(e)) {
    const Tensor tensor = tensor_of(read);
    if (tensor.kind() != TensorKind::Compute || !guard_of(read).is_true() ||
        product(tensor.shape()) != scores || chain == 0)
      continue;
    Expr expanded;
    if (is_reduction(tensor)) {
      const Reduction sum = reduction_of(tensor.body());
      if (!as_product(sum)) continue;
      expanded = ir::sum(tensor.context(), mapped(sum.axes, extent_of), [&](const Exprs& depth) {
        Exprs indices = indices_of(read);
        append(indices, depth);
        return substitute(sum.values[0], loop_axes(tensor), indices);
      });
    } else if (find_all(tensor.body(), Op::Checked).empty()) {
      expanded = through_to_product(expand_read(read), scores, parts, chain - 1);
    }
    if (!expanded.defined()) continue;
    parts.push_back(tensor);
    return substitute(e, {{read, expanded}});
  }
  return {};
}

/// The tensors that `under_casts` goes through, and the one that it ends at.
Tensors chain_of(Expr weight) {
  Tensors chain;
  const Expr end = under_casts(weight).value;
  for (Expr e = weight; e != end; e = e.op() == Op::Read ? expand_read(e) : e.arg(0)) {
    if (e.op() == Op::Read) chain.push_back(tensor_of(e));
  }
  if (end.op() == Op::Read) chain.push_back(tensor_of(end));
  return chain;
}

/// If every score is -inf, the graph's own formula subtracts that from itself.
Expr as_in_graph(const Fold& fold, Component component) {
  const Expr top = fold.results[kTop];
  const Expr is_undefined = eq(top, lowest(top.dtype())) & (volume(fold.reduction.axes) > 0);
  return select(is_undefined, literal(top.type(), std::nan("")), fold.results[component]);
}

}  // namespace

Attention Attention::at(const Substitution& axes) const {
  const auto placed = [&](Expr e) { return substitute(e, axes); };
  return {placed(key), placed(power), placed(score), placed(value), headroom, parts};
}

Scaled without_scale(Expr e) {
  for (const int side : {0, 1}) {
    if (e.op() == Op::Mul && is_uniform(e.arg(side))) return {e.arg(1 - side), e.arg(side)};
  }
  return {e, literal(e.type(), 1)};
}

std::optional<Attention> match_attention(Tensor tensor) {
  if (!is_reduction(tensor) || tensor.dtype() != DType::F32) return std::nullopt;
  const auto sum = as_product(tensor.body());
  if (!sum || sum->depth.size() != 1) return std::nullopt;
  for (const auto& [factor, value] : sum->either_way()) {
    const Expr weight = under_casts(factor).value;
    const bool is_scaling = reads_map(weight) && tensor_of(weight).body().op() == Op::Mul;
    const Scaled scaled = without_scale(is_scaling ? expand_read(weight) : weight);
    Attention found{.key = sum->depth[0], .power = scaled.rest, .headroom = scaled.scale};
    const auto power = match_power(found.power, found.key);
    if (!power || found.power.op() != Op::Read || power->score.type() != DType::F32) continue;
    found.parts = chain_of(factor);
    add_unique(found.parts, tensor_of(found.power));
    found.parts.push_back(tensor_of(power->top));
    found.value = value;
    found.score =
        through_to_product(power->score, product(tensor_of(found.power).shape()), found.parts);
    if (found.score.defined()) return found;
  }
  return std::nullopt;
}

Expr shift_for(Expr top) {
  return select(eq(top, lowest(top.dtype())), literal(top.type(), 0), top);
}

Fold online_softmax(const Attention& attention) {
  Context& context = *attention.key.context();
  const Expr zero = literal(DType::F32, 0);
  Reduction fold =
      make_fold(context, {lowest(DType::F32), zero, zero}, [](const Exprs& a, const Exprs& b) {
        const Expr top = max(a[kTop], b[kTop]);
        const Expr from_a = exp(a[kTop] - shift_for(top));
        const Expr from_b = exp(b[kTop] - shift_for(top));
        return Exprs{top, a[kTotal] * from_a + b[kTotal] * from_b,
                     a[kSum] * from_a + b[kSum] * from_b};
      });
  fold.axes = {attention.key};
  fold.values = {attention.score, literal(DType::F32, 1), attention.value * attention.headroom};
  return {fold,
          {context.local("top", DType::F32), context.local("total", DType::F32),
           context.local("sum", DType::F32)}};
}

Expr weighted_sum(const Fold& fold) { return as_in_graph(fold, kSum); }

Expr with_totals(Expr e, const Attention& attention, const Fold& fold) {
  return rewrite(e, [&](Expr part) {
    return is_fold_of(part, Op::Add, attention.power, attention.key) ? as_in_graph(fold, kTotal)
                                                                     : part;
  });
}

}  // namespace plait::fuse
