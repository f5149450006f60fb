#include "ops/experts.hpp"

#include "ir/traverse.hpp"
#include "ops/indexed.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;
using ir::Op;

/// An expert's last block is partly spare, and each of its blocks reads all of its weights.
constexpr int kBlocksPerExpert = 3;
constexpr int kMostRows = 48;

Expr index_in(Tensor x, const Exprs& at) { return cast(kIndex, x(at)); }

}  // namespace

Routing::Routing(Tensor picks, Expr experts) : experts_(experts) {
  Context& context = picks.context();
  const Expr each = picks.dim(1);
  const Expr count = simplify(picks.dim(0) * each);
  const Expr rows = clamp(ceil_div(count, kBlocksPerExpert * experts), 1, kMostRows);
  // This many suffice whatever was picked, so the host need not wait to learn that.
  const Expr blocks = min(count, count / rows + experts);

  const Tensor flat = reshape(picks, {count});
  const Tensor goes_to = compute(context, {count, experts}, [&](const Exprs& i) {
    return cast(DType::I32, eq(index_in(flat, {i[0]}), i[1]));
  });
  const Tensor earlier = accumulate(goes_to, Op::Add, {.axis = 0, .exclusive = true});
  const Tensor lengths = map(squeeze(sum(goes_to, {0}), {0}),
                             [&](Expr taken) { return ceil_div(cast(kIndex, taken), rows); });
  const Tensor firsts = accumulate(lengths, Op::Add, {.axis = 0, .exclusive = true});

  slots_ = compute(context, picks.shape(), [&](const Exprs& i) {
    const Expr expert = index_in(picks, i);
    return index_in(firsts, {expert}) * rows + index_in(earlier, {i[0] * each + i[1], expert});
  });
  tokens_ = spread(compute(context, picks.shape(), [](const Exprs& i) { return i[0]; }), slots_,
                   {blocks, rows});
  owners_ = compute(context, {blocks}, [&](const Exprs& i) {
    return reduce(context, Op::Max, {experts}, [&](const Exprs& e) {
      const Expr owns = (index_in(firsts, e) <= i[0]) & (lengths(e) > 0);
      return cast(DType::I32, select(owns, e[0], 0));
    });
  });
}

Tensor Routing::dispatch(Tensor x) const {
  return compute(x.context(), joined(tokens_.shape(), {x.dim(1)}),
                 [&](const Exprs& i) { return x({index_in(tokens_, take(i, 2)), i[2]}); });
}

Tensor Routing::project(Tensor blocks, Tensor weights, Tensor bias) const {
  Context& context = blocks.context();
  require_same_type({blocks, weights});
  require_rank(weights, 3, "the experts' weights");
  require_shape(weights, {experts_, weights.dim(1), blocks.dim(2)}, "the experts' weights");
  const Shape shape = replaced(blocks.shape(), 2, weights.dim(1));
  const Tensor sums = compute(context, shape, [&](const Exprs& i) {
    return sum(context, {blocks.dim(2)}, [&](const Exprs& k) {
      return blocks({i[0], i[1], k[0]}) * weights({index_in(owners_, {i[0]}), i[2], k[0]});
    });
  });
  if (!bias.defined()) return sums;
  require_same_type({blocks, bias});
  require_shape(bias, take(weights.shape(), 2), "the experts' biases");
  return compute(context, shape,
                 [&](const Exprs& i) { return sums(i) + bias({index_in(owners_, {i[0]}), i[2]}); });
}

Tensor Routing::combine(Tensor blocks, Tensor shares) const {
  const Tensor rows = reshape(blocks, {blocks.dim(0) * blocks.dim(1), blocks.dim(2)});
  return compute(blocks.context(), {slots_.dim(0), rows.dim(1)}, [&](const Exprs& i) {
    return sum(blocks.context(), {slots_.dim(1)}, [&](const Exprs& k) {
      return shares({i[0], k[0]}) * rows({index_in(slots_, {i[0], k[0]}), i[1]});
    });
  });
}

}  // namespace plait::ops
