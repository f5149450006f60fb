// Binds a graph's sizes, checks its facts, and computes its tensors one after another.
#include "interpret/interpret.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "interpret/formula.hpp"
#include "interpret/operations.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ir/widen.hpp"
#include "plait/interrupt.hpp"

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

void check_facts(std::vector<ir::Fact>& pending, const ir::Context& context,
                 const Environment& environment) {
  std::erase_if(pending, [&](const ir::Fact& fact) {
    const auto is_bound = [&](ir::Expr symbol) { return environment.symbols.contains(symbol); };
    if (!std::ranges::all_of(ir::free_vars(fact.condition), is_bound)) return false;
    if (value_of(fact.condition, environment) == 0) throw InputError(context.checks()[fact.check]);
    return true;
  });
}

std::vector<int64_t> values_of(const ir::Shape& shape, const Environment& environment) {
  return mapped(shape, [&](ir::Expr size) { return value_of(size, environment); });
}

/// The same elements in another shape.
Array reshaped(const Array& array, const std::vector<int64_t>& shape) {
  Array view(array.dtype(), shape, array.data(), array.owner());
  ensure(view.count() == array.count(), "an array of the shape {} is taken as {}",
         shape_text(array.shape()), shape_text(shape));
  return view;
}

/// Binds those of a shape's sizes that are symbols and not yet bound.
void bind_sizes(const ir::Shape& shape, const std::vector<int64_t>& sizes,
                Environment& environment) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].op() == ir::Op::Var) environment.symbols.try_emplace(shape[axis], sizes[axis]);
  }
}

std::vector<Array> run(const ir::Graph& graph, Environment& environment);

/// The first `shaped` arguments give their shapes to the symbols of the body's inputs.
std::vector<Array> run_body(const ir::Graph& body, const std::vector<Array>& arguments, int shaped,
                            Environment inside) {
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (i < shaped) bind_sizes(body.inputs[i].shape(), arguments[i].shape(), inside);
    inside.arrays.emplace(body.inputs[i],
                          reshaped(arguments[i], values_of(body.inputs[i].shape(), inside)));
  }
  return run(body, inside);
}

std::vector<Array> run_loop(const ir::Operation& operation, const ir::Loop& loop,
                            std::vector<Array> arguments, const Environment& environment) {
  for (int i = 0; i < loop.carried; ++i)
    arguments[i] = reshaped(arguments[i], values_of(loop.initial_shapes[i], environment));
  std::vector<std::vector<std::byte>> stacks(operation.results.size() - loop.carried);
  const int64_t trips = value_of(loop.trips, environment);
  int64_t length = 0;
  while (length < trips) {
    Environment inside{environment.symbols};
    inside.symbols[loop.iteration] = length++;
    const std::vector<Array> outputs =
        run_body(operation.bodies[0], arguments, loop.carried, std::move(inside));
    std::copy_n(outputs.begin(), loop.carried, arguments.begin());
    for (size_t i = 0; i < stacks.size(); ++i) {
      const Array& slice = outputs[loop.carried + i];
      stacks[i].insert(stacks[i].end(), slice.data(), slice.data() + slice.bytes());
    }
    if (loop.may_stop && outputs.back().integer_at(0) == 0) break;
  }
  arguments.resize(loop.carried);
  Environment after{environment.symbols};
  if (loop.may_stop && !stacks.empty()) after.symbols[operation.symbols.back()] = length;
  for (const std::vector<std::byte>& bytes : stacks) {
    arguments.push_back(zeros_like(operation.results[arguments.size()], after));
    std::ranges::copy(bytes, arguments.back().data());
  }
  return arguments;
}

