// The parts of ONNX's protobuf messages that the importer uses. Every string_view points into the
// serialised model.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace plait {
class Array;
struct Metadata;
}  // namespace plait

namespace plait::onnx {

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  /// The elements are in one of these: runs of little-endian bytes, integers, or another file.
  std::vector<std::string_view> runs;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;  ///< Instead, if it holds strings.
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
  const Array* given = nullptr;  ///< The user's, in place of all those.
};

struct SparseTensorProto {
  TensorProto values;  ///< Its name is the whole tensor's.
  TensorProto indices;
  std::vector<int64_t> dims;
};

struct DimProto {
  int64_t value = -1;  ///< Negative if the size is not fixed.
  std::string_view name;
};

struct ValueProto {
  std::string_view name;
  bool has_type = false;
  bool is_optional = false;
  bool is_sequence = false;
  bool is_tensor = false;  ///< Or, of an optional or a sequence, whether it holds tensors.
  int64_t data_type = 0;
  std::optional<std::vector<DimProto>> shape;
};

struct GraphProto;

struct AttributeProto {
  /// The numbers are ONNX's.
  enum class Type : uint8_t {
    Other,
    Float,
    Int,
    String,
    Tensor,
    Graph,
    Floats,
    Ints,
    Strings,
    Sparse = 11
  };

  std::string_view name;
  /// In a function: the attribute of the call that this one stands for.
  std::string_view reference;
  Type type = Type::Other;
  float real = 0;
  int64_t integer = 0;
  std::string_view text;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
  TensorProto tensor;
  std::vector<SparseTensorProto> sparse;
  std::vector<GraphProto> graphs;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;  ///< Empty for ONNX's own.
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueProto> inputs;
  std::vector<ValueProto> outputs;
  std::vector<SparseTensorProto> sparse_initializers;
};

/// The version of each domain.
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Opsets opsets;
  std::vector<AttributeProto> defaults;
  GraphProto body;
};

struct ModelProto {
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

/// If the bytes are not a model, throws a ModelError that says what `subject` looks like instead.
ModelProto parse_model(std::string_view bytes, std::string_view subject);
/// Likewise. It reads only the outermost messages.
Metadata parse_metadata(std::string_view bytes, std::string_view subject);

}  // namespace plait::onnx
