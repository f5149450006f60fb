// Binds a graph's sizes, checks its facts, and computes its tensors one after another.
#include "interpret/interpret.hpp"

#include <cstring>
#include <unordered_map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "interpret/formula.hpp"
#include "ir/print.hpp"

namespace plait::interpret {
namespace {

void bind_input(ir::Tensor input, const Array& array, Environment& environment) {
  const std::string name = quote(input.label().name);
  if (array.dtype() != input.dtype()) {
    fail<InputError>("input {} is {}, but should be {}", name, name_of(array.dtype()),
                     name_of(input.dtype()));
  }
  const auto fail_shape = [&](const std::string& detail) {
    fail<InputError>("input {} has the shape {}, but should have {}{}", name,
                     shape_text(array.shape()), ir::to_string(input.shape()), detail);
  };
  if (array.shape().size() != input.shape().size()) fail_shape("");
  for (int axis = 0; axis < input.rank(); ++axis) {
    const ir::Expr size = input.dim(axis);
    const int64_t found = array.shape()[axis];
    if (size.is_literal()) {
      if (size.integer() != found) fail_shape("");
    } else if (const int64_t bound = environment.symbols.try_emplace(size, found).first->second;
               bound != found) {
      fail_shape(fmt::format(", where {} is {}", ir::to_string(size), bound));
    }
  }
  environment.arrays.emplace(input, array);
}

void check_facts(const ir::Context& context, const Environment& environment) {
  for (const ir::Fact& fact : context.facts()) {
    if (value_of(fact.condition, environment) == 0) throw InputError(context.checks()[fact.check]);
  }
}

/// Leaves the arrays of `roots` in the environment, and drops the others after their last use.
void compute_all(const std::vector<ir::Tensor>& roots, Environment& environment) {
  const std::vector<ir::Tensor> tensors = ir::reachable_from(roots);
  std::unordered_map<ir::Tensor, int> uses;
  for (const ir::Tensor root : roots) ++uses[root];
  for (const ir::Tensor tensor : tensors) {
    for (const ir::Tensor operand : tensor.operands()) ++uses[operand];
  }

  for (const ir::Tensor tensor : tensors) {
    switch (tensor.kind()) {
      case ir::TensorKind::Input:
        ensure(environment.arrays.contains(tensor), "{} is not among the graph's inputs",
               ir::name_of(tensor));
        break;
      case ir::TensorKind::Constant: environment.arrays.emplace(tensor, tensor.data()); break;
      case ir::TensorKind::Result: fail<UnsupportedError>("operations are not evaluated yet");
      case ir::TensorKind::Compute:
        environment.arrays.emplace(tensor, compute(tensor, environment));
        break;
    }
    for (const ir::Tensor operand : tensor.operands()) {
      if (--uses[operand] == 0) environment.arrays.erase(operand);
    }
  }
}

/// A copy, so that no output shares its elements with an input, a constant or another output.
Array array_of(const ir::Output& output, const Environment& environment) {
  const Array& elements = environment.arrays.at(output.tensor);
  Array array(elements.dtype(),
              mapped(output.shape, [&](ir::Expr size) { return value_of(size, environment); }));
  ensure(array.count() == elements.count(), "output {} has the shape {}, but its tensor has {}",
         quote(output.name), shape_text(array.shape()), shape_text(elements.shape()));
  if (array.count() > 0) std::memcpy(array.data(), elements.data(), array.bytes());
  return array;
}

}  // namespace

std::vector<Array> evaluate(const ir::Graph& graph, const std::vector<Array>& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail<InputError>("the graph takes {} inputs, but was given {}", graph.inputs.size(),
                     inputs.size());
  }
  Environment environment;
  for (size_t i = 0; i < inputs.size(); ++i) bind_input(graph.inputs[i], inputs[i], environment);
  check_facts(*graph.context, environment);
  compute_all(mapped(graph.outputs, [](const ir::Output& output) { return output.tensor; }),
              environment);
  return mapped(graph.outputs,
                [&](const ir::Output& output) { return array_of(output, environment); });
}

Array evaluate_constant(ir::Tensor tensor) {
  Environment environment;
  compute_all({tensor}, environment);
  return environment.arrays.at(tensor);
}

}  // namespace plait::interpret
