// Walks a model's nodes in order, keeping a tensor for each name.
#include "frontend/onnx/import.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"

namespace plait::onnx {
namespace {

constexpr int kOldestOpset = 7;
constexpr int kNewestOpset = 29;
/// The size that costs assume for a named axis, unless it looks like a batch.
constexpr int64_t kTypicalLength = 128;

using Pins = std::map<std::string, int64_t>;

const Operator* find_operator(const NodeProto& node) {
  const auto found = std::ranges::find_if(all_operators(), [&](const Operator& op) {
    return op.name == node.op_type && op.domain == node.domain;
  });
  return found != all_operators().end() ? &*found : nullptr;
}

/// A node without a name goes by that of its first output.
std::string name_of(const NodeProto& node) {
  return std::string(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

using NodesByOperator = std::map<std::string, std::vector<const NodeProto*>>;

void collect_unsupported(const GraphProto& graph, NodesByOperator& found) {
  for (const NodeProto& node : graph.nodes) {
    if (find_operator(node) == nullptr) {
      const std::string_view dot = node.domain.empty() ? "" : ".";
      found[fmt::format("{}{}{}", node.domain, dot, node.op_type)].push_back(&node);
    }
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& subgraph : attribute.graphs) collect_unsupported(subgraph, found);
    }
  }
}

/// A branch that is never taken may use any operator, so only the graph's own nodes decide.
void require_supported(const GraphProto& graph) {
  if (std::ranges::all_of(graph.nodes, find_operator)) return;
  NodesByOperator found;
  collect_unsupported(graph, found);
  const auto entry = [](const NodesByOperator::value_type& group) {
    const auto& [op, nodes] = group;
    const std::string example = quote(name_of(*nodes[0]));
    if (nodes.size() == 1) return fmt::format("\n  {}: 1 node, {}", quote(op), example);
    return fmt::format("\n  {}: {} nodes, such as {}", quote(op), nodes.size(), example);
  };
  fail<UnsupportedError>("the model uses {} not supported:{}",
                         found.size() == 1 ? "an operator that is"
                                           : fmt::format("{} operators that are", found.size()),
                         join(found, "", entry));
}

int opset_of(const ModelProto& model) {
  if (!model.opset) {
    fail<ModelError>("the model declares no ONNX opset version; the file may be truncated");
  }
  if (*model.opset < kOldestOpset || *model.opset > kNewestOpset) {
    fail<UnsupportedError>(
        "the model uses opset {}, and opsets {} to {} are supported; onnx.version_converter can "
        "convert it",
        *model.opset, kOldestOpset, kNewestOpset);
  }
  return static_cast<int>(*model.opset);
}

/// Runs `step`, and puts `place` in front of what it finds wrong with the model.
void at(const std::string& place, const std::function<void()>& step) {
  const auto placed = [&](const Error& error) {
    const std::string_view message = error.what();
    return message.starts_with(place) ? std::string(message)
                                      : fmt::format("{}: {}", place, message);
  };
  try {
    step();
  } catch (const ModelError& error) {
    throw ModelError(placed(error));
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(placed(error));
  }
}

/// Gives the inputs their shapes. Sizes with one name are one symbol.
class InputSizes {
 public:
  InputSizes(ir::Context& context, const Pins& pins, const std::vector<ValueProto>& inputs)
      : context_(context), pins_(pins) {
    for (const ValueProto& input : inputs) {
      if (!input.shape) continue;
      for (const DimProto& dim : *input.shape) declared_.push_back(dim.name);
    }
  }

  Shape shape_of(const ValueProto& input) {
    if (!input.shape) fail<UnsupportedError>("it must declare its rank, but has no shape");
    const std::vector<DimProto>& dims = *input.shape;
    const auto unknown = std::ranges::count_if(dims, [](DimProto dim) { return dim.value < 0; });
    Shape shape;
    for (const DimProto& dim : dims) {
      const bool is_batch = shape.empty() && (dims.size() >= 3 || unknown > 1);
      shape.push_back(dim.value >= 0 ? Expr(dim.value)
                                     : size_named(name_for(dim, input.name, shape.size()),
                                                  is_batch ? 1 : kTypicalLength));
    }
    return ops::valid_shape(context_, shape);
  }

  void require_pins_used() const {
    for (const auto& [name, size] : pins_) {
      if (sizes_.contains(name)) continue;
      const std::string names =
          join(sizes_, ", ", [](const auto& entry) { return quote(entry.first); });
      fail<InputError>("no input has a size named {}; {}", quote(name),
                       names.empty() ? "all their sizes are fixed" : "the names are " + names);
    }
  }

 private:
  std::string name_for(DimProto dim, std::string_view input, size_t axis) const {
    if (!dim.name.empty() && dim.name != "?") return std::string(dim.name);
    std::string name = fmt::format("{}_dim{}", input, axis);
    while (contains(declared_, name)) name += '_';
    return name;
  }

