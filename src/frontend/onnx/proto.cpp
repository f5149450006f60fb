// Field numbers are those of onnx.proto. A field that is unknown, or has an unexpected wire type,
// is skipped, as protobuf itself does.
#include "frontend/onnx/proto.hpp"

#include <algorithm>
#include <array>
#include <protozero/pbf_reader.hpp>
#include <utility>

#include "base/error.hpp"
#include "base/mishap.hpp"
#include "plait/metadata.hpp"

namespace plait::onnx {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

/// Subgraphs are parsed and imported recursively.
constexpr int kMaxNesting = 64;

constexpr uint32_t varint(uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::varint);
}
constexpr uint32_t fixed32(uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::fixed32);
}
constexpr uint32_t fixed64(uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::fixed64);
}
constexpr uint32_t bytes(uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::length_delimited);
}

std::string_view text_of(pbf_reader& in) {
  const protozero::data_view view = in.get_view();
  return {view.data(), view.size()};
}

std::string_view domain_of(pbf_reader& in) {
  const std::string_view domain = text_of(in);
  return domain == "ai.onnx" ? "" : domain;
}

/// The bytes of a fixed-width field.
std::string_view fixed_of(pbf_reader& in) {
  const char* begin = in.data().data();
  in.skip();
  return {begin, in.data().data()};
}

/// A repeated field may come packed, or an element at a time.
void append_integers(pbf_reader& in, std::vector<int64_t>& list) {
  if (in.wire_type() == pbf_wire_type::varint) return list.push_back(in.get_int64());
  for (const int64_t value : in.get_packed_int64()) list.push_back(value);
}

/// The last field with this number that holds a string or a message.
std::optional<std::string_view> find_field(std::string_view message, uint32_t field) {
  std::optional<std::string_view> found;
  pbf_reader in(message.data(), message.size());
  while (in.next(field, pbf_wire_type::length_delimited)) found = text_of(in);
  return found;
}

/// A key and its value.
std::pair<std::string_view, std::string_view> parse_entry(std::string_view message) {
  return {find_field(message, 1).value_or(""), find_field(message, 2).value_or("")};
}

TensorProto parse_tensor(pbf_reader in) {
  TensorProto tensor;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case varint(1):
      case bytes(1): append_integers(in, tensor.dims); break;
      case varint(2): tensor.data_type = in.get_int64(); break;
      case bytes(4):  // float_data, raw_data, double_data
      case bytes(9):
      case bytes(10): tensor.runs.push_back(text_of(in)); break;
      case fixed32(4):
      case fixed64(10): tensor.runs.push_back(fixed_of(in)); break;
      case varint(5):  // int32_data, int64_data, uint64_data
      case bytes(5):
      case varint(7):
      case bytes(7):
      case varint(11):
      case bytes(11): append_integers(in, tensor.integers); break;
      case bytes(6): tensor.texts.push_back(text_of(in)); break;
      case bytes(8): tensor.name = text_of(in); break;
      case bytes(13): {
        const auto [key, value] = parse_entry(text_of(in));
        tensor.external[key] = value;
        break;
      }
      case varint(14): tensor.is_external = in.get_int64() == 1; break;
      default: in.skip();
    }
  }
  return tensor;
}

SparseTensorProto parse_sparse(pbf_reader in) {
  SparseTensorProto sparse;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case bytes(1): sparse.values = parse_tensor(in.get_message()); break;
      case bytes(2): sparse.indices = parse_tensor(in.get_message()); break;
      case varint(3):
      case bytes(3): append_integers(in, sparse.dims); break;
      default: in.skip();
    }
  }
  return sparse;
}

DimProto parse_dim(pbf_reader in) {
  DimProto dim;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case varint(1): dim.value = in.get_int64(); break;
      case bytes(2): dim.name = text_of(in); break;
      default: in.skip();
    }
  }
  return dim;
}

std::vector<DimProto> parse_shape(pbf_reader in) {
  std::vector<DimProto> dims;
  while (in.next(1, pbf_wire_type::length_delimited)) dims.push_back(parse_dim(in.get_message()));
  return dims;
}

