#include "ops/subscripts.hpp"

#include "base/error.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"

namespace plait::ops {

Tensor checked_subscripts(Tensor integers, Expr count, std::string_view what) {
  Context& context = integers.context();
  require_type(integers, Elements::Integer, fmt::format("each {}", what));
  context.require(eq(product(shape_of(integers)), 0) | (simplify(count) > 0),
                  fmt::format("there is no {} to choose", what));
  const int check = context.add_check(
      fmt::format("{} {{found}} is out of range: there are {{limit}}, numbered from 0", what));
  return map(integers, [&](Expr value) {
    return checked(cast(ir::kIndex, cast(DType::I64, value)), simplify(count), check);
  });
}

}  // namespace plait::ops
