// Some nodes of a graph of ONNX Runtime's, as an ONNX model of their own.
#pragma once

#include <span>

#include "plait/plait.hpp"
#include "provider/ort.hpp"

namespace plait::provider {

using Values = std::vector<Ort::ConstValueInfo>;

/// Its inputs, and whatever its subgraphs take from around it.
Values reads_of(Ort::ConstNode node);
Values writes_of(Ort::ConstNode node);

/// Nothing for a sequence, an optional, a map, or a value whose type is unknown.
std::optional<Ort::ConstTensorTypeAndShapeInfo> tensor_type_of(Ort::ConstValueInfo value);

struct Excerpt {
  std::vector<Ort::ConstNode> nodes;  ///< In topological order.
  Values inputs;                      ///< All that they read from outside, but for constants.
  Values outputs;
};

struct Written {
  std::string bytes;
  /// The larger constants, as the model's external data. They lie in ONNX Runtime's memory.
  NamedArrays data;
};

/// Whether the model's inputs and outputs declare the shapes that ONNX Runtime expects of them.
enum class Shapes : uint8_t { Expected, Any };

/// What has no such form, as a constant of strings has not, is an UnsupportedError.
Written write_model(const Excerpt& excerpt, const std::vector<Ort::OperatorSet>& opsets,
                    Shapes shapes = Shapes::Expected);

}  // namespace plait::provider