ValueProto parse_value(std::string_view message) {
  auto type = find_field(message, 2);
  ValueProto value{find_field(message, 1).value_or(""), type.has_value()};
  const auto unwrap = [&](uint32_t field) {
    const auto wrapper = find_field(type.value_or(""), field);
    if (wrapper) type = find_field(*wrapper, 1);
    return wrapper.has_value();
  };
  value.is_optional = unwrap(9);
  value.is_sequence = unwrap(4);
  const auto tensor_type = find_field(type.value_or(""), 1);
  value.is_tensor = tensor_type.has_value();
  if (!tensor_type) return value;
  pbf_reader in(tensor_type->data(), tensor_type->size());
  while (in.next()) {
    switch (in.tag_and_type()) {
      case varint(1): value.data_type = in.get_int64(); break;
      case bytes(2): value.shape = parse_shape(in.get_message()); break;
      default: in.skip();
    }
  }
  return value;
}

GraphProto parse_graph(pbf_reader in, int nesting);

AttributeProto parse_attribute(pbf_reader in, int nesting) {
  using Type = AttributeProto::Type;
  AttributeProto attribute;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case bytes(1): attribute.name = text_of(in); break;
      case fixed32(2): attribute.real = in.get_float(); break;
      case varint(3): attribute.integer = in.get_int64(); break;
      case bytes(4): attribute.text = text_of(in); break;
      case bytes(5): attribute.tensor = parse_tensor(in.get_message()); break;
      case bytes(6): attribute.graphs.push_back(parse_graph(in.get_message(), nesting + 1)); break;
      case fixed32(7): attribute.reals.push_back(in.get_float()); break;
      case bytes(7):
        for (const float value : in.get_packed_float()) attribute.reals.push_back(value);
        break;
      case varint(8):
      case bytes(8): append_integers(in, attribute.integers); break;
      case bytes(9): attribute.texts.push_back(text_of(in)); break;
      case bytes(21): attribute.reference = text_of(in); break;
      case bytes(22): attribute.sparse = {parse_sparse(in.get_message())}; break;
      case varint(20): {
        const uint64_t type = in.get_uint64();
        const bool is_known = type <= uint64_t(Type::Strings) || type == uint64_t(Type::Sparse);
        attribute.type = is_known ? Type(type) : Type::Other;
        break;
      }
      default: in.skip();
    }
  }
  return attribute;
}

NodeProto parse_node(pbf_reader in, int nesting) {
  NodeProto node;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case bytes(1): node.inputs.push_back(text_of(in)); break;
      case bytes(2): node.outputs.push_back(text_of(in)); break;
      case bytes(3): node.name = text_of(in); break;
      case bytes(4): node.op_type = text_of(in); break;
      case bytes(5): node.attributes.push_back(parse_attribute(in.get_message(), nesting)); break;
      case bytes(7): node.domain = domain_of(in); break;
      case bytes(8): node.overload = text_of(in); break;
      default: in.skip();
    }
  }
  return node;
}

GraphProto parse_graph(pbf_reader in, int nesting) {
  if (nesting > kMaxNesting) {
    fail<UnsupportedError>("the model nests subgraphs more than {} deep", kMaxNesting);
  }
  GraphProto graph;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case bytes(1): graph.nodes.push_back(parse_node(in.get_message(), nesting)); break;
      case bytes(5): graph.initializers.push_back(parse_tensor(in.get_message())); break;
      case bytes(11): graph.inputs.push_back(parse_value(text_of(in))); break;
      case bytes(12): graph.outputs.push_back(parse_value(text_of(in))); break;
      case bytes(15): graph.sparse_initializers.push_back(parse_sparse(in.get_message())); break;
      default: in.skip();
    }
  }
  return graph;
}

void parse_opset(pbf_reader in, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case bytes(1): domain = domain_of(in); break;
      case varint(2): version = in.get_int64(); break;
      default: in.skip();
    }
  }
  // Of a domain that is listed twice, the highest version counts.
  int64_t& highest = opsets.try_emplace(domain, version).first->second;
  highest = std::max(highest, version);
}