  Expr size_named(const std::string& name, int64_t hint) {
    Expr& size = sizes_[name];
    if (size.defined()) return size;
    const auto pin = pins_.find(name);
    if (pin == pins_.end()) return size = context_.symbol(name, hint);
    if (pin->second < 0 || pin->second > ops::kMaxSize) {
      fail<InputError>("the size {} is pinned to {}, and must be from 0 to 2^48", quote(name),
                       pin->second);
    }
    return size = pin->second;
  }

  ir::Context& context_;
  const Pins& pins_;
  std::vector<std::string_view> declared_;
  std::map<std::string, Expr> sizes_;
};

class Importer {
 public:
  Importer(ir::Context& context, const Source& source, int opset)
      : environment_{context, opset, TensorReader(source), {}, [this](const GraphProto& graph) {
                       return inline_graph(graph);
                     }} {}

  void import_main(const GraphProto& proto, const Pins& pins, ir::Graph& graph) {
    scopes_.emplace_back();
    InputSizes sizes(context(), pins, proto.inputs);
    for (const ValueProto& input : proto.inputs) {
      // An initializer is taken as a constant, even if it is also listed as an input.
      if (std::ranges::count(proto.initializers, input.name, &TensorProto::name) > 0) continue;
      at("the input " + quote(input.name),
         [&] { graph.inputs.push_back(add_input(input, sizes)); });
    }
    sizes.require_pins_used();
    const Tensors results = import_body(proto);
    if (results.empty()) fail<ModelError>("the model has no outputs, and needs at least one");
    for (size_t n = 0; n < results.size(); ++n) {
      graph.outputs.push_back(
          {std::string(proto.outputs[n].name), results[n], ops::shape_of(results[n])});
    }
  }

 private:
  ir::Context& context() const { return environment_.context; }

  Tensor add_input(const ValueProto& input, InputSizes& sizes) {
    if (!input.has_type) fail<ModelError>("it must declare its type, but has none");
    if (!input.is_tensor) fail<UnsupportedError>("only dense tensors are supported as inputs");
    const DType dtype = dtype_of(input.data_type);
    const Tensor tensor =
        ir::input(context(), std::string(input.name), dtype, sizes.shape_of(input));
    bind(input.name, tensor);
    return tensor;
  }

  Tensors inline_graph(const GraphProto& graph) {
    if (!graph.inputs.empty()) {
      fail<ModelError>("a branch takes no inputs, but this one has {}", graph.inputs.size());
    }
    require_supported(graph);
    scopes_.emplace_back();
    Tensors results = import_body(graph);
    scopes_.pop_back();
    return results;
  }

  Tensors import_body(const GraphProto& graph) {
    if (graph.has_sparse_initializers)
      fail<UnsupportedError>("sparse initializers are not supported");
    for (const TensorProto& tensor : graph.initializers) {
      at("the initializer " + quote(tensor.name),
         [&] { bind(tensor.name, ir::constant(context(), environment_.reader.read(tensor))); });
    }
    for (const NodeProto& node : graph.nodes) {
      const ir::Origin origin{std::string(node.op_type), name_of(node)};
      context().enter_origin(origin);
      at(origin.text(), [&] { import_node(node); });
      context().leave_origin();
    }
    return mapped(graph.outputs,
                  [&](const ValueProto& output) { return look_up(output.name, "output"); });
  }

  void import_node(const NodeProto& proto) {
    if (proto.outputs.empty()) fail<ModelError>("it has no outputs, and needs at least one");
    Node node(environment_, proto, mapped(proto.inputs, [&](std::string_view name) {
                return name.empty() ? Tensor() : look_up(name, "input");
              }));
    const Tensors results = find_operator(proto)->import(node).tensors;
    node.require_all_used();
    for (size_t n = 0; n < proto.outputs.size(); ++n) {
      if (!node.wants_output(n)) continue;
      if (n >= results.size()) {
        fail<ModelError>("it lists {} outputs, but makes {}", proto.outputs.size(), results.size());
      }
      bind(proto.outputs[n], environment_.known.folded(results[n]));
    }
  }

  void bind(std::string_view name, Tensor tensor) {
    if (!scopes_.back().emplace(name, tensor).second) {
      fail<ModelError>("the name {} is already defined, and may be so only once", quote(name));
    }
    if (tensor.label().name.empty()) tensor.label().name = name;
  }

  Tensor look_up(std::string_view name, std::string_view role) const {
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      const auto found = scopes_[depth].find(name);
      if (found != scopes_[depth].end()) return found->second;
    }
    fail<ModelError>(
        "the {} {} is not defined: it must be a graph input, an initializer or the output of an "
        "earlier node",
        role, quote(name));
  }

  Environment environment_;
  std::vector<std::unordered_map<std::string_view, Tensor>> scopes_;
};

}  // namespace

ir::Graph import_model(const Source& source, const Pins& dims) {
  const ModelProto model =
      parse_model(source.bytes, source.path.empty() ? "the data" : quote(source.path));
  require_supported(model.graph);
  ir::Graph graph{std::make_shared<ir::Context>()};
  Importer(*graph.context, source, opset_of(model)).import_main(model.graph, dims, graph);
  graph.binders =
      mapped(graph.context->binders(0), [](const ir::TensorNode* node) { return Tensor(node); });
  return graph;
}

}  // namespace plait::onnx
