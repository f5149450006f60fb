#include "frontend/onnx/tidy.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/support.hpp"

namespace plait::onnx {
namespace {

using Names = std::vector<std::string_view>;
using NameSet = std::unordered_set<std::string_view>;

NameSet initializers_of(const GraphProto& graph) {
  NameSet names;
  for (const TensorProto& tensor : graph.initializers) names.insert(tensor.name);
  for (const SparseTensorProto& sparse : graph.sparse_initializers)
    names.insert(sparse.values.name);
  return names;
}

Names captured_by(const GraphProto& graph) {
  NameSet own = initializers_of(graph);
  for (const ValueProto& input : graph.inputs) own.insert(input.name);
  Names read = mapped(graph.outputs, [](const ValueProto& output) { return output.name; });
  for (const NodeProto& node : graph.nodes) {
    own.insert(node.outputs.begin(), node.outputs.end());
    append(read, names_read_by(node));
  }
  return filtered(read, [&](std::string_view name) { return own.insert(name).second; });
}

/// Erases each item that has a name which a later one has, or which is `taken`.
template <class T>
void keep_last(std::vector<T>& items, NameSet& taken, std::string_view (*name_of)(const T&)) {
  std::vector<T> kept;
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    const std::string_view name = name_of(*item);
    if (name.empty() || taken.insert(name).second) kept.push_back(std::move(*item));
  }
  std::ranges::reverse(kept);
  items = std::move(kept);
}

void drop_repeated_constants(GraphProto& graph) {
  NameSet taken;
  keep_last<SparseTensorProto>(graph.sparse_initializers, taken,
                               [](const SparseTensorProto& sparse) { return sparse.values.name; });
  keep_last<NodeProto>(graph.nodes, taken, [](const NodeProto& node) {
    const bool is_constant = node.op_type == "Constant" && node.domain.empty();
    return is_constant && node.outputs.size() == 1 ? node.outputs[0] : std::string_view();
  });
  keep_last<TensorProto>(graph.initializers, taken,
                         [](const TensorProto& tensor) { return tensor.name; });
}

/// Depth first. Of nodes in a circle, one is left to read a name that is not yet defined.
void sort_nodes(std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t n = 0; n < nodes.size(); ++n) {
    for (const std::string_view name : nodes[n].outputs) makers.emplace(name, n);
  }
  struct Waiting {
    size_t node;
    Names unmet;
  };
  std::vector<Waiting> stack;
  std::vector<bool> is_seen(nodes.size());
  const auto visit = [&](size_t n) {
    if (!is_seen[n]) stack.push_back({n, names_read_by(nodes[n])});
    is_seen[n] = true;
  };
  std::vector<NodeProto> sorted;
  for (size_t n = 0; n < nodes.size(); ++n) {
    for (visit(n); !stack.empty();) {
      Waiting& top = stack.back();
      if (top.unmet.empty()) {
        sorted.push_back(std::move(nodes[top.node]));
        stack.pop_back();
        continue;
      }
      const auto maker = makers.find(top.unmet.back());
      top.unmet.pop_back();
      if (maker != makers.end()) visit(maker->second);
    }
  }
  nodes = std::move(sorted);
}

void tidy(GraphProto& graph) {
  drop_repeated_constants(graph);
  for (NodeProto& node : graph.nodes) {
    for (AttributeProto& attribute : node.attributes) {
      for (GraphProto& body : attribute.graphs) {
        // Up to IR version 3, every initializer had to be listed as an input.
        const NameSet stored = initializers_of(body);
        std::erase_if(body.inputs, [&](const ValueProto& in) { return stored.contains(in.name); });
        tidy(body);
      }
    }
  }
  sort_nodes(graph.nodes);
}

}  // namespace

void tidy(ModelProto& model) {
  tidy(model.graph);
  for (FunctionProto& function : model.functions) tidy(function.body);
}

Names names_read_by(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    for (const GraphProto& body : attribute.graphs) append(names, captured_by(body));
  }
  std::erase(names, "");
  return names;
}

}  // namespace plait::onnx
