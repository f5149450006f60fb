#include "frontend/onnx/ml.hpp"

#include <numbers>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ops/scalar.hpp"
#include "ops/tables.hpp"

namespace plait::onnx {
namespace {

/// By Winitzki's approximation of the inverse error function, as in ONNX Runtime and in ONNX's own
/// evaluator.
Expr probit(Expr p) {
  constexpr double kShape = 0.147;
  const Expr x = cast(DType::F64, p) * 2.0 - 1.0;
  const Expr logarithm = log((1.0 - x) * (1.0 + x));
  const Expr middle = logarithm * 0.5 + 2 / (std::numbers::pi * kShape);
  const Expr size = sqrt((sqrt(middle * middle - logarithm / kShape) - middle) * 2.0);
  return ops::same_type(p, select(x < 0.0, -size, size));
}

Tensor softmax_of_nonzero(Tensor scores) {
  const auto is_zero = [](Expr score) { return abs(score) <= 1e-7; };
  const Tensor hidden = ops::map(
      scores, [&](Expr score) { return select(is_zero(score), ir::lowest(score.dtype()), score); });
  return ops::map(scores, ops::softmax(hidden, {1}),
                  [&](Expr score, Expr share) { return select(is_zero(score), 0.0, share); });
}

}  // namespace

Tensor rows_of(Node& node, size_t position) {
  const Tensor x = node.input(position, Elements::Number);
  if (x.rank() == 1) return ops::expand_dims(x, {0});
  ops::require_rank(x, 2);
  return x;
}

std::vector<double> numbers_in(const Array& array) {
  std::vector<double> values(array.count());
  for (int64_t n = 0; n < array.count(); ++n) values[n] = array.real_at(n);
  return values;
}

std::vector<double> numbers_of(Node& node, const std::string& name) {
  if (node.has(name)) return mapped(node.reals(name), [](double value) { return value; });
  const std::string wide = name + "_as_tensor";
  return node.has(wide) ? numbers_in(node.array(wide)) : std::vector<double>();
}

void require_length(std::string_view name, size_t found, size_t wanted, std::string_view each) {
  if (found == wanted) return;
  fail<ModelError>("`{}` must have {} values, one for each {}, but has {}", name, wanted, each,
                   found);
}

void refuse_strings(Node& node, std::string_view name) {
  if (node.texts(name).empty()) return;
  fail<UnsupportedError>(
      "`{}` holds strings, which are supported only as labels that go unchanged to the model's "
      "outputs",
      name);
}

Transform transform_of(Node& node) {
  using enum Transform;
  return node.choice<Transform>("post_transform", {{"NONE", None},
                                                   {"SOFTMAX", Softmax},
                                                   {"LOGISTIC", Logistic},
                                                   {"SOFTMAX_ZERO", SoftmaxOfNonzero},
                                                   {"PROBIT", Probit}});
}

Tensor transformed(Tensor scores, Transform transform) {
  switch (transform) {
    case Transform::None: break;
    case Transform::Softmax: return ops::softmax(scores, {1});
    case Transform::Logistic: return ops::map(scores, ops::sigmoid);
    case Transform::SoftmaxOfNonzero: return softmax_of_nonzero(scores);
    case Transform::Probit: return ops::map(scores, probit);
  }
  return scores;
}

Tensor labels_of(Node& node, std::string_view name) {
  refuse_strings(node, "classlabels_strings");
  const Ints labels = node.integers(name);
  if (labels.empty()) fail<ModelError>("`{}` must have one label or more, but is empty", name);
  return ops::table(node.context(), DType::I64, labels);
}

Tensor best_label(Tensor labels, Tensor scores) {
  const Tensor best = ops::argmax(scores, 1, ops::Tie::First);
  return ops::compute(labels.context(), {scores.dim(0)},
                      [&](const Exprs& i) { return labels({cast(ir::kIndex, best({i[0], 0}))}); });
}

Tensor label_by(Tensor labels, Tensor score, double threshold) {
  return ops::compute(labels.context(), {score.dim(0)}, [&](const Exprs& i) {
    return select(score({i[0], 0}) > threshold, labels({1}), labels({0}));
  });
}

Tensor with_other_class(Tensor score, double total) {
  return ops::compute(score.context(), {score.dim(0), 2}, [&](const Exprs& i) {
    const Expr second = score({i[0], 0});
    return select(eq(i[1], 0), total - second, second);
  });
}

}  // namespace plait::onnx
