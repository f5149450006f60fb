#include "optimize/narrowed.hpp"

#include <unordered_map>

#include "base/error.hpp"
#include "base/similar.hpp"
#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

Tensor converted(Tensor tensor, DType dtype) {
  return define_over(tensor.context(), tensor.axes(), cast(dtype, tensor(tensor.axes())),
                     {.origins = tensor.label().origins});
}

/// The inputs and the outputs of that name.
Tensors edges_named(const Graph& graph, const std::string& name) {
  std::vector<std::string> names;
  Tensors found;
  const auto consider = [&](const std::string& own, Tensor tensor) {
    names.push_back(own);
    if (own == name) found.push_back(tensor);
  };
  for (const Tensor input : graph.inputs) consider(input.label().name, input);
  for (const Output& output : graph.outputs) consider(output.name, output.tensor);
  if (found.empty()) {
    fail<InputError>("there is no input or output {} to narrow; the nearest names are {}",
                     quote(name), join(nearest_names(name, names), ", ", quote));
  }
  if (found[0].dtype() != DType::F32)
    fail<InputError>("{} is {}, and only f32 is narrowed", quote(name), name_of(found[0].dtype()));
  return found;
}

class Narrower {
 public:
  Narrower(const Graph& graph, const std::vector<std::string>& names, DType dtype) : dtype_(dtype) {
    for (const std::string& name : names) append(chosen_, edges_named(graph, name));
    for (const Tensor wide : graph.inputs) {
      if (contains(names, wide.label().name))
        inputs_[wide] = input(wide.context(), wide.label().name, dtype, wide.shape());
    }
  }

  Tensor input_for(Tensor original) const {
    return inputs_.contains(original) ? inputs_.at(original) : original;
  }

  Tensor narrow(Tensor wide) const {
    return narrow_.contains(wide) ? narrow_.at(wide) : converted(wide, dtype_);
  }

  Tensor replace(Tensor tensor, const Replacement& replacement) {
    if (inputs_.contains(tensor)) return widened(inputs_.at(tensor));
    if (const Operation* operation = operation_of(tensor)) return update(*operation, replacement);
    if (tensor.kind() != TensorKind::Compute) return {};
    const Tensor made = define_over(tensor.context(), tensor.axes(),
                                    redirect_reads(tensor.body(), replacement), tensor.label());
    made.method() = tensor.method();
    return contains(chosen_, tensor) ? widened(converted(made, dtype_)) : made;
  }

 private:
  Tensor widened(Tensor narrow) {
    const Tensor wide = converted(narrow, DType::F32);
    narrow_[wide] = narrow;
    return wide;
  }

  /// A scatter that replaces rows does so in the narrow type, so that it can stay in place.
  Tensor update(const Operation& operation, const Replacement& replacement) {
    const auto* form = operation.as<Scatter>();
    if (form == nullptr || form->op || operation.results.size() > 1) return {};
    const bool is_chosen = contains(chosen_, operation.results[0]);
    const auto elements = [&](int position) {
      const Tensor operand = replacement(operation.operands[position]);
      return is_chosen ? narrow(operand) : operand;
    };
    const bool keeps = form->kept.defined() && is_chosen == inputs_.contains(form->kept);
    const Tensor kept = keeps ? input_for(form->kept) : Tensor();
    const Tensor result = scatter(elements(0), replacement(operation.operands[1]), elements(2),
                                  form->width, std::nullopt, kept);
    result.label() = operation.results[0].label();
    return is_chosen ? widened(result) : result;
  }

  DType dtype_;
  Tensors chosen_;
  /// By the original inputs.
  std::unordered_map<Tensor, Tensor> inputs_;
  /// By the f32 tensors that are made of them.
  std::unordered_map<Tensor, Tensor> narrow_;
};

}  // namespace

Graph narrow_edges(Graph graph, const std::vector<std::string>& names, DType dtype) {
  Narrower narrower(graph, names, dtype);
  graph = replace_tensors(std::move(graph), std::bind_front(&Narrower::replace, &narrower));
  for (Tensor& input : graph.inputs) input = narrower.input_for(input);
  for (Output& output : graph.outputs) {
    if (contains(names, output.name)) output.tensor = narrower.narrow(output.tensor);
  }
  return graph;
}

}  // namespace plait::optimize
