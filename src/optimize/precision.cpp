// Rounding is explicit in the graph: each operand is cast to the narrow type and back, beneath its
// views and padding, and the sum stays in f32. A target with matrix instructions then stores the
// narrow form.
#include <map>
#include <unordered_set>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/contraction.hpp"
#include "ir/product.hpp"
#include "ir/traverse.hpp"
#include "ir/widen.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

bool multiplies_reads(Expr body) {
  const auto product = as_product(body);
  return product && product->a.op() == Op::Read && product->b.op() == Op::Read;
}

/// Whether constants of its own multiply each channel. No instruction takes such a sum in fewer
/// bits, and its weights are too few for their size to matter.
bool is_depthwise(Expr body, const Exprs& axes) {
  const Product product = as_product(body, axes).value();
  if (product.batch.empty()) return false;
  return std::ranges::any_of(product.either_way(), [&](const auto& factors) {
    return tensor_of(factors.first).is_constant() && std::ranges::none_of(axes, [&](Expr axis) {
             return depends_on(factors.first, axis) && !depends_on(factors.second, axis);
           });
  });
}

bool reads_quantized(Tensor product) {
  return is_reduction(product) && std::ranges::any_of(product.operands(), [](Tensor operand) {
           while (!operand.method() && moves_elements(operand)) operand = tensor_of(operand.body());
           return operand.method() && operand.method()->may_quantize_by > 0;
         });
}

Expr round_trip(Expr value, DType narrow) { return cast(DType::F32, cast(narrow, value)); }

class Rounder {
 public:
  Expr round(Expr body, DType narrow) {
    Reduction sum = reduction_of(body);
    sum.values = {rounded(sum.values[0].arg(0), narrow) * rounded(sum.values[0].arg(1), narrow)};
    return reduce(sum);
  }

 private:
  Expr rounded(Expr element, DType narrow) {
    const Tensor tensor = tensor_of(element);

    const std::pair key(tensor.id(), narrow);
    if (is_rounded(tensor, narrow)) made_[key] = tensor;
    if (!made_.contains(key)) {
      const Expr body = moves_elements(tensor) ? rounded(tensor.body(), narrow)
                                               : round_trip(tensor(tensor.axes()), narrow);
      made_[key] =
          define_over(tensor.context(), tensor.axes(), body, {.origins = tensor.label().origins});
    }
    return read(made_.at(key), indices_of(element), guard_of(element),
                round_trip(fill_of(element), narrow));
  }

  static bool is_rounded(Tensor tensor, DType narrow) {
    return tensor.kind() == TensorKind::Compute && tensor.body().op() == Op::Cast &&
           tensor.body().arg(0).dtype() == narrow;
  }

  std::map<std::pair<int, DType>, Tensor> made_;
};

/// What the operands of a sum of that type are rounded to, if anything.
std::optional<DType> operand_type(DType sum, const Narrowing& narrowing) {
  if (sum != DType::F32) return contains(narrowing.native, sum) ? std::optional(sum) : std::nullopt;
  switch (narrowing.precision) {
    case target::Precision::F16: return DType::F16;
    case target::Precision::BF16: return DType::BF16;
    default: return std::nullopt;
  }
}

/// The narrow tensors that a product reads, and another formula too, as a residual's sum does. If
/// both take them rounded, as the model has them, no copy in f32 is needed.
std::unordered_set<Tensor> shared_operands(const Graph& graph) {
  std::unordered_set<Tensor> multiplied;
  std::unordered_set<Tensor> others;
  for (Tensor tensor : graph.tensors()) {
    if (tensor.kind() != TensorKind::Compute || moves_elements(tensor) ||
        !is_narrow(tensor.dtype()))
      continue;
    for (Tensor operand : tensor.operands()) {
      while (moves_elements(operand)) operand = tensor_of(operand.body());
      (multiplies_reads(tensor.body()) ? multiplied : others).insert(operand);
    }
  }
  std::erase_if(multiplied, [&](Tensor tensor) { return !others.contains(tensor); });
  return multiplied;
}

}  // namespace

Graph widen_and_round(const Graph& graph, const Narrowing& narrowing) {
  Rounder rounder;
  const auto shared =
      narrowing.shares_operands ? shared_operands(graph) : std::unordered_set<Tensor>();
  return widen(graph, [&](Tensor original, Expr wide) {
    const std::optional<DType> narrow = operand_type(original.dtype(), narrowing);
    if (!narrow) return wide;
    if (narrowing.spares_quantized && reads_quantized(original)) return wide;
    if (multiplies_reads(wide) && !is_depthwise(wide, original.axes()))
      wide = rounder.round(wide, *narrow);
    return original.dtype() == narrow && shared.contains(original) ? round_trip(wide, *narrow)
                                                                   : wide;
  });
}

Graph widen_and_label(const Graph& graph, const Narrowing& narrowing) {
  Graph wide = widen_and_round(graph, narrowing);
  for (const Tensor tensor : wide.tensors()) tensor.label().meaning = tensor(tensor.axes());
  return wide;
}

}  // namespace plait::optimize
