// What the families of ai.onnx.ml share: rows of features in, and scores and labels out.
#pragma once

#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

inline constexpr std::string_view kMl = "ai.onnx.ml";

Operators ml_feature_operators();
Operators ml_model_operators();
Operators ml_tree_operators();

/// An input of numbers as [rows, features]. A vector is one row.
Tensor rows_of(Node& node, size_t position = 0);

/// The attribute `name`, or else `name_as_tensor`. Empty if both are absent.
std::vector<double> numbers_of(Node& node, const std::string& name);
std::vector<double> numbers_in(const Array& array);
/// `each` says what it has one for: "node".
void require_length(std::string_view name, size_t found, size_t wanted, std::string_view each);

/// Fails if it has this attribute. One that is allowed has become positions by now: see labels.hpp.
void refuse_strings(Node& node, std::string_view name);

/// The numbers are ONNX's.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxOfNonzero, Probit };
Transform transform_of(Node& node);
Tensor transformed(Tensor scores, Transform transform);

/// A classifier's labels, as a vector of i64.
Tensor labels_of(Node& node, std::string_view name);
/// The label of each row's first best score.
Tensor best_label(Tensor labels, Tensor scores);
/// Of two labels, the second where the one score is above a threshold.
Tensor label_by(Tensor labels, Tensor score, double threshold);
/// Both classes' scores, from that of the second. They add up to `total`.
Tensor with_other_class(Tensor score, double total);

}  // namespace plait::onnx
