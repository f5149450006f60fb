#include "frontend/source.hpp"

#include <filesystem>

#include "base/mishap.hpp"
#include "base/similar.hpp"
#include "base/support.hpp"
#include "frontend/text/text.hpp"
#include "ir/print.hpp"

namespace plait::frontend {
namespace {

TensorInfo info_of(const std::string& name, DType dtype, const ir::Shape& shape) {
  return {name, dtype, mapped(shape, [](ir::Expr size) {
            if (size.is_literal()) return Dim(size.bits());
            return Dim(size.op() == ir::Op::Var ? size.name() : ir::to_string(size));
          })};
}

/// In a kernel, unlike an ONNX model, sizes that share a name are always equal.
void require_equal_sizes(const ir::Graph& graph, const NamedValues& call) {
  std::unordered_map<ir::Expr, std::pair<int64_t, std::string>> first;
  for (const ir::Tensor input : graph.inputs) {
    const std::string& name = input.label().name;
    const std::vector<int64_t>& shape = call.at(name).arrays.at(0).shape();
    for (int axis = 0; axis < input.rank(); ++axis) {
      const auto& [size, owner] =
          first.try_emplace(input.dim(axis), shape.at(axis), name).first->second;
      if (size == shape[axis]) continue;
      fail<InputError>("input {} must be {}{}, where input {} makes {} = {}, but it is {}{}",
                       quote(name), name_of(input.dtype()), ir::to_string(input.shape()),
                       quote(owner), ir::to_string(input.dim(axis)), size, name_of(input.dtype()),
                       shape_text(shape));
    }
  }
}

/// A name that is assigned again stands for its last value.
void add_outputs(ir::Graph& graph, const std::vector<std::string>& wanted) {
  std::map<std::string, ir::Tensor> named;
  for (const ir::Tensor input : graph.inputs) named[input.label().name] = input;
  for (const ir::Tensor tensor : graph.tensors()) named[tensor.label().name] = tensor;
  named.erase("");
  for (const std::string& name : wanted) {
    if (std::ranges::count(graph.outputs, name, &ir::Output::name) > 0) continue;
    if (!named.contains(name)) {
      const auto names = mapped(named, [](const auto& entry) { return entry.first; });
      fail<InputError>("the kernel's outputs need no tensor {}; the nearest names are {}",
                       quote(name), join(nearest_names(name, names), ", ", quote));
    }
    graph.outputs.push_back({name, named.at(name), named.at(name).shape()});
  }
}

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension().string();
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

}  // namespace

Source::Source(text::Document kernel) {
  text::elaborate(kernel);
  form_ = std::make_shared<const text::Document>(std::move(kernel));
}

bool Source::is_kernel(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".plait" || extension == ".json";
}

Source Source::of_kernel(std::string_view contents, const std::string& path) {
  if (const std::string_view mishap = mishap_in(contents); !mishap.empty() && !contents.empty())
    fail<ModelError>("{} is not a graph of plait's: {}", quote(path), mishap);
  return Source(extension_of(path) == ".json" ? text::from_json(contents, path)
                                              : text::parse(contents, path));
}

Source Source::with_outputs(std::vector<std::string> names) const {
  Source same = *this;
  auto* model = std::get_if<onnx::Source>(&same.form_);
  (model != nullptr ? model->extra_outputs : same.extra_outputs_) = std::move(names);
  return same;
}

Source Source::with_weights(const Weights& more) const {
  const auto given_more = [&](auto model) {
    for (const auto& [name, array] : more) model.weights[name] = array;
    return model;
  };
  Source same = *this;
  if (more.empty()) return same;
  if (const onnx::Source* model = as_onnx()) {
    same.form_ = given_more(*model);
  } else {
    same.form_ = std::make_shared<const text::Document>(given_more(*as_document()));
  }
  return same;
}

const Weights& Source::weights() const {
  return as_onnx() != nullptr ? as_onnx()->weights : as_document()->weights;
}

Signature Source::signature(const std::map<std::string, int64_t>& dims) const {
  if (const auto* model = std::get_if<onnx::Source>(&form_))
    return onnx::signature_of(*model, dims);
  const ir::Graph graph = import({dims}).graph;
  return {.inputs = mapped(graph.inputs,
                           [](ir::Tensor input) {
                             return info_of(input.label().name, input.dtype(), input.shape());
                           }),
          .outputs = mapped(graph.outputs, [](const ir::Output& output) {
            return info_of(output.name, output.tensor.dtype(), output.shape);
          })};
}

Imported Source::import(const ImportOptions& options) const {
  if (const auto* model = std::get_if<onnx::Source>(&form_))
    return onnx::import_variant(*model, options);
  Imported imported{text::elaborate(*std::get<1>(form_), options.dims, options.hints)};
  add_outputs(imported.graph, extra_outputs_);
  if (options.call != nullptr) require_equal_sizes(imported.graph, *options.call);
  for (const ir::Tensor input : imported.graph.inputs)
    imported.inputs.push_back({input.label().name});
  for (const ir::Output& output : imported.graph.outputs) imported.outputs.push_back({output.name});
  return imported;
}

std::string Source::path() const {
  const auto* model = std::get_if<onnx::Source>(&form_);
  return model != nullptr ? model->path : std::get<1>(form_)->path;
}

}  // namespace plait::frontend
