#include "provider/excerpt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <set>

namespace plait::provider {
namespace {

using Message = protozero::pbf_writer;

// The fields of onnx.proto, by message.
namespace model {
enum : uint8_t { kIrVersion = 1, kGraph = 7, kOpset = 8 };
}
namespace opset {
enum : uint8_t { kDomain = 1, kVersion = 2 };
}
namespace graph {
enum : uint8_t { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12 };
}
namespace node {
enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOperator = 4, kAttribute = 5, kDomain = 7 };
}
namespace attribute {
enum : uint8_t {
  kName = 1,
  kFloat,
  kInt,
  kString,
  kTensor,
  kGraph,
  kFloats,
  kInts,
  kStrings,
  kType = 20
};
}
namespace tensor {
enum : uint8_t { kDims = 1, kType = 2, kName = 8, kRaw = 9, kExternal = 13, kLocation = 14 };
}
namespace entry {
enum : uint8_t { kKey = 1, kValue = 2 };
}
namespace value {
enum : uint8_t { kName = 1, kType = 2 };
}
namespace type {
enum : uint8_t { kTensor = 1, kSequence = 4, kOptional = 9, kElement = 1, kShape = 2 };
}
namespace shape {
enum : uint8_t { kDim = 1, kSize = 1, kSizeName = 2 };
}

/// From this one on, an initializer need not be an input too.
constexpr int kIrVersion = 4;
/// Inferring shapes reads constants of about this size, and cannot read external ones.
constexpr size_t kMostInlineBytes = 1024;

std::string name_or_empty(Ort::ConstValueInfo value) {
  return value != nullptr ? value.GetName() : "";
}

Values present(Values values) {
  std::erase_if(values, [](Ort::ConstValueInfo value) { return name_or_empty(value).empty(); });
  return values;
}

/// Null if it is unknown.
Ort::ConstTypeInfo type_of(Ort::ConstValueInfo value) {
  const OrtTypeInfo* type = nullptr;
  const Ort::Status ignored(Ort::GetApi().GetValueInfoTypeInfo(value, &type));
  return Ort::ConstTypeInfo(type);
}

/// Messages are made apart and then added, since protozero drops one that is nested and empty.
template <class Fill>
std::string message_of(const Fill& fill) {
  std::string bytes;
  Message message(bytes);
  fill(message);
  return bytes;
}

std::string shape_message(Ort::ConstTensorTypeAndShapeInfo info) {
  const std::vector<int64_t> sizes = info.GetShape();
  const std::vector<const char*> names = info.GetSymbolicDimensions();
  return message_of([&](Message& out) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      out.add_message(shape::kDim, message_of([&](Message& dim) {
                        if (sizes[axis] >= 0) return dim.add_int64(shape::kSize, sizes[axis]);
                        if (*names[axis] != '\0') dim.add_string(shape::kSizeName, names[axis]);
                      }));
    }
  });
}

std::string type_message(Ort::ConstTypeInfo info, Shapes shapes) {
  const auto holding = [&](const Ort::TypeInfo& element) {
    return message_of([&](Message& out) {
      out.add_message(type::kElement, type_message(element.GetConst(), shapes));
    });
  };
  const auto of_tensor = [&](Ort::ConstTensorTypeAndShapeInfo dense) {
    return message_of([&](Message& out) {
      out.add_int32(type::kElement, dense.GetElementType());
      if (shapes == Shapes::Expected && dense.HasShape())
        out.add_message(type::kShape, shape_message(dense));
    });
  };
  return message_of([&](Message& out) {
    switch (info.GetONNXType()) {
      case ONNX_TYPE_TENSOR:
        return out.add_message(type::kTensor, of_tensor(info.GetTensorTypeAndShapeInfo()));
      case ONNX_TYPE_SEQUENCE:
        return out.add_message(type::kSequence,
                               holding(info.GetSequenceTypeInfo().GetSequenceElementType()));
      case ONNX_TYPE_OPTIONAL:
        return out.add_message(type::kOptional,
                               holding(info.GetOptionalTypeInfo().GetOptionalElementType()));
      default: throw UnsupportedError("maps and sparse tensors are not supported");
    }
  });
}

