#include "frontend/onnx/catalog.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/place.hpp"

namespace plait::onnx {
namespace {

constexpr int kNewestOpset = 29;

/// The first opset in which an operator means what it does in opset 7.
int64_t oldest_opset(std::string_view op) {
  static const std::map<std::string_view, int64_t> kChanged{
      {"Add", 7},     {"And", 7},          {"BatchNormalization", 7},
      {"Cast", 6},    {"Concat", 4},       {"Div", 7},
      {"Dropout", 7}, {"Equal", 7},        {"GRU", 7},
      {"Gemm", 7},    {"GlobalLpPool", 2}, {"Greater", 7},
      {"LSTM", 7},    {"Less", 7},         {"LpPool", 2},
      {"Mul", 7},     {"Or", 7},           {"PRelu", 7},
      {"Pad", 2},     {"Pow", 7},          {"RNN", 7},
      {"Reshape", 5}, {"Selu", 6},         {"Split", 2},
      {"Sub", 7},     {"Tile", 6},         {"Upsample", 7},
      {"Xor", 7}};
  const auto found = kChanged.find(op);
  return found == kChanged.end() ? 1 : found->second;
}

bool is_too_old(const NodeProto& node, const Opsets& opsets) {
  return node.domain.empty() && opsets.contains("") && opsets.at("") < oldest_opset(node.op_type);
}

std::string title_of(const NodeProto& node, const Opsets& opsets) {
  std::string name =
      quote(fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type));
  if (!is_too_old(node, opsets)) return name;
  return fmt::format("{} before opset {} (onnx.version_converter can convert it)", name,
                     oldest_opset(node.op_type));
}

void resolve_references(GraphProto& graph, const FunctionProto& function, const NodeProto& call) {
  const auto lookup = [&](std::string_view name) -> const AttributeProto* {
    for (const auto* list : {&call.attributes, &function.defaults}) {
      const auto found = std::ranges::find(*list, name, &AttributeProto::name);
      if (found != list->end()) return &*found;
    }
    return nullptr;
  };
  for (NodeProto& node : graph.nodes) {
    for (AttributeProto& attribute : std::exchange(node.attributes, {})) {
      if (attribute.reference.empty()) {
        for (GraphProto& subgraph : attribute.graphs) resolve_references(subgraph, function, call);
        node.attributes.push_back(std::move(attribute));
      } else if (const AttributeProto* given = lookup(attribute.reference)) {
        node.attributes.emplace_back(*given).name = attribute.name;
      }
    }
  }
}

}  // namespace

struct Catalog::Survey {
  bool enters_subgraphs = false;
  Visit visit;
  std::set<const FunctionProto*> seen;
  std::vector<const FunctionProto*> pending;
};

Catalog::Catalog(const ModelProto& model) {
  for (const FunctionProto& function : model.functions) {
    functions_[{function.domain, function.name, function.overload}] = &function;
  }
}

const FunctionProto* Catalog::find_function(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

const Operator* Catalog::find_operator(const NodeProto& node, const Opsets& opsets) {
  const Operators& table = is_too_old(node, opsets) ? early_forms() : all_operators();
  const auto found = std::ranges::find_if(table, [&](const Operator& op) {
    return op.name == node.op_type && op.domain == node.domain;
  });
  return found == table.end() ? nullptr : &*found;
}

void Catalog::survey(const GraphProto& graph, const Opsets& opsets, Survey& found) const {
  for (const NodeProto& node : graph.nodes) {
    if (const FunctionProto* function = find_function(node)) {
      if (found.seen.insert(function).second) found.pending.push_back(function);
    } else {
      found.visit(node, opsets);
    }
    if (!found.enters_subgraphs) continue;
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& subgraph : attribute.graphs) survey(subgraph, opsets, found);
    }
  }
}

void Catalog::for_each_operator(const GraphProto& graph, const Opsets& opsets,
                                bool enters_subgraphs, const Visit& visit) const {
  Survey found{enters_subgraphs, visit};
  survey(graph, opsets, found);
  for (size_t n = 0; n < found.pending.size(); ++n) {
    survey(found.pending[n]->body, opsets_in(*found.pending[n], opsets), found);
  }
}

void Catalog::require_supported(const GraphProto& graph, const Opsets& opsets) const {
  const auto unsupported = [&](bool enters_subgraphs) {
    std::map<std::string, std::vector<const NodeProto*>> found;
    for_each_operator(graph, opsets, enters_subgraphs,
                      [&](const NodeProto& node, const Opsets& in) {
                        if (find_operator(node, in) == nullptr)
                          found[title_of(node, in)].push_back(&node);
                      });
    return found;
  };
  if (unsupported(false).empty()) return;
  const auto found = unsupported(true);
  const auto entry = [](const auto& group) {
    const auto& [title, nodes] = group;
    const std::string example = quote(name_of(*nodes[0]));
    if (nodes.size() == 1) return fmt::format("\n  {}: 1 node, {}", title, example);
    return fmt::format("\n  {}: {} nodes, such as {}", title, nodes.size(), example);
  };
  fail<UnsupportedError>("the model uses {} not supported:{}",
                         found.size() == 1 ? "an operator that is"
                                           : fmt::format("{} operators that are", found.size()),
                         join(found, "", entry));
}

void require_known_opset(const Opsets& opsets) {
  const auto found = opsets.find("");
  if (found == opsets.end() || (1 <= found->second && found->second <= kNewestOpset)) return;
  fail<UnsupportedError>(
      "the model uses opset {}, and opsets up to {} are supported; onnx.version_converter can "
      "convert it",
      found->second, kNewestOpset);
}

Opsets opsets_in(const FunctionProto& function, const Opsets& outer) {
  Opsets opsets = function.opsets;
  opsets.insert(outer.begin(), outer.end());
  return opsets;
}

GraphProto instantiate(const FunctionProto& function, const NodeProto& call) {
  GraphProto body = function.body;
  resolve_references(body, function, call);
  return body;
}

}  // namespace plait::onnx
