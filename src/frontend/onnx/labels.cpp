#include "frontend/onnx/labels.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "base/support.hpp"
#include "frontend/onnx/ml.hpp"

namespace plait::onnx {
namespace {

using Type = AttributeProto::Type;
using Texts = std::vector<std::string_view>;

/// ONNX's number for the type.
constexpr int64_t kString = 8;

AttributeProto* attribute_of(NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &AttributeProto::name);
  return found == node.attributes.end() ? nullptr : &*found;
}

/// Of a list or a tensor. Empty if there is no such attribute.
Texts texts_of(NodeProto& node, std::string_view name) {
  const AttributeProto* found = attribute_of(node, name);
  if (found == nullptr) return {};
  return found->type == Type::Tensor ? found->tensor.texts : found->texts;
}

void remove_attributes(NodeProto& node, const Texts& names) {
  std::erase_if(node.attributes, [&](const auto& one) { return contains(names, one.name); });
}

Ints positions(size_t count) {
  Ints all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void add_integers(NodeProto& node, std::string_view name, Ints values) {
  node.attributes.push_back({.name = name, .type = Type::Ints, .integers = std::move(values)});
}

void add_integer(NodeProto& node, std::string_view name, size_t value) {
  node.attributes.push_back(
      {.name = name, .type = Type::Int, .integer = static_cast<int64_t>(value)});
}

Labels labels_from(Labels::Of of, const Texts& texts) {
  return {of, mapped(texts, [](std::string_view text) { return Labels::Item(std::string(text)); })};
}

/// Where strings or maps are made.
struct Maker {
  std::string_view name;
  Labels labels;
  std::function<void()> make_numbers;
};

Maker tensor_maker(std::string_view name, TensorProto& tensor) {
  return {name, labels_from(Labels::Of::Elements, tensor.texts), [&tensor] {
            tensor.data_type = static_cast<int64_t>(DType::I64);
            tensor.integers = positions(tensor.texts.size());
          }};
}

Maker map_maker(NodeProto& node) {
  Labels labels = labels_from(Labels::Of::Columns, texts_of(node, "classlabels_strings"));
  if (const auto* numbers = attribute_of(node, "classlabels_int64s");
      numbers && labels.items.empty())
    append(labels.items, numbers->integers);
  const size_t count = labels.items.size();
  return {node.outputs[0], std::move(labels), [&node, count] {
            remove_attributes(node, {"classlabels_strings", "classlabels_int64s"});
            add_integer(node, kLabelledColumns, count);
          }};
}

Maker classifier_maker(NodeProto& node, const Texts& classes) {
  return {node.outputs[0], labels_from(Labels::Of::Elements, classes), [&node, classes] {
            const bool has_trees = node.op_type == "TreeEnsembleClassifier";
            const std::string_view name = has_trees ? "classlabels_int64s" : "classlabels_ints";
            remove_attributes(node, {"classlabels_strings", name});
            add_integers(node, name, positions(classes.size()));
          }};
}

/// Its default follows its values. Every form of it becomes the one with keys and values.
Maker encoder_maker(NodeProto& node, std::string_view attribute) {
  Texts values = texts_of(node, attribute);
  const size_t count = values.size();
  const AttributeProto* given = attribute_of(node, "default_string");
  const Texts in_tensor = texts_of(node, "default_tensor");
  values.push_back(!in_tensor.empty() ? in_tensor[0] : given != nullptr ? given->text : "_Unused");
  return {node.outputs[0], labels_from(Labels::Of::Elements, values), [&node, attribute, count] {
            remove_attributes(node, {attribute, "default_tensor", "default_int64"});
            if (AttributeProto* keys = attribute_of(node, "cats_int64s"))
              keys->name = "keys_int64s";
            if (attribute == "classes_strings") add_integers(node, "keys_int64s", positions(count));
            add_integers(node, "values_int64s", positions(count));
            add_integer(node, "default_int64", count);
          }};
}

std::optional<Maker> maker_of(NodeProto& node) {
  if (node.outputs.empty()) return {};
  if (node.domain.empty() && node.op_type == "Constant") {
    AttributeProto* value = attribute_of(node, "value");
    if (value != nullptr && value->tensor.data_type == kString)
      return tensor_maker(node.outputs[0], value->tensor);
  }
  if (node.domain != kMl) return {};
  if (node.op_type == "ZipMap") return map_maker(node);
  if (const Texts classes = texts_of(node, "classlabels_strings"); !classes.empty())
    return classifier_maker(node, classes);
  if (node.op_type != "LabelEncoder" && node.op_type != "CategoryMapper") return {};
  for (const char* name : {"values_strings", "values_tensor", "cats_strings", "classes_strings"}) {
    if (!texts_of(node, name).empty()) return encoder_maker(node, name);
  }
  return {};
}

/// Whether its one output is made only of elements of its first input.
bool passes_on(NodeProto& node, Labels::Of of) {
  constexpr std::array<std::string_view, 11> kMoves{
      "Reshape",        "Flatten",  "Squeeze", "Unsqueeze", "Transpose", "Gather",
      "GatherElements", "GatherND", "Slice",   "Expand",    "Tile"};
  if (node.outputs.size() != 1) return false;
  if (node.domain.empty() && node.op_type == "Identity") return true;
  if (of == Labels::Of::Columns) return false;
  if (!node.domain.empty()) return node.domain == kMl && node.op_type == "ArrayFeatureExtractor";
  const AttributeProto* to = attribute_of(node, "to");
  return contains(kMoves, node.op_type) ||
         (node.op_type == "Cast" && to != nullptr && to->integer == kString);
}

class Readers {
 public:
  explicit Readers(GraphProto& graph) {
    for (NodeProto& node : graph.nodes) {
      for (size_t n = 0; n < node.inputs.size(); ++n)
        readers_[node.inputs[n]].push_back(n == 0 ? &node : nullptr);
      add_bodies(node);
    }
  }

  /// The nodes that pass a value on, at any remove; or nothing, if any other node reads it.
  std::optional<std::vector<NodeProto*>> carriers(std::string_view name, Labels::Of of) {
    std::vector<NodeProto*> found;
    for (size_t done = 0; done <= found.size(); ++done) {
      if (done > 0) name = found[done - 1]->outputs[0];
      if (name.empty()) continue;
      if (!followed_.insert(name).second) return {};
      for (NodeProto* reader : readers_[name]) {
        if (reader == nullptr || !passes_on(*reader, of)) return {};
        found.push_back(reader);
      }
    }
    return found;
  }

 private:
  void add_bodies(const NodeProto& node) {
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& body : attribute.graphs) {
        for (const ValueProto& output : body.outputs) readers_[output.name].push_back(nullptr);
        for (const NodeProto& inner : body.nodes) {
          for (const std::string_view name : inner.inputs) readers_[name].push_back(nullptr);
          add_bodies(inner);
        }
      }
    }
  }

