// Rounding is explicit in the graph: each operand is cast to the narrow type and back, beneath its
// views and padding, and the sum stays in f32. A target with matrix instructions then stores the
// narrow form.
#include <unordered_map>

#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

bool is_sum_of_products(Expr body) {
  if (body.op() != Op::Reduce) return false;
  const Reduction sum = reduction_of(body);
  const Expr term = sum.values[0];
  return sum.simple_op() == Op::Add && term.op() == Op::Mul && term.arg(0).op() == Op::Read &&
         term.arg(1).op() == Op::Read;
}

class Rounder {
 public:
  explicit Rounder(DType narrow) : narrow_(narrow) {}

  void round(Draft& draft) {
    const Reduction sum = reduction_of(draft.body);
    const Expr term = rounded(sum.values[0].arg(0)) * rounded(sum.values[0].arg(1));
    Context& context = *term.context();
    const Expr total = ir::sum(context, mapped(sum.axes, extent_of),
                               [&](const Exprs& k) { return substitute(term, sum.axes, k); });
    if (total.type() == draft.body.type()) {
      draft.body = total;
      return;
    }
    const Tensor wide = define_over(context, draft.axes, total, {.origins = draft.label.origins});
    draft.body = cast(draft.body.type(), wide(draft.axes));
  }

 private:
  Expr round_trip(Expr value) const {
    return cast(DType::F32, cast(value.dtype() == DType::F32 ? narrow_ : value.dtype(), value));
  }

  Expr rounded(Expr element) {
    const Tensor tensor = tensor_of(element);
    if (!made_.contains(tensor)) {
      const bool moves = tensor.kind() == TensorKind::Compute && tensor.body().op() == Op::Read;
      const Expr body = moves ? rounded(tensor.body()) : round_trip(tensor(tensor.axes()));
      made_[tensor] =
          define_over(tensor.context(), tensor.axes(), body, {.origins = tensor.label().origins});
    }
    return read(made_.at(tensor), indices_of(element), guard_of(element),
                round_trip(fill_of(element)));
  }

  DType narrow_;
  std::unordered_map<Tensor, Tensor> made_;
};

}  // namespace

Graph round_operands(const Graph& graph, const target::Target& target) {
  const target::Precision precision = target.policy().precision;
  const DType narrow = precision == target::Precision::F16    ? DType::F16
                       : precision == target::Precision::BF16 ? DType::BF16
                                                              : DType::F32;
  const auto is_rounded = [&](DType dtype) {
    if (dtype == DType::F32) return is_half(narrow);
    if (target.trainium) return is_half(dtype);
    return is_half(dtype) && target.gpu && target.gpu->matrix_for(dtype) != nullptr;
  };
  const auto applies = [&](Tensor tensor) {
    return is_reduction(tensor) && is_rounded(tensor.dtype()) && is_sum_of_products(tensor.body());
  };
  if (std::ranges::none_of(graph.tensors(), applies)) return graph;

  Rounder rounder(narrow);
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (applies(original) && is_sum_of_products(draft.body)) rounder.round(draft);
    return Tensor();
  });
}

}  // namespace plait::optimize
