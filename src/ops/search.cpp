// Each iteration settles one bit of every count, from the highest.
#include "ops/search.hpp"

#include "ir/operation.hpp"
#include "ops/ops.hpp"

namespace plait::ops {

Tensor count_at_most(Tensor sorted, Tensor queries) {
  Context& context = sorted.context();
  const Expr length = shape_of(sorted).back();
  Expr bits = 0;
  for (int64_t power = 1; power <= ir::kLargestSize; power *= 2)
    bits = bits + select(length >= power, 1, 0);

  const auto settle = [&](Expr done, const Tensors& counts) {
    const Expr bit = 1 << cast(DType::I64, bits - 1 - done);
    return ir::Iteration{{compute(context, queries.shape(), [&](const Exprs& i) {
      const Expr guess = counts[0](i) + bit;
      const Expr last = min(cast(ir::kIndex, guess), length) - 1;
      const Expr holds = (guess <= cast(DType::I64, length)) &
                         (sorted(joined(take(i, sorted.rank() - 1), {last})) <= queries(i));
      return select(holds, guess, counts[0](i));
    })}};
  };
  return ir::loop(context, bits, {full(context, queries.shape(), 0)}, settle)[0];
}

}  // namespace plait::ops