std::string value_message(Ort::ConstValueInfo info, Shapes shapes) {
  return message_of([&](Message& out) {
    out.add_string(value::kName, info.GetName());
    if (const Ort::ConstTypeInfo known = type_of(info); known != nullptr)
      out.add_message(value::kType, type_message(known, shapes));
  });
}

template <class T>
T value_of(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> values_of(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

/// An attribute's type has the number of the field that holds its value, less one.
std::string attribute_head(const std::string& name, int field) {
  return message_of([&](Message& out) {
    out.add_string(attribute::kName, name);
    out.add_enum(attribute::kType, field - 1);
  });
}

/// All but its elements.
void describe_tensor(Message& out, Ort::ConstValue elements) {
  const Ort::TensorTypeAndShapeInfo info = elements.GetTensorTypeAndShapeInfo();
  if (!dtype_of(info.GetElementType()))
    throw UnsupportedError("constants of strings or of complex numbers are not supported");
  for (const int64_t size : info.GetShape()) out.add_int64(tensor::kDims, size);
  out.add_int32(tensor::kType, info.GetElementType());
}

void add_elements(Message& out, Ort::ConstValue elements) {
  out.add_bytes(tensor::kRaw, static_cast<const char*>(elements.GetTensorRawData()),
                elements.GetTensorSizeInBytes());
}

std::string tensor_in(Ort::ConstOpAttr attribute) {
  Ort::Value elements;
  Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(elements));
  return message_of([&](Message& out) {
    describe_tensor(out, elements.GetConst());
    add_elements(out, elements.GetConst());
  });
}

std::string attribute_message(Ort::ConstOpAttr given) {
  const auto with = [&]<class T>(int field, const std::vector<T>& values) {
    return attribute_head(given.GetName(), field) + message_of([&](Message& out) {
             for (const T& value : values) {
               if constexpr (std::is_same_v<T, float>) out.add_float(field, value);
               if constexpr (std::is_same_v<T, int64_t>) out.add_int64(field, value);
               if constexpr (std::is_same_v<T, std::string>) out.add_bytes(field, value);
             }
           });
  };
  switch (given.GetType()) {
    case ORT_OP_ATTR_FLOAT: return with(attribute::kFloat, std::vector{value_of<float>(given)});
    case ORT_OP_ATTR_INT: return with(attribute::kInt, std::vector{value_of<int64_t>(given)});
    case ORT_OP_ATTR_STRING:
      return with(attribute::kString, std::vector{value_of<std::string>(given)});
    case ORT_OP_ATTR_TENSOR: return with(attribute::kTensor, std::vector{tensor_in(given)});
    case ORT_OP_ATTR_FLOATS: return with(attribute::kFloats, values_of<float>(given));
    case ORT_OP_ATTR_INTS: return with(attribute::kInts, values_of<int64_t>(given));
    case ORT_OP_ATTR_STRINGS: return with(attribute::kStrings, values_of<std::string>(given));
    default:
      throw UnsupportedError(
          fmt::format("the type of the attribute {} is not supported", given.GetName()));
  }
}

/// In the order in which they are first read.
Values constants_of(const std::vector<Ort::ConstNode>& nodes) {
  Values constants;
  std::set<std::string> names;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& read : reads_of(node)) {
      if (read.IsConstantInitializer() && names.insert(read.GetName()).second)
        constants.push_back(read);
    }
  }
  return constants;
}

/// The same graph gives the same bytes, by which the compile cache knows it.
class GraphWriter {
 public:
  explicit GraphWriter(NamedArrays& data) : data_(data) {}

  std::string graph_message(const Excerpt& body, const Values& constants, Shapes shapes) {
    return message_of([&](Message& out) {
      out.add_string(graph::kName, "plait");
      for (const auto& one : body.nodes) out.add_message(graph::kNode, node_message(one));
      for (const auto& one : constants) out.add_message(graph::kInitializer, constant_message(one));
      for (const auto& one : body.inputs)
        out.add_message(graph::kInput, value_message(one, shapes));
      for (const auto& one : body.outputs)
        out.add_message(graph::kOutput, value_message(one, shapes));
    });
  }

