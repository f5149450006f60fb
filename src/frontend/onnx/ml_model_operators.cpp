// The linear models and the support vector machines of ai.onnx.ml. They compute in f32.
#include <algorithm>

#include "base/error.hpp"
#include "frontend/onnx/ml.hpp"
#include "ops/scalar.hpp"
#include "ops/svm.hpp"
#include "ops/tables.hpp"

namespace plait::onnx {
namespace {

Tensor features_of(Node& node) { return ops::astype(rows_of(node), DType::F32); }

/// An attribute as a matrix with a row for each of something.
Tensor matrix_of(Node& node, const std::string& name, int64_t rows, std::string_view each) {
  const std::vector<double> values = numbers_of(node, name);
  if (rows < 1 || values.empty() || std::ssize(values) % rows != 0) {
    fail<ModelError>("`{}` must have a row for each {}, of which there are {}, but has {} values",
                     name, each, rows, values.size());
  }
  return ops::table(node.context(), DType::F32, values, {rows, std::ssize(values) / rows});
}

Tensor vector_of(Node& node, const std::string& name, int64_t length, std::string_view each) {
  const std::vector<double> values = numbers_of(node, name);
  require_length(name, values.size(), length, each);
  return ops::table(node.context(), DType::F32, values);
}

Tensor plus(Tensor a, Tensor b) { return ops::map(a, b, std::plus<>()); }

/// The products of `x` with the rows of the coefficients.
Tensor weighed(Node& node, Tensor x, int64_t rows) {
  const Tensor coefficients = matrix_of(node, "coefficients", rows, "score");
  ops::require_equal(node.context(), x.dim(1), coefficients.dim(1),
                     fmt::format("each score has {} coefficients, but they meet {}",
                                 coefficients.dim(1).bits(), ops::describe(x)));
  return ops::matmul(x, ops::transpose(coefficients, {1, 0}));
}

// Linear models.

Tensor linear(Node& node, int64_t count) {
  const Tensor products = weighed(node, features_of(node), count);
  if (numbers_of(node, "intercepts").empty()) return products;
  return plus(products, vector_of(node, "intercepts", count, "score"));
}

Results linear_regressor(Node& node) {
  return transformed(linear(node, node.integer("targets", 1)), transform_of(node));
}

Results linear_classifier(Node& node) {
  node.ignore({"multi_class"});
  const Tensor labels = labels_of(node, "classlabels_ints");
  const Transform transform = transform_of(node);
  const int64_t classes = labels.dim(0).bits();
  if (classes == 2 && numbers_of(node, "intercepts").size() == 1) {
    const Tensor score = linear(node, 1);
    const Tensor both = with_other_class(score, transform == Transform::None ? 1 : 0);
    return Tensors{label_by(labels, score, 0), transformed(both, transform)};
  }
  const Tensor scores = linear(node, classes);
  return Tensors{best_label(labels, scores), transformed(scores, transform)};
}

// Support vector machines. One without support vectors is a linear model.

ops::SvmKernel kernel_of(Node& node) {
  using Kind = ops::SvmKernel::Kind;
  const auto kind = node.choice<Kind>("kernel_type", {{"LINEAR", Kind::Linear},
                                                      {"POLY", Kind::Polynomial},
                                                      {"RBF", Kind::Radial},
                                                      {"SIGMOID", Kind::Sigmoid}});
  const std::vector<double> parameters = numbers_of(node, "kernel_params");
  if (parameters.empty()) return {kind};
  require_length("kernel_params", parameters.size(), 3, "of gamma, coef0 and degree");
  return {kind, parameters[0], parameters[1], parameters[2]};
}

/// Of the input to that many support vectors; or if there are none, the input itself.
Tensor similarities(Node& node, int64_t count) {
  const ops::SvmKernel kernel = kernel_of(node);
  if (count == 0) {
    node.ignore({"support_vectors"});
    return features_of(node);
  }
  return ops::similarities(features_of(node),
                           matrix_of(node, "support_vectors", count, "support vector"), kernel);
}

Tensor offset_of(Node& node) {
  std::vector<double> values = numbers_of(node, "rho");
  if (values.empty()) fail<ModelError>("`rho` must have a value, but has none");
  values.resize(1);
  return ops::table(node.context(), DType::F32, values);
}

Results svm_regressor(Node& node) {
  const Tensor similar = similarities(node, node.integer("n_supports", 0));
  Tensor scores = plus(weighed(node, similar, 1), offset_of(node));
  if (node.flag("one_class"))
    scores = ops::map(scores, [](Expr x) { return select(x > 0.0, ops::same_type(x, 1), -1.0); });
  return transformed(scores, transform_of(node));
}

/// Of each class, from Platt's sigmoid of each contest's margin.
Tensor probabilities(Node& node, Tensor margins, int64_t classes) {
  constexpr double kLeastChance = 1e-7;
  const auto each = [&](const std::string& name) {
    return vector_of(node, name, margins.dim(1).bits(), "pair of classes");
  };
  const Tensor chances = ops::map({margins, each("prob_a"), each("prob_b")}, [](const Exprs& e) {
    return clamp(ops::sigmoid(-(e[0] * e[1] + e[2])), kLeastChance, 1 - kLeastChance);
  });
  return ops::couple(chances, classes);
}

Results svm_classifier(Node& node) {
  const Tensor labels = labels_of(node, "classlabels_ints");
  const Transform transform = transform_of(node);
  const int64_t classes = labels.dim(0).bits();
  const Ints counts = node.integers("vectors_per_class", Ints());
  int64_t total = 0;
  for (const int64_t count : counts) {
    if (count < 0 || count > INT32_MAX - total)
      fail<ModelError>("`vectors_per_class` holds {}, which is no number of vectors", count);
    total += count;
  }
  const Tensor similar = similarities(node, total);
  if (total == 0) {
    node.ignore({"prob_a", "prob_b"});
    const Tensor scores = plus(weighed(node, similar, classes), offset_of(node));
    return Tensors{best_label(labels, scores), transformed(scores, transform)};
  }

  require_length("vectors_per_class", counts.size(), classes, "class");
  const Tensor coefficients = matrix_of(node, "coefficients", classes - 1, "class but one");
  require_length("coefficients", coefficients.data().count(), (classes - 1) * total,
                 "support vector and other class");
  const Tensor offsets = vector_of(node, "rho", classes * (classes - 1) / 2, "pair of classes");
  const Tensor margins = plus(ops::contests(similar, coefficients, counts), offsets);
  Tensor scores = classes == 2 ? with_other_class(margins, 0) : margins;
  if (numbers_of(node, "prob_a").size() + numbers_of(node, "prob_b").size() > 0)
    scores = probabilities(node, margins, classes);
  return Tensors{best_label(labels, ops::wins(margins, classes)), transformed(scores, transform)};
}

}  // namespace

Operators ml_model_operators() {
  return {
      {"LinearClassifier", linear_classifier, {}, kMl},
      {"LinearRegressor", linear_regressor, {}, kMl},
      {"SVMClassifier", svm_classifier, {}, kMl},
      {"SVMRegressor", svm_regressor, {}, kMl},
  };
}

}  // namespace plait::onnx
