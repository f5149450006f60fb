// Operators that run a subgraph.
#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/control.hpp"
#include "frontend/onnx/operators.hpp"
#include "ops/movement.hpp"

namespace plait::onnx {
namespace {

/// Unrolling lets iterations fuse, and keeps sequences as lists, but repeats the body's code.
int64_t short_length(const GraphProto& body, const Data& state) {
  const bool has_sequence = std::ranges::count(state, Datum::Form::Sequence, &Datum::form) > 0;
  const int64_t nodes = std::max<int64_t>(std::ssize(body.nodes), 1);
  return has_sequence ? std::clamp<int64_t>(2048 / nodes, 1, 32)
                      : std::clamp<int64_t>(256 / nodes, 1, 4);
}

/// One element, in the rank that a body declares for its input: tf2onnx's counter is an `int64[1]`.
Datum single(Node& node, const GraphProto& body, size_t input, Expr value) {
  const bool is_shaped = input < body.inputs.size() && body.inputs[input].shape;
  const Shape shape(is_shaped ? body.inputs[input].shape.value().size() : 0, 1);
  return Datum(ops::reshape(ops::from_elements(node.context(), value.dtype(), {}, {value}), shape));
}

Expr truth_of(const Datum& condition) {
  const Tensor x = condition.as_tensor("the condition");
  ops::require_type(x, Elements::Bool, "the condition");
  x.context().require(
      eq(product(x.shape()), 1),
      fmt::format("the condition must have one element, but is {}", ops::describe(x)));
  return x(Exprs(x.rank(), 0));
}

Data data_from(Node& node, size_t begin, size_t end) {
  Data data;
  for (size_t n = begin; n < end; ++n) data.push_back(node.datum(n));
  return data;
}

/// A body's outputs from `first` on: the next state, and then the slices.
Step step_from(const Data& outputs, size_t first, size_t carried) {
  if (outputs.size() < first + carried) {
    fail<ModelError>("its graph must have at least {} outputs, but has {}", first + carried,
                     outputs.size());
  }
  Step step;
  for (size_t n = first; n < outputs.size(); ++n) {
    if (n < first + carried) {
      step.next.push_back(outputs[n]);
    } else {
      step.slices.push_back(outputs[n].as_tensor("a scan output"));
    }
  }
  return step;
}

Data all_of(Environment& environment, const Repeated& repeated) {
  Data data = repeated.last;
  for (const Tensor stack : repeated.stacks) {
    environment.sizes.require_addressable(ops::shape_of(stack));
    data.emplace_back(stack);
  }
  return data;
}

Results branch(Node& node) {
  Environment& environment = node.environment();
  const Expr condition = truth_of(node.datum(0));
  const GraphProto& yes = node.graph("then_branch");
  const GraphProto& no = node.graph("else_branch");
  return choose(
      environment, condition, [&] { return environment.call_graph(yes, {}); },
      [&] { return environment.call_graph(no, {}); });
}

/// How often a graph reads or returns a name, in its subgraphs too.
int64_t uses_in(const GraphProto& graph, std::string_view name) {
  int64_t uses = std::ranges::count(graph.outputs, name, &ValueProto::name);
  for (const NodeProto& node : graph.nodes) {
    uses += std::ranges::count(node.inputs, name);
    for (const AttributeProto& attribute : node.attributes) {
      // One that a function's caller supplies might read anything.
      if (!attribute.reference.empty() && attribute.type == AttributeProto::Type::Graph) ++uses;
      for (const GraphProto& inner : attribute.graphs) uses += uses_in(inner, name);
    }
  }
  return uses;
}

/// See Repetition::appended.
std::vector<size_t> appended_in(const GraphProto& body, const Data& state) {
  std::vector<size_t> positions;
  for (size_t n = 0; n < state.size(); ++n) {
    if (state[n].form != Datum::Form::Sequence) continue;
    if (n + 2 >= body.inputs.size() || n + 1 >= body.outputs.size()) break;
    const std::string_view before = body.inputs[n + 2].name;
    const std::string_view after = body.outputs[n + 1].name;
    const auto appends = [&](const NodeProto& node) {
      return node.op_type == "SequenceInsert" && node.domain.empty() && node.inputs.size() >= 2 &&
             node.inputs[0] == before && (node.inputs.size() == 2 || node.inputs[2].empty()) &&
             node.outputs == std::vector{after};
    };
    if (std::ranges::any_of(body.nodes, appends) && uses_in(body, before) == 1 &&
        uses_in(body, after) == 1)
      positions.push_back(n);
  }
  return positions;
}

Results loop(Node& node) {
  Environment& environment = node.environment();
  const GraphProto& body = node.graph("body");
  Expr trips = ir::kLargestSize;
  if (node.has_input(0)) {
    node.expect_length(0, 1, "the trip count");
    const Exprs given = node.indices(0, "the trip count");
    if (given.size() != 1) ops::item(node.input(0), "the trip count");
    trips = clamp(given[0], 0, ir::kLargestSize);
  }
  if (node.has_input(1)) trips = select(environment.trace(truth_of(node.datum(1))), trips, 0);
  const Data initial = data_from(node, 2, node.input_count());
  const auto iterate = [&](Expr iteration, const Data& state) {
    Data arguments{single(node, body, 0, iteration), single(node, body, 1, ir::boolean(true))};
    append(arguments, state);
    const Data outputs = environment.call_graph(body, arguments);
    Step step = step_from(outputs, 1, state.size());
    // Even with no condition input, which is how onnxscript writes a `for` with a `break`.
    step.proceed = truth_of(outputs[0]);
    return step;
  };
  return all_of(environment,
                repeat(environment, {trips, initial, iterate, short_length(body, initial),
                                     appended_in(body, initial)}));
}

/// An attribute with one entry for each of `count` values, all 0 by default.
Ints one_for_each(Node& node, std::string_view name, size_t count) {
  Ints values = node.integers(name, Ints(count, 0));
  if (values.size() != count) {
    fail<ModelError>("the attribute `{}` must have {} entries, but has {}", name, count,
                     values.size());
  }
  return values;
}

std::vector<bool> directions(Node& node, std::string_view name, size_t count) {
  return mapped(one_for_each(node, name, count), [&](int64_t direction) {
    if (direction != 0 && direction != 1) {
      fail<ModelError>("the attribute `{}` must hold 0 or 1, but holds {}", name, direction);
    }
    return direction == 1;
  });
}

struct ScanOperands {
  const GraphProto& body;
  Data initial;
  Tensors sources;
};

ScanOperands scan_operands(Node& node, size_t first) {
  const int64_t count = node.integer("num_scan_inputs");
  const int64_t most = static_cast<int64_t>(node.input_count()) - static_cast<int64_t>(first);
  if (count < 1 || count > most) {
    fail<ModelError>("the attribute `num_scan_inputs` must be from 1 to {}, but is {}", most,
                     count);
  }
  const size_t split = node.input_count() - count;
  ScanOperands operands{node.graph("body"), data_from(node, first, split)};
  for (size_t n = split; n < node.input_count(); ++n) operands.sources.push_back(node.input(n));
  return operands;
}

Expr common_size(const Tensors& tensors, int axis, std::string_view what) {
  Expr size;
  for (const Tensor x : tensors) {
    ops::require_min_rank(x, axis + 1, "each input");
    size = ops::require_equal(x.context(), size.defined() ? size : x.dim(axis), x.dim(axis),
                              fmt::format("{} and {} must have the same {}",
                                          ops::describe(tensors[0]), ops::describe(x), what));
  }
  return size;
}

/// Runs over the first `length` positions of the sources' first axes.
Repeated scan_along(Environment& environment, const ScanOperands& operands, Expr length,
                    const std::vector<bool>& backwards) {
  const auto iterate = [&](Expr iteration, Data arguments) {
    for (size_t n = 0; n < operands.sources.size(); ++n) {
      arguments.emplace_back(
          ops::pick(operands.sources[n], 0, backwards[n] ? length - 1 - iteration : iteration));
    }
    return step_from(environment.call_graph(operands.body, arguments), 0, operands.initial.size());
  };
  return repeat(environment,
                {length, operands.initial, iterate, short_length(operands.body, operands.initial)});
}

/// In opset 8 every operand has a batch axis, and each sample has a length of its own.
Results batched_scan(Node& node) {
  Environment& environment = node.environment();
  const ScanOperands batch = scan_operands(node, 1);
  const std::vector<bool> backwards = directions(node, "directions", batch.sources.size());
  const Expr longest = common_size(batch.sources, 1, "length");
  const Tensors states =
      mapped(batch.initial, [](const Datum& state) { return state.as_tensor("a state"); });
  Tensors all = states;
  append(all, batch.sources);
  const Expr samples = common_size(all, 0, "batch size");
  const Tensor lengths = node.has_input(0) ? node.input(0, Elements::Integer)
                                           : ops::full(node.context(), {samples}, longest);
  ops::require_shape(lengths, {samples}, "the lengths");
  const auto scan_sample = [&](Expr sample, const Data&) {
    const Expr length =
        environment.sizes.read({ops::as_index(environment.trace(lengths({sample})))})[0];
    node.context().require((0 <= length) & (length <= longest),
                           "a sample's length must be from 0 to the inputs' length");
    const Repeated result = scan_along(
        environment,
        {batch.body, mapped(states, [&](Tensor x) { return Datum(ops::pick(x, 0, sample)); }),
         mapped(batch.sources, [&](Tensor x) { return ops::pick(x, 0, sample); })},
        length, backwards);
    Step step{{},
              mapped(result.last, [](const Datum& state) { return state.as_tensor("a state"); })};
    for (const Tensor stack : result.stacks) {
      const Exprs none(stack.rank(), 0);
      step.slices.push_back(ops::pad(stack, {none, ops::replaced(none, 0, longest - stack.dim(0))},
                                     ir::literal(stack.dtype(), 0)));
    }
    return step;
  };
  return all_of(environment, repeat(environment, {samples, {}, scan_sample}));
}

Results scan(Node& node) {
  if (node.opset() < 9) return batched_scan(node);
  ScanOperands operands = scan_operands(node, 0);
  Tensors& sources = operands.sources;
  const Ints source_axes = one_for_each(node, "scan_input_axes", sources.size());
  for (size_t n = 0; n < sources.size(); ++n) {
    sources[n] =
        ops::move_axis(sources[n], ops::normalize_axis(source_axes[n], sources[n].rank()), 0);
  }
  Repeated result = scan_along(node.environment(), operands, common_size(sources, 0, "length"),
                               directions(node, "scan_input_directions", sources.size()));
  const Ints axes = one_for_each(node, "scan_output_axes", result.stacks.size());
  const std::vector<bool> prepends = directions(node, "scan_output_directions", axes.size());
  for (size_t n = 0; n < axes.size(); ++n) {
    const Tensor stack = prepends[n] ? ops::flip(result.stacks[n], 0) : result.stacks[n];
    result.stacks[n] = ops::move_axis(stack, 0, ops::normalize_axis(axes[n], stack.rank()));
  }
  return all_of(node.environment(), result);
}

Results sequence_map(Node& node) {
  Environment& environment = node.environment();
  const GraphProto& body = node.graph("body");
  const Expr length = node.sequence(0).length();
  const Data inputs = data_from(node, 0, node.input_count());
  for (const Datum& input : inputs) {
    if (input.form != Datum::Form::Sequence) continue;
    ops::require_equal(node.context(), length, input.sequence.length(),
                       "the sequences must have one length");
  }
  const auto iterate = [&](Expr iteration, const Data& state) {
    const Data outputs = environment.call_graph(
        body, mapped(inputs, [&](const Datum& input) {
          return input.form == Datum::Form::Sequence
                     ? Datum(element_at(environment.sizes, input.sequence, iteration))
                     : input;
        }));
    Step step;
    for (size_t n = 0; n < outputs.size(); ++n) {
      const Tensor x = outputs[n].as_tensor("an output of its graph");
      ops::Sequence sequence = state[n].sequence;
      sequence.dtype = x.dtype();
      step.next.emplace_back(insert(environment.sizes, sequence, sequence.length(), x));
    }
    return step;
  };
  const Data empty = mapped(body.outputs, [](const ValueProto& output) {
    return Datum(ops::Sequence{output.data_type > 0 ? dtype_of(output.data_type) : DType::F32});
  });
  if (length.integer() == 0) return empty;
  // A list stays one, whose tensors may differ in rank.
  const bool is_list = !node.sequence(0).is_packed();
  std::vector<size_t> all(empty.size());
  std::iota(all.begin(), all.end(), 0);
  return repeat(environment, {length, empty, iterate, is_list ? ops::kLongestList : 1, all}).last;
}

}  // namespace

Operators control_operators() {
  return {
      {"If", branch,
       "Branches that differ in rank cost a variant each if sizes and small inputs tell the "
       "condition. Otherwise see [ranks](#ranks-that-depend-on-data)."},
      {"Loop", loop, "A loop that changes a value's rank is unrolled, to at most 1024 trips."},
      {"Scan", scan},
      {"SequenceMap", sequence_map},
  };
}

}  // namespace plait::onnx
