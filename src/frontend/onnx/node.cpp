#include "frontend/onnx/node.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/sparse.hpp"

namespace plait::onnx {
namespace {

using Type = AttributeProto::Type;

/// The most elements of an input that are taken one by one.
constexpr int64_t kLongestList = int64_t{1} << 16;

std::string_view describe(Type type) {
  static constexpr std::array<std::string_view, 9> kNames{
      "of another type", "a float",          "an integer",         "a string",         "a tensor",
      "a graph",         "a list of floats", "a list of integers", "a list of strings"};
  return type == Type::Sparse ? "a sparse tensor" : kNames[static_cast<size_t>(type)];
}

Exprs within_limits(Exprs sizes, std::string_view role) {
  for (const Expr size : sizes) {
    if (!size.is_literal() ||
        (-ir::kLargestSize <= size.bits() && size.bits() <= ir::kLargestSize)) {
      continue;
    }
    fail<ModelError>("{} must be within 2^48 of 0, but holds {}", role, size.bits());
  }
  return sizes;
}

}  // namespace

Node::Node(Environment& environment, const NodeProto& proto, Data inputs)
    : environment_(environment),
      proto_(proto),
      inputs_(std::move(inputs)),
      used_inputs_(inputs_.size()) {}

int Node::opset() const { return environment_.opset_of(proto_.domain); }

bool Node::wants_output(size_t position) const {
  return position < output_count() && !proto_.outputs[position].empty();
}

bool Node::has_input(size_t position) const {
  return position < inputs_.size() && !inputs_[position].is_left_out();
}

const Datum& Node::datum(size_t position) {
  if (!has_input(position)) fail<ModelError>("input {} is required, but is missing", position);
  used_inputs_[position] = true;
  return inputs_[position];
}

Tensor Node::input(size_t position, Elements allowed) {
  const std::string role = fmt::format("input {}", position);
  const Tensor x = datum(position).as_tensor(role);
  ops::require_type(x, allowed, role);
  return x;
}

const ops::Sequence& Node::sequence(size_t position) {
  return datum(position).as_sequence(fmt::format("input {}", position));
}

Tensor Node::optional_input(size_t position) {
  return has_input(position) ? input(position) : Tensor();
}

Tensors Node::inputs() {
  Tensors all{input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

std::string Node::describe_input(size_t position, std::string_view role) const {
  if (position >= proto_.inputs.size()) return std::string(role);
  return fmt::format("{} ({})", role, quote(proto_.inputs[position]));
}

void Node::replace_input(size_t position, Tensor x) {
  inputs_.resize(std::max(inputs_.size(), position + 1));
  used_inputs_.resize(inputs_.size());
  inputs_[position] = Datum(x);
}

void Node::expect_length(size_t position, int64_t length, std::string_view role) {
  if (!has_input(position)) return;
  const Tensor x = input(position);
  const Expr count = product(ops::shape_of(x));
  if (count.is_literal()) return;
  context().require(eq(count, length), fmt::format("the length of {} must be {}",
                                                   describe_input(position, role), length));
  replace_input(position, ops::reshape(x, {length}));
}

Expr Node::fixed_length(Expr size, const std::string& what) {
  const Expr uncut = substitute(size, environment_.uncut_lengths);
  if (size.is_literal() || !uncut.is_literal())
    return environment_.assumptions.fix(size, "the length of " + what);
  context().require(
      eq(size, uncut),
      fmt::format("{} comes from a slice, which must not run past the end of its axis", what));
  return uncut;
}

Exprs Node::elements(size_t position, std::string_view role) {
  const Tensor x = input(position);
  const std::string what = describe_input(position, role);
  const Shape shape = mapped(ops::shape_of(x), [&](Expr size) { return fixed_length(size, what); });
  const int64_t count = product(ops::valid_shape(context(), shape)).bits();
  if (count > kLongestList) {
    fail<UnsupportedError>("{} has {} elements, and the limit is {}", what, count, kLongestList);
  }
  Exprs values;
  for (int64_t n = 0; n < count; ++n) values.push_back(environment_.trace(x(unflatten(n, shape))));
  return values;
}

Exprs Node::indices(size_t position, std::string_view role) {
  ops::require_type(input(position), Elements::Integer, role);
  return mapped(elements(position, role), ops::as_index);
}

Exprs Node::bounds(size_t position, std::string_view role) {
  return environment_.sizes.read(indices(position, role), ops::Sign::Any);
}

Exprs Node::sizes(size_t position, std::string_view role) {
  return within_limits(bounds(position, role), role);
}

Exprs Node::counts(size_t position, std::string_view role) {
  return within_limits(environment_.sizes.read(indices(position, role)), role);
}

Expr Node::count(size_t position, std::string_view role) {
  expect_length(position, 1, role);
  const Exprs values = counts(position, role);
  if (values.size() != 1) ops::item(input(position), role);
  return values[0];
}

Exprs Node::known(size_t position, std::string_view role) {
  return mapped(elements(position, role), [&](Expr value) {
    return environment_.assumptions.make_uniform(value, describe_input(position, role));
  });
}

Exprs Node::literals(size_t position, std::string_view role) {
  return mapped(elements(position, role), [&](Expr value) {
    return environment_.assumptions.fix(value, describe_input(position, role));
  });
}

Ints Node::fixed(size_t position, std::string_view role) {
  ops::require_type(input(position), Elements::Integer, role);
  return mapped(literals(position, role), [](Expr value) { return value.bits(); });
}

Ints Node::fixed_since(int opset, size_t position, std::string_view name) {
  if (this->opset() < opset) return integers(name, Ints());
  return has_input(position) ? fixed(position, fmt::format("the input `{}`", name)) : Ints();
}

Exprs Node::sizes_since(int opset, size_t position, std::string_view name) {
  if (this->opset() < opset) {
    const Ints values = integers(name, Ints());
    return within_limits({values.begin(), values.end()}, fmt::format("the attribute `{}`", name));
  }
  return has_input(position) ? sizes(position, fmt::format("the input `{}`", name)) : Exprs();
}

bool Node::has(std::string_view name) const {
  return std::ranges::count(proto_.attributes, name, &AttributeProto::name) > 0;
}

const AttributeProto* Node::find(std::string_view name, Type type, bool is_required) {
  const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  if (found == proto_.attributes.end()) {
    if (is_required) fail<ModelError>("the attribute `{}` is required, but is missing", name);
    return nullptr;
  }
  if (found->type != type) {
    fail<ModelError>("the attribute `{}` must be {}, but is {}", name, describe(type),
                     describe(found->type));
  }
  used_attributes_.push_back(found->name);
  return &*found;
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) {
  const AttributeProto* found = find(name, Type::Int, !fallback);
  return found != nullptr ? found->integer : fallback.value_or(0);
}

bool Node::flag(std::string_view name, bool fallback) {
  const int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) {
    fail<ModelError>("the attribute `{}` must be 0 or 1, but is {}", name, value);
  }
  return value == 1;
}

double Node::real(std::string_view name, std::optional<float> fallback) {
  const AttributeProto* found = find(name, Type::Float, !fallback);
  return found != nullptr ? found->real : fallback.value_or(0);
}

std::string_view Node::text(std::string_view name, std::optional<std::string_view> fallback) {
  const AttributeProto* found = find(name, Type::String, !fallback);
  return found != nullptr ? found->text : fallback.value_or("");
}

Ints Node::integers(std::string_view name, std::optional<Ints> fallback) {
  const AttributeProto* found = find(name, Type::Ints, !fallback);
  return found != nullptr ? found->integers : std::move(fallback).value_or(Ints());
}

std::vector<float> Node::reals(std::string_view name) {
  return find(name, Type::Floats, true)->reals;
}

std::vector<std::string_view> Node::texts(std::string_view name) {
  const AttributeProto* found = find(name, Type::Strings, false);
  return found != nullptr ? found->texts : std::vector<std::string_view>();
}

Array Node::sparse_array(std::string_view name) {
  const std::vector<SparseTensorProto>& sparse = find(name, Type::Sparse, true)->sparse;
  if (sparse.empty()) fail<ModelError>("the attribute `{}` must hold a tensor, but is empty", name);
  return read_sparse(environment_.reader, sparse[0]);
}

Array Node::array(std::string_view name) {
  return environment_.reader.read(find(name, Type::Tensor, true)->tensor);
}

const GraphProto& Node::graph(std::string_view name) {
  const std::vector<GraphProto>& graphs = find(name, Type::Graph, true)->graphs;
  if (graphs.size() != 1) {
    fail<ModelError>("the attribute `{}` must hold one graph, but holds {}", name, graphs.size());
  }
  return graphs[0];
}

void Node::ignore(std::initializer_list<std::string_view> names) {
  append(used_attributes_, names);
}

int Node::choose(std::string_view name, const std::vector<std::string_view>& spellings) {
  const std::string_view given = text(name, spellings[0]);
  if (contains(spellings, given)) return position_of(spellings, given);
  fail<UnsupportedError>("the attribute `{}` is {}, and the supported values are {}", name,
                         quote(given), join(spellings, ", ", quote));
}

void Node::require_all_used() const {
  for (size_t position = 0; position < inputs_.size(); ++position) {
    if (!has_input(position) || used_inputs_[position]) continue;
    fail<ModelError>("it has {} inputs, but takes no input {} in opset {}", inputs_.size(),
                     position, opset());
  }
  for (const AttributeProto& attribute : proto_.attributes) {
    // Tools keep their own notes in attributes with this prefix.
    if (contains(used_attributes_, attribute.name) || attribute.name.starts_with("__")) continue;
    fail<ModelError>("it takes no attribute {} in opset {}", quote(attribute.name), opset());
  }
}

}  // namespace plait::onnx