 private:
  std::string node_message(Ort::ConstNode given) {
    std::map<std::string, std::string> attributes;
    for (const Ort::ConstOpAttr& one : given.GetAttributes()) {
      if (one.GetType() != ORT_OP_ATTR_GRAPH) attributes[one.GetName()] = attribute_message(one);
    }
    for (const auto& [name, body] : given.GetSubgraphs()) {
      attributes[name] = attribute_head(name, attribute::kGraph) + message_of([&](Message& out) {
                           out.add_message(attribute::kGraph, subgraph_message(body));
                         });
    }
    return message_of([&](Message& out) {
      for (const auto& one : given.GetInputs()) out.add_string(node::kInput, name_or_empty(one));
      for (const auto& one : given.GetOutputs()) out.add_string(node::kOutput, name_or_empty(one));
      out.add_string(node::kName, given.GetName());
      out.add_string(node::kOperator, given.GetOperatorType());
      out.add_string(node::kDomain, given.GetDomain());
      for (const auto& [name, one] : attributes) out.add_message(node::kAttribute, one);
    });
  }

  std::string subgraph_message(Ort::ConstGraph body) {
    Values inputs = body.GetInputs();
    std::erase_if(inputs, [](Ort::ConstValueInfo input) { return !input.IsRequiredGraphInput(); });
    Values constants = body.GetInitializers();
    std::ranges::sort(constants, {}, name_or_empty);
    return graph_message({body.GetNodes(), inputs, body.GetOutputs()}, constants, Shapes::Expected);
  }

  std::string constant_message(Ort::ConstValueInfo constant) {
    Ort::ConstValue elements;
    Ort::ThrowOnError(constant.GetInitializer(elements));
    return message_of([&](Message& out) {
      out.add_string(tensor::kName, constant.GetName());
      describe_tensor(out, elements);
      const size_t bytes = elements.GetTensorSizeInBytes();
      if (bytes <= kMostInlineBytes) return add_elements(out, elements);
      const std::string location = std::to_string(data_.size());
      data_[location] = {DType::U8,
                         {static_cast<int64_t>(bytes)},
                         const_cast<void*>(elements.GetTensorRawData()),
                         nullptr};
      out.add_bool(tensor::kLocation, true);
      out.add_message(tensor::kExternal, message_of([&](Message& pair) {
                        pair.add_string(entry::kKey, "location");
                        pair.add_string(entry::kValue, location);
                      }));
    });
  }

  NamedArrays& data_;
};

}  // namespace

Values reads_of(Ort::ConstNode node) {
  Values reads = node.GetImplicitInputs();
  std::ranges::sort(reads, {}, name_or_empty);
  const Values inputs = present(node.GetInputs());
  reads.insert(reads.begin(), inputs.begin(), inputs.end());
  return reads;
}

Values writes_of(Ort::ConstNode node) { return present(node.GetOutputs()); }

std::optional<Ort::ConstTensorTypeAndShapeInfo> tensor_type_of(Ort::ConstValueInfo value) {
  const Ort::ConstTypeInfo type = type_of(value);
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return std::nullopt;
  return type.GetTensorTypeAndShapeInfo();
}

Written write_model(const Excerpt& excerpt, const std::vector<Ort::OperatorSet>& opsets,
                    Shapes shapes) {
  Written written;
  written.bytes = message_of([&](Message& out) {
    out.add_int64(model::kIrVersion, kIrVersion);
    for (const Ort::OperatorSet& one : opsets) {
      out.add_message(model::kOpset, message_of([&](Message& pair) {
                        pair.add_string(opset::kDomain, one.domain);
                        pair.add_int64(opset::kVersion, one.version);
                      }));
    }
    out.add_message(
        model::kGraph,
        GraphWriter(written.data).graph_message(excerpt, constants_of(excerpt.nodes), shapes));
  });
  return written;
}

}  // namespace plait::provider