FunctionProto parse_function(pbf_reader in) {
  FunctionProto function;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case bytes(1): function.name = text_of(in); break;
      case bytes(4): function.body.inputs.push_back({text_of(in)}); break;
      case bytes(5): function.body.outputs.push_back({text_of(in)}); break;
      case bytes(7): function.body.nodes.push_back(parse_node(in.get_message(), 0)); break;
      case bytes(9): parse_opset(in.get_message(), function.opsets); break;
      case bytes(10): function.domain = domain_of(in); break;
      case bytes(11): function.defaults.push_back(parse_attribute(in.get_message(), 0)); break;
      case bytes(13): function.overload = text_of(in); break;
      default: in.skip();
    }
  }
  return function;
}

std::optional<ModelProto> parse_top(pbf_reader in) {
  ModelProto model;
  bool has_graph = false;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case bytes(7):
        model.graph = parse_graph(in.get_message(), 0);
        has_graph = true;
        break;
      case bytes(8): parse_opset(in.get_message(), model.opsets); break;
      case bytes(25): model.functions.push_back(parse_function(in.get_message())); break;
      default: in.skip();
    }
  }
  return has_graph ? std::optional(std::move(model)) : std::nullopt;
}

void parse_declaration(std::string_view message, Metadata::Shapes& shapes) {
  const ValueProto value = parse_value(message);
  std::vector<Dim> shape;
  if (value.shape && !value.is_sequence) {
    for (const DimProto& dim : *value.shape)
      shape.push_back(dim.value >= 0 ? Dim(dim.value) : Dim(std::string(dim.name)));
  }
  shapes[std::string(value.name)] = shape;
}

void parse_graph_metadata(pbf_reader in, Metadata& metadata) {
  while (in.next()) {
    switch (in.tag_and_type()) {
      case bytes(2): metadata.graph_name = text_of(in); break;
      case bytes(10): metadata.graph_description = text_of(in); break;
      case bytes(11): parse_declaration(text_of(in), metadata.inputs); break;
      case bytes(12): parse_declaration(text_of(in), metadata.outputs); break;
      default: in.skip();
    }
  }
}

std::optional<Metadata> parse_top_metadata(pbf_reader in) {
  Metadata metadata;
  bool has_graph = false;
  while (in.next()) {
    switch (in.tag_and_type()) {
      case varint(1): metadata.ir_version = in.get_int64(); break;
      case bytes(2): metadata.producer_name = text_of(in); break;
      case bytes(4): metadata.domain = text_of(in); break;
      case varint(5): metadata.version = in.get_int64(); break;
      case bytes(6): metadata.description = text_of(in); break;
      case bytes(7):
        parse_graph_metadata(in.get_message(), metadata);
        has_graph = true;
        break;
      case bytes(14): {
        const auto [key, value] = parse_entry(text_of(in));
        metadata.properties[std::string(key)] = value;
        break;
      }
      default: in.skip();
    }
  }
  return has_graph ? std::optional(std::move(metadata)) : std::nullopt;
}

/// What a file that is not a model seems to be.
std::string_view diagnose(std::string_view file) {
  if (const std::string_view mishap = mishap_in(file); !mishap.empty()) return mishap;
  // A model opens with its ir_version, which is field 1.
  if (file[0] == char{varint(1)}) return "it begins like one, but is truncated or damaged";
  const std::string_view head = file.substr(0, 512);
  const auto is_text = [](unsigned char c) { return c >= ' ' || (c >= '\t' && c <= '\r'); };
  return std::ranges::all_of(head, is_text) ? "it is text, and a binary protobuf was expected"
                                            : "it is binary data of some other kind";
}

template <class T>
T parse_file(std::optional<T> parse(pbf_reader), std::string_view bytes, std::string_view subject) {
  std::optional<T> parsed;
  try {
    parsed = parse(pbf_reader(bytes.data(), bytes.size()));
  } catch (const protozero::exception&) {
    parsed = std::nullopt;
  }
  if (!parsed) fail<ModelError>("{} is not an ONNX model: {}", subject, diagnose(bytes));
  return std::move(*parsed);
}

}  // namespace

ModelProto parse_model(std::string_view bytes, std::string_view subject) {
  return parse_file(parse_top, bytes, subject);
}

Metadata parse_metadata(std::string_view bytes, std::string_view subject) {
  return parse_file(parse_top_metadata, bytes, subject);
}

}  // namespace plait::onnx
