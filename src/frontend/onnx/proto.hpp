// The parts of ONNX's protobuf messages that the importer uses. Every string_view points into the
// serialised model.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace plait::onnx {

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  /// The elements are in one of these: runs of little-endian bytes, integers, or another file.
  std::vector<std::string_view> runs;
  std::vector<int64_t> integers;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
};

struct DimProto {
  int64_t value = -1;  ///< Negative if the size is not fixed.
  std::string_view name;
};

struct ValueProto {
  std::string_view name;
  bool has_type = false;
  bool is_tensor = false;
  int64_t data_type = 0;
  std::optional<std::vector<DimProto>> shape;
};

struct GraphProto;

struct AttributeProto {
  /// The numbers are ONNX's.
  enum class Type : uint8_t { Other, Float, Int, String, Tensor, Graph, Floats, Ints };

  std::string_view name;
  Type type = Type::Other;
  float real = 0;
  int64_t integer = 0;
  std::string_view text;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  TensorProto tensor;
  std::vector<GraphProto> graphs;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;  ///< Empty for ONNX's own.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueProto> inputs;
  std::vector<ValueProto> outputs;
  bool has_sparse_initializers = false;
};

struct ModelProto {
  std::optional<int64_t> opset;  ///< Of ONNX's own domain.
  GraphProto graph;
};

/// If the bytes are not a model, throws a ModelError that says what `subject` looks like instead.
ModelProto parse_model(std::string_view bytes, std::string_view subject);

}  // namespace plait::onnx
