#include "frontend/onnx/given_weights.hpp"

#include "base/support.hpp"
#include "frontend/onnx/tensor_data.hpp"

namespace plait::onnx {
namespace {

TensorInfo info_of(const TensorProto& tensor, const std::vector<int64_t>& dims) {
  return {std::string(tensor.name), dtype_of(tensor.data_type), {dims.begin(), dims.end()}};
}

TensorInfo info_of(const ValueProto& input) {
  return {std::string(input.name), dtype_of(input.data_type),
          mapped(input.shape.value_or(std::vector<DimProto>()),
                 [](DimProto dim) {
                   return dim.value >= 0 ? Dim(dim.value) : Dim(std::string(dim.name));
                 }),
          input.shape.has_value(), input.is_sequence};
}

}  // namespace

void take_weights(GraphProto& graph, const frontend::Weights& weights) {
  if (weights.empty()) return;
  std::vector<std::string> names;
  /// Whether a weight is given in its place, for which `info` is then asked.
  const auto is_replaced = [&](std::string_view name, const auto& info) {
    const auto given = weights.find(names.emplace_back(name));
    if (given != weights.end()) frontend::require_fit(given->second, info());
    return given != weights.end();
  };
  std::erase_if(graph.initializers, [&](const TensorProto& tensor) {
    return is_replaced(tensor.name, [&] { return info_of(tensor, tensor.dims); });
  });
  std::erase_if(graph.sparse_initializers, [&](const SparseTensorProto& sparse) {
    return is_replaced(sparse.values.name, [&] { return info_of(sparse.values, sparse.dims); });
  });
  std::erase_if(graph.inputs, [&](const ValueProto& input) {
    return !contains(names, input.name) && is_replaced(input.name, [&] { return info_of(input); });
  });
  frontend::require_known(weights, names);
  for (const auto& [name, array] : weights) {
    graph.initializers.push_back({.name = name,
                                  .data_type = static_cast<int64_t>(array.dtype()),
                                  .dims = array.shape(),
                                  .given = &array});
  }
}

std::vector<std::string> initializer_names(const GraphProto& graph) {
  std::vector<std::string> names;
  for (const TensorProto& tensor : graph.initializers) names.emplace_back(tensor.name);
  for (const SparseTensorProto& sparse : graph.sparse_initializers)
    names.emplace_back(sparse.values.name);
  for (const NodeProto& node : graph.nodes) {
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& inner : attribute.graphs)
        std::ranges::move(initializer_names(inner), std::back_inserter(names));
    }
  }
  return names;
}

}  // namespace plait::onnx
