#include "frontend/onnx/walk.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/forks.hpp"
#include "frontend/onnx/override.hpp"
#include "frontend/onnx/place.hpp"
#include "frontend/onnx/sparse.hpp"

namespace plait::onnx {
namespace {

/// Bounds on the stack and the time that a small file can take, with functions that call functions.
constexpr int kMaxNesting = 100;
constexpr int64_t kMaxNodes = 1'000'000;

class OriginScope {
 public:
  OriginScope(ir::Context& context, const ir::Origin& origin) : context_(context) {
    context.enter_origin(origin);
  }
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { context_.leave_origin(); }

 private:
  ir::Context& context_;
};

class Walker {
 public:
  Walker(Environment& environment, const Catalog& catalog)
      : environment_(environment), catalog_(catalog) {}

  Data import_graph(const GraphProto& graph, const NamedData& inputs,
                    const FunctionProto* function = nullptr) {
    Frame frame{function == nullptr ? frame_ : nullptr, frame_, function};
    const Override<Frame*> current(frame_, &frame);
    const Override<int> nesting(nesting_, nesting_ + 1);
    if (nesting_ > kMaxNesting) {
      fail<UnsupportedError>("the model nests functions and subgraphs more than {} deep",
                             kMaxNesting);
    }
    for (const auto& input : inputs) {
      at("the input " + quote(input.first), [&] { frame.bind(input.first, input.second); });
    }
    bind_initializers(graph, inputs);
    import_nodes(environment_, graph, frame, [&](const NodeProto& node) {
      const ir::Origin origin{std::string(node.op_type), name_of(node)};
      const OriginScope scope(context(), origin);
      at(origin.text(), [&] { import_node(node); });
    });
    return mapped(graph.outputs, [&](const ValueProto& output) {
      const Datum& datum = frame.look_up(output.name, "output");
      if (datum.is_left_out() && function == nullptr) {
        fail<ModelError>("the output {} is an input that the call leaves out", quote(output.name));
      }
      return datum;
    });
  }

  Data call_graph(const GraphProto& graph, const Data& arguments) {
    if (graph.inputs.size() != arguments.size()) {
      fail<ModelError>("its graph must have {} inputs, but has {}", arguments.size(),
                       graph.inputs.size());
    }
    catalog_.require_supported(graph, environment_.opsets);
    return import_graph(graph, named(graph, arguments));
  }

 private:
  ir::Context& context() const { return environment_.context; }

  static NamedData named(const GraphProto& graph, const Data& arguments) {
    NamedData inputs;
    for (size_t n = 0; n < graph.inputs.size(); ++n) {
      inputs.emplace_back(graph.inputs[n].name, n < arguments.size() ? arguments[n] : Datum());
    }
    return inputs;
  }

  void bind_initializers(const GraphProto& graph, const NamedData& inputs) {
    const auto bind = [&](std::string_view name, const std::function<Array()>& read) {
      if (std::ranges::count(inputs, name, &NamedData::value_type::first) > 0) return;
      at("the initializer " + quote(name),
         [&] { frame_->bind(name, Datum(ir::constant(context(), read()))); });
    };
    for (const TensorProto& tensor : graph.initializers) {
      bind(tensor.name, [&] { return environment_.reader.read(tensor); });
    }
    for (const SparseTensorProto& sparse : graph.sparse_initializers) {
      bind(sparse.values.name, [&] { return read_sparse(environment_.reader, sparse); });
    }
  }

  void import_node(const NodeProto& proto) {
    if (proto.outputs.empty()) fail<ModelError>("it has no outputs, and needs at least one");
    if (++nodes_ > kMaxNodes) {
      fail<UnsupportedError>("with its functions and loops expanded, the model has over {} nodes",
                             kMaxNodes);
    }
    const Data inputs = mapped(proto.inputs, [&](std::string_view name) {
      return name.empty() ? Datum() : frame_->look_up(name, "input");
    });
    const FunctionProto* function = catalog_.find_function(proto);
    const Data results = function != nullptr ? call_function(*function, proto, inputs)
                                             : call_operator(proto, inputs);
    environment_.assumptions.settle();
    for (size_t n = 0; n < proto.outputs.size(); ++n) {
      if (proto.outputs[n].empty()) continue;
      if (n >= results.size()) {
        fail<ModelError>("it lists {} outputs, but makes {}", proto.outputs.size(), results.size());
      }
      const Tensor tensor = results[n].tensor;
      frame_->bind(proto.outputs[n],
                   tensor.defined() ? Datum(environment_.known.folded(tensor)) : results[n]);
    }
  }

  Data call_operator(const NodeProto& proto, const Data& inputs) {
    Node node(environment_, proto, inputs);
    // Before opset 6, a hint that an input may be overwritten.
    if (proto.domain.empty() && node.opset() < 6) node.ignore({"consumed_inputs"});
    const auto binders = [&] { return context().binders(context().current_scope()).size(); };
    const size_t before = binders();
    const Results results = Catalog::find_operator(proto, environment_.opsets)->import(node);
    node.require_all_used();
    if (!results.data.empty()) return results.data;
    for (const Tensor tensor : results.tensors) {
      if (tensor.defined() && binders() > before)
        environment_.sizes.require_addressable(ops::shape_of(tensor));
    }
    return mapped(results.tensors, [](Tensor tensor) { return Datum(tensor); });
  }

  Data call_function(const FunctionProto& function, const NodeProto& call, const Data& inputs) {
    for (const Frame* frame = frame_; frame != nullptr; frame = frame->caller) {
      if (frame->function == &function)
        fail<ModelError>("the function calls itself, which ONNX does not allow");
    }
    if (inputs.size() > function.body.inputs.size()) {
      fail<ModelError>("it has {} inputs, but the function takes {}", inputs.size(),
                       function.body.inputs.size());
    }
    require_known_opset(function.opsets);
    const Override<Opsets> opsets(environment_.opsets, opsets_in(function, environment_.opsets));
    const GraphProto body = instantiate(function, call);
    catalog_.require_supported(body, environment_.opsets);
    return import_graph(body, named(body, inputs), &function);
  }

  Environment& environment_;
  const Catalog& catalog_;
  Frame* frame_ = nullptr;
  int nesting_ = 0;
  int64_t nodes_ = 0;
};

}  // namespace

Data walk(Environment& environment, const Catalog& catalog, const GraphProto& graph,
          const NamedData& inputs) {
  Walker walker(environment, catalog);
  const Override<decltype(environment.call_graph)> calls(
      environment.call_graph, std::bind_front(&Walker::call_graph, &walker));
  return walker.import_graph(graph, inputs);
}

}  // namespace plait::onnx