void read_sizes(const ir::Operation& operation, const Array& values, Environment& environment) {
  const std::optional<int> check = operation.as<ir::ReadSizes>()->check;
  for (int i = 0; i < std::ssize(operation.symbols); ++i) {
    const int64_t value = values.integer_at(i);
    if (check && value < 0)
      throw InputError(
          ir::describe_failure(operation.symbols[i].context()->checks()[*check], value, 0));
    environment.symbols[operation.symbols[i]] =
        std::clamp(value, -ir::kLargestSize, ir::kLargestSize);
  }
}

void run_operation(const ir::Operation& operation, Environment& environment) {
  const std::vector<Array> operands =
      mapped(operation.operands, [&](ir::Tensor tensor) { return environment.arrays.at(tensor); });
  std::vector<Array> results;
  if (const auto* branch = operation.as<ir::Branch>()) {
    results = run_body(operation.bodies[value_of(branch->condition, environment) != 0 ? 0 : 1],
                       operands, 0, {environment.symbols});
  } else if (const auto* loop = operation.as<ir::Loop>()) {
    results = run_loop(operation, *loop, operands, environment);
  } else {
    if (operation.as<ir::ReadSizes>() != nullptr) read_sizes(operation, operands[0], environment);
    results = carry_out(operation, environment);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    bind_sizes(operation.results[i].shape(), results[i].shape(), environment);
    environment.arrays.emplace(operation.results[i], results[i]);
  }
}

/// A copy, so that no output shares its elements with an input, a constant or another output.
Array array_of(const ir::Output& output, const Environment& environment) {
  const Array elements =
      reshaped(environment.arrays.at(output.tensor), values_of(output.shape, environment));
  Array array(elements.dtype(), elements.shape());
  if (array.count() > 0) std::memcpy(array.data(), elements.data(), array.bytes());
  return array;
}

/// Each tensor is dropped after its last use.
std::vector<Array> run(const ir::Graph& graph, Environment& environment) {
  const std::vector<ir::Tensor> tensors = graph.tensors();
  std::unordered_map<ir::Tensor, int> uses;
  for (const ir::Output& output : graph.outputs) ++uses[output.tensor];
  for (const ir::Tensor tensor : tensors) {
    for (const ir::Tensor operand : tensor.operands()) ++uses[operand];
  }

  std::vector<ir::Fact> facts = graph.facts();
  check_facts(facts, *graph.context, environment);
  for (const ir::Tensor tensor : tensors) {
    Interruptible::poll();
    switch (tensor.kind()) {
      case ir::TensorKind::Input:
        ensure(environment.arrays.contains(tensor), "{} is not among the graph's inputs",
               ir::name_of(tensor));
        break;
      case ir::TensorKind::Constant: environment.arrays.emplace(tensor, tensor.data()); break;
      case ir::TensorKind::Compute:
        environment.arrays.emplace(tensor, compute(tensor, environment));
        break;
      case ir::TensorKind::Result:
        if (tensor != operation_of(tensor)->results[0]) break;
        run_operation(*operation_of(tensor), environment);
        check_facts(facts, *graph.context, environment);
        break;
    }
    for (const ir::Tensor operand : tensor.operands()) {
      if (--uses[operand] == 0) environment.arrays.erase(operand);
    }
  }
  return mapped(graph.outputs,
                [&](const ir::Output& output) { return array_of(output, environment); });
}

}  // namespace

std::vector<Array> evaluate(const ir::Graph& graph, const std::vector<Array>& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail<InputError>("the graph takes {} inputs, but was given {}", graph.inputs.size(),
                     inputs.size());
  }
  Environment environment;
  for (size_t i = 0; i < inputs.size(); ++i) bind_input(graph.inputs[i], inputs[i], environment);
  return run(ir::widen(graph), environment);
}

Array evaluate_constant(ir::Tensor tensor) {
  Environment environment;
  return run(ir::widen({.context = tensor.context().borrowed(),
                        .outputs = {{"", tensor, tensor.shape()}},
                        .scope = ir::Graph::kNoFacts}),
             environment)[0];
}

}  // namespace plait::interpret
