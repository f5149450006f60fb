// Classification losses, over scores of [batch, classes, ...] and labels of [batch, ...].
#include <functional>

#include "frontend/onnx/operators.hpp"
#include "ops/scalar.hpp"
#include "ops/subscripts.hpp"
#include "ops/window.hpp"

namespace plait::onnx {
namespace {

enum class Summary : uint8_t { Mean, Sum, None };

Tensor total_of(Tensor x) { return ops::reshape(ops::sum(x, ops::axis_range(0, x.rank())), {}); }

Tensor loss_of(Node& node, Tensor logs) {
  ops::require_min_rank(logs, 2);
  const Expr classes = ops::shape_of(logs)[1];
  const Tensor given = ops::astype(node.input(1, Elements::Integer), DType::I64);
  ops::require_shape(given, ops::joined({logs.dim(0)}, ops::drop(logs.shape(), 2)), "the labels");
  const Tensor class_weights = node.optional_input(2);
  if (class_weights.defined()) {
    ops::require_same_type({logs, class_weights});
    ops::require_shape(class_weights, {classes}, "the weights");
  }
  const auto counts = [&](Expr label) {
    if (!node.has("ignore_index")) return ir::boolean(true);
    return ne(label, ir::literal(DType::I64, node.integer("ignore_index")));
  };
  const Tensor labels = ops::checked_subscripts(
      ops::map(given,
               [&](Expr label) { return select(counts(label), label, ops::same_type(label, 0)); }),
      classes, "class");

  // An ignored sample reads nothing, so its scores may be infinite.
  const Expr zero = ir::literal(logs.dtype(), 0);
  const auto label_at = [&](const Exprs& i) { return cast(ir::kIndex, labels(i)); };
  const auto is_used = [&](const Exprs& i) {
    return counts(given(i)) & ops::is_within({label_at(i)}, {classes});
  };
  const Tensor weights = ops::compute(node.context(), labels.shape(), [&](const Exprs& i) {
    return class_weights.defined() ? read(class_weights, {label_at(i)}, is_used(i), zero)
                                   : ops::same_type(zero, counts(given(i)));
  });
  const Tensor losses = ops::compute(node.context(), labels.shape(), [&](const Exprs& i) {
    const Exprs at = ops::joined({i[0], label_at(i)}, ops::drop(i, 1));
    return (zero - read(logs, at, is_used(i), zero)) * weights(i);
  });
  const auto summary = node.choice<Summary>(
      "reduction", {{"mean", Summary::Mean}, {"sum", Summary::Sum}, {"none", Summary::None}});
  if (summary == Summary::None) return losses;
  if (summary == Summary::Sum) return total_of(losses);
  return ops::map(total_of(losses), total_of(weights), std::divides<>());
}

Results negative_log_likelihood(Node& node) {
  return loss_of(node, node.input(0, Elements::Float));
}

Results softmax_cross_entropy(Node& node) {
  const Tensor logs = ops::log_softmax(node.input(0), {1});
  return Tensors{loss_of(node, logs), logs};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", negative_log_likelihood},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
  };
}

}  // namespace plait::onnx
