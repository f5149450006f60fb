#include "frontend/onnx/outputs.hpp"

#include "base/error.hpp"
#include "base/similar.hpp"
#include "base/support.hpp"
#include "frontend/onnx/place.hpp"

namespace plait::onnx {
namespace {

std::vector<std::string> names_in(const GraphProto& graph) {
  std::vector<std::string> names;
  for (const NodeProto& node : graph.nodes) {
    for (std::string_view name : node.outputs) names.emplace_back(name);
  }
  for (const ValueProto& input : graph.inputs) names.emplace_back(input.name);
  for (const TensorProto& tensor : graph.initializers) {
    if (std::ranges::count(graph.inputs, tensor.name, &ValueProto::name) == 0)
      names.emplace_back(tensor.name);
  }
  for (const SparseTensorProto& sparse : graph.sparse_initializers)
    names.emplace_back(sparse.values.name);
  std::erase(names, "");
  return names;
}

bool has_in_bodies(const NodeProto& node, const std::string& name) {
  const auto has = [&](const GraphProto& body) {
    return contains(names_in(body), name) ||
           std::ranges::any_of(body.nodes,
                               [&](const NodeProto& inner) { return has_in_bodies(inner, name); });
  };
  return std::ranges::any_of(node.attributes, [&](const AttributeProto& attribute) {
    return std::ranges::any_of(attribute.graphs, has);
  });
}

/// What the user may have meant by a name that the graph lacks.
std::string advice_on(const std::string& name, const GraphProto& graph) {
  for (const NodeProto& node : graph.nodes) {
    if (!name.empty() && node.name == name)
      return "that is a node, which makes " + join(node.outputs, ", ", quote);
    if (has_in_bodies(node, name)) {
      return fmt::format("it lives only inside {}, and cannot be an output",
                         ir::Origin{std::string(node.op_type), name_of(node)}.text());
    }
  }
  return "the nearest names are " + join(nearest_names(name, names_in(graph)), ", ", quote);
}

}  // namespace

void add_outputs(GraphProto& graph, const std::vector<std::string>& names) {
  if (names.empty()) return;
  const std::vector<std::string> known = names_in(graph);
  for (const std::string& name : names) {
    if (!contains(known, name))
      fail<InputError>("the model has no tensor {}; {}", quote(name), advice_on(name, graph));
    if (std::ranges::count(graph.outputs, name, &ValueProto::name) == 0)
      graph.outputs.push_back({.name = name});
  }
}

}  // namespace plait::onnx