  /// Null for a subgraph, and for a node that reads it as any input but its first.
  std::unordered_map<std::string_view, std::vector<NodeProto*>> readers_;
  std::unordered_set<std::string_view> followed_;
};

}  // namespace

NamedLabels take_labels(GraphProto& graph) {
  std::vector<Maker> makers;
  for (TensorProto& tensor : graph.initializers) {
    if (tensor.data_type == kString) makers.push_back(tensor_maker(tensor.name, tensor));
  }
  for (NodeProto& node : graph.nodes) {
    if (std::optional<Maker> maker = maker_of(node)) makers.push_back(std::move(*maker));
  }
  if (makers.empty()) return {};

  Readers readers(graph);
  std::unordered_map<std::string_view, const Labels*> meanings;
  for (const Maker& maker : makers) {
    const auto carriers = readers.carriers(maker.name, maker.labels.of);
    if (!carriers) continue;
    maker.make_numbers();
    meanings[maker.name] = &maker.labels;
    for (NodeProto* node : *carriers) {
      meanings[node->outputs[0]] = &maker.labels;
      if (node->op_type != "Cast") continue;
      node->op_type = "Identity";
      node->attributes.clear();
    }
  }
  // Old files list every initializer as an input too.
  std::erase_if(graph.inputs, [&](const ValueProto& one) { return meanings.contains(one.name); });

  NamedLabels taken;
  for (ValueProto& output : graph.outputs) {
    if (!meanings.contains(output.name)) continue;
    const Labels& labels = taken[std::string(output.name)] = *meanings.at(output.name);
    output.is_sequence = false;
    output.data_type =
        static_cast<int64_t>(labels.of == Labels::Of::Columns ? DType::F32 : DType::I64);
  }
  return taken;
}

}  // namespace plait::onnx
