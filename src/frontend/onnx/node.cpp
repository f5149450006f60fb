#include "frontend/onnx/node.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/print.hpp"

namespace plait::onnx {
namespace {

using Type = AttributeProto::Type;

std::string_view describe(Type type) {
  static constexpr std::array<std::string_view, 8> kNames{
      "of another type", "a float", "an integer",       "a string",
      "a tensor",        "a graph", "a list of floats", "a list of integers"};
  return kNames[static_cast<size_t>(type)];
}

Exprs within_limits(Exprs sizes, std::string_view role) {
  for (const Expr size : sizes) {
    if (!size.is_literal() || (-ops::kMaxSize <= size.bits() && size.bits() <= ops::kMaxSize)) {
      continue;
    }
    fail<ModelError>("{} must be within 2^48 of 0, but holds {}", role, size.bits());
  }
  return sizes;
}

}  // namespace

Node::Node(Environment& environment, const NodeProto& proto, Tensors inputs)
    : environment_(environment),
      proto_(proto),
      inputs_(std::move(inputs)),
      used_inputs_(inputs_.size()) {}

bool Node::wants_output(size_t position) const {
  return position < output_count() && !proto_.outputs[position].empty();
}

bool Node::has_input(size_t position) const {
  return position < inputs_.size() && inputs_[position].defined();
}

Tensor Node::input(size_t position, Elements allowed) {
  if (!has_input(position)) fail<ModelError>("input {} is required, but is missing", position);
  used_inputs_[position] = true;
  ops::require_type(inputs_[position], allowed, fmt::format("input {}", position));
  return inputs_[position];
}

Tensor Node::optional_input(size_t position) {
  return has_input(position) ? input(position) : Tensor();
}

Tensors Node::inputs() {
  Tensors all{input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

Exprs Node::known(size_t position, std::string_view role) {
  const Tensor x = input(position);
  if (auto values = environment_.known.elements(x)) return std::move(*values);
  fail<UnsupportedError>(
      "{} ({}, {}) must follow from constants and the sizes of the inputs; a value that is known "
      "only at run time is not supported",
      role, quote(proto_.inputs[position]), ops::describe(x));
}

Expr Node::known_scalar(size_t position, std::string_view role) {
  ops::item(input(position), role);
  return known(position, role)[0];
}

Exprs Node::bounds(size_t position, std::string_view role) {
  ops::require_type(input(position), Elements::Integer, role);
  return mapped(known(position, role), [](Expr value) { return cast(ir::kIndex, value); });
}

Exprs Node::sizes(size_t position, std::string_view role) {
  return within_limits(bounds(position, role), role);
}

Ints Node::fixed(size_t position, std::string_view role) {
  const Exprs values = bounds(position, role);
  if (!std::ranges::all_of(values, &Expr::is_literal)) {
    fail<UnsupportedError>("{} ({}) must be constant, but is {}; pin those sizes", role,
                           quote(proto_.inputs[position]), to_string(values));
  }
  return mapped(values, [](Expr value) { return value.bits(); });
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
