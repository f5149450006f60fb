#include "frontend/onnx/import.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/given_weights.hpp"
#include "frontend/onnx/labels.hpp"
#include "frontend/onnx/outputs.hpp"
#include "frontend/onnx/tidy.hpp"
#include "frontend/onnx/typical_sizes.hpp"
#include "frontend/onnx/walk.hpp"

namespace plait::onnx {
namespace {

ModelProto parse(const Source& source) {
  ModelProto model =
      parse_model(source.bytes, source.path.empty() ? "the data" : quote(source.path));
  tidy(model);
  take_weights(model.graph, source.weights);
  add_outputs(model.graph, source.extra_outputs);
  return model;
}

void add_output(Imported& imported, const std::string& name, const Datum& datum) {
  const ops::Sequence& sequence = datum.sequence;
  const Tensors tensors = datum.form == Value::Form::Tensor ? Tensors{datum.tensor}
                          : sequence.is_packed() ? Tensors{sequence.elements, sequence.shapes}
                                                 : sequence.list;
  const Value::Form form = datum.has_open_rank ? Value::Form::Tensor : datum.form;
  imported.outputs.push_back({name, form, static_cast<int>(tensors.size()), sequence.is_packed()});
  for (size_t n = 0; n < tensors.size(); ++n) {
    imported.graph.outputs.push_back(
        {datum.form == Value::Form::Tensor ? name : fmt::format("{}[{}]", name, n), tensors[n],
         ops::shape_of(tensors[n])});
  }
}

Imported import_graph(const Source& source, const ModelProto& model, const Catalog& catalog,
                      const ImportOptions& options, bool is_eager) {
  Imported imported{{std::make_shared<ir::Context>()}};
  ir::Graph& graph = imported.graph;
  Assumptions assumptions(imported, options, is_eager);
  const NamedData inputs = import_inputs(model.graph, options, assumptions, imported);
  Environment environment(*graph.context, source, options.seed, assumptions);
  environment.opsets = model.opsets;
  const Data results = walk(environment, catalog, model.graph, inputs);
  if (results.empty()) fail<ModelError>("the model has no outputs, and needs at least one");
  for (size_t n = 0; n < results.size(); ++n) {
    add_output(imported, std::string(model.graph.outputs[n].name), results[n]);
  }
  if (const Tensor state = environment.used_random_state(); state.defined()) {
    graph.inputs.push_back(state);
    imported.inputs.emplace_back();
  }
  graph.binders =
      mapped(graph.context->binders(0), [](const ir::TensorNode* node) { return Tensor(node); });
  return imported;
}

}  // namespace

Signature signature_of(const Source& source, const std::map<std::string, int64_t>& dims) {
  ModelProto model = parse(source);
  NamedLabels labels = take_labels(model.graph);
  Signature signature = signature_of(model.graph, dims);
  signature.labels = std::move(labels);
  return signature;
}

Imported import_variant(const Source& source, const ImportOptions& options) {
  ModelProto model = parse(source);
  take_labels(model.graph);
  const Catalog catalog(model);
  catalog.require_supported(model.graph, model.opsets);
  if (model.opsets.empty()) {
    fail<ModelError>("the model declares no ONNX opset version; the file may be truncated");
  }
  require_known_opset(model.opsets);
  signature_of(model.graph, options.hints);  // For a name that no input has.
  const auto import_with = [&](const ImportOptions& given) {
    try {
      return import_graph(source, model, catalog, given, false);
    } catch (const Undecidable&) {
      return import_graph(source, model, catalog, given, true);
    }
  };
  try {
    Imported first = import_with(options);
    ImportOptions better = options;
    better.hints = typical_sizes(first.graph, options.hints);
    // Sizes that come from data have their hints from those of the inputs, as the graph is made.
    return better.hints == options.hints ? first : import_with(better);
  } catch (const ModelError& error) {
    // An import without a call has already thrown whatever was wrong up to the first use of one.
    if (options.call == nullptr) throw;
    throw InputError(error.what());
  }
}

}  // namespace plait::onnx
