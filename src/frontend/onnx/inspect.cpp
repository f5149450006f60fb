#include "frontend/onnx/inspect.hpp"

#include <set>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "frontend/onnx/catalog.hpp"
#include "frontend/onnx/external_data.hpp"
#include "frontend/onnx/inputs.hpp"
#include "frontend/onnx/tensor_data.hpp"

namespace plait::onnx {
namespace {

/// Empty if there is none.
std::string fault_of(const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

/// The sizes have the names that a program would give them, whatever the type.
Inspection::Port port_of(const ValueProto& value, const TensorInfo& as_floats) {
  const std::string element = value.is_tensor     ? type_name(value.data_type)
                              : value.is_sequence ? "maps"
                              : value.has_type    ? "map"
                                                  : "undeclared";
  std::string type = frontend::type_text(as_floats);
  const size_t at = type.find(name_of(DType::F32));
  type.replace(at, value.is_tensor ? name_of(DType::F32).size() : type.npos, element);
  return {as_floats.name, value.is_optional ? "optional: " + type : type};
}

void add_ports(const GraphProto& graph, Inspection& found) {
  GraphProto floats{.inputs = graph.inputs, .outputs = graph.outputs};
  for (auto* values : {&floats.inputs, &floats.outputs}) {
    for (ValueProto& value : *values) {
      value.has_type = value.is_tensor = true;
      value.data_type = static_cast<int64_t>(DType::F32);
    }
  }
  const Signature signature = signature_of(floats, {});
  std::set<std::string_view> initialized;
  for (const TensorProto& tensor : graph.initializers) initialized.insert(tensor.name);
  for (const auto& sparse : graph.sparse_initializers) initialized.insert(sparse.values.name);
  for (size_t n = 0; n < graph.inputs.size(); ++n) {
    const ValueProto& input = graph.inputs[n];
    Inspection::Port& port = found.inputs.emplace_back(port_of(input, signature.inputs.at(n)));
    port.has_default = initialized.contains(input.name);
    port.is_supported = (port.has_default && !input.has_type) ||
                        fault_of([&] { signature_of({.inputs = {input}}, {}); }).empty();
  }
  for (size_t n = 0; n < graph.outputs.size(); ++n)
    found.outputs.push_back(port_of(graph.outputs[n], signature.outputs.at(n)));
}

std::vector<Inspection::Operator> operators_in(const ModelProto& model) {
  std::map<std::tuple<std::string, std::string, bool>, int> counts;
  Catalog(model).for_each_operator(model.graph, model.opsets, true,
                                   [&](const NodeProto& node, const Opsets& opsets) {
                                     ++counts[{std::string(node.domain), std::string(node.op_type),
                                               Catalog::find_operator(node, opsets) != nullptr}];
                                   });
  return mapped(counts, [](const auto& entry) {
    const auto& [domain, name, is_supported] = entry.first;
    return Inspection::Operator{domain, name, entry.second, is_supported};
  });
}

std::vector<Inspection::Weights> weights_in(const ModelProto& model) {
  std::map<int64_t, Inspection::Weights> by_type;
  for (const TensorProto* tensor : tensors_in(model)) {
    if (tensor->data_type == 0) continue;
    double elements = 1;
    for (const int64_t size : tensor->dims) elements *= static_cast<double>(size);
    Inspection::Weights& weights = by_type[tensor->data_type];
    ++weights.tensors;
    weights.elements += elements;
  }
  for (auto& [number, weights] : by_type) {
    weights.type = type_name(number);
    if (const std::optional<DType> dtype = find_dtype(number))
      weights.bytes = weights.elements * bit_width(*dtype) / 8;
  }
  return mapped(by_type, [](const auto& entry) { return entry.second; });
}

}  // namespace

Inspection inspect(const Source& source) {
  const ModelProto model =
      parse_model(source.bytes, source.path.empty() ? "the data" : quote(source.path));
  Inspection found{.operators = operators_in(model), .weights = weights_in(model)};
  add_ports(model.graph, found);
  for (const auto& opset : model.opsets) {
    found.opsets.push_back({std::string(opset.first), opset.second,
                            fault_of([&] { require_known_opset({opset}); }).empty()});
  }
  for (const auto& file : external_ranges(model))
    found.external_data.push_back({file.first, fault_of([&] { locate(source.path, file.first); })});
  return found;
}

}  // namespace plait::onnx
