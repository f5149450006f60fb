// One node of a model, as the function that imports it sees it.
//
// Asking is validating: an input or attribute that is missing or of the wrong type is an error when
// it is asked for, and one that nothing asked for is an error afterwards. So no attribute is ever
// silently ignored, and the operator table needs no signatures.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/onnx/proto.hpp"
#include "frontend/onnx/tensor_data.hpp"
#include "ops/known.hpp"
#include "ops/ops.hpp"

namespace plait::onnx {

using ir::Expr;
using ir::Exprs;
using ir::Shape;
using ir::Tensor;
using ops::Elements;
using ops::Ints;
using ops::Tensors;

/// What the nodes of a model share.
struct Environment {
  ir::Context& context;
  int opset;
  TensorReader reader;
  ops::KnownValues known;
  /// Imports a subgraph without inputs in the current scope, and returns its outputs.
  std::function<Tensors(const GraphProto&)> inline_graph;
};

class Node {
 public:
  /// An input that is left out is an undefined tensor.
  Node(Environment& environment, const NodeProto& proto, Tensors inputs);

  Environment& environment() const { return environment_; }
  ir::Context& context() const { return environment_.context; }
  int opset() const { return environment_.opset; }
  size_t output_count() const { return proto_.outputs.size(); }
  bool wants_output(size_t position) const;

  bool has_input(size_t position) const;
  Tensor input(size_t position, Elements allowed = Elements::Any);
  Tensor optional_input(size_t position);
  /// All of them, and at least one.
  Tensors inputs();

  // Inputs that decide shapes, and so must follow from constants and sizes. `role` names the input.

  /// The elements, as uniform values.
  Exprs known(size_t position, std::string_view role);
  Expr known_scalar(size_t position, std::string_view role);
  /// Integers, as indices of any magnitude.
  Exprs bounds(size_t position, std::string_view role);
  /// Likewise, but small enough for arithmetic.
  Exprs sizes(size_t position, std::string_view role);
  /// Integers that depend on no size.
  Ints fixed(size_t position, std::string_view role);
  /// A list that is an attribute before an opset, and an input from then on. Empty if absent.
  Ints fixed_since(int opset, size_t position, std::string_view name);
  Exprs sizes_since(int opset, size_t position, std::string_view name);

  // Attributes. One without a fallback is required.

  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<float> fallback = {});
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {});
  Ints integers(std::string_view name, std::optional<Ints> fallback = {});
  std::vector<float> reals(std::string_view name);
  Array array(std::string_view name);
  const GraphProto& graph(std::string_view name);
  /// For attributes that have no effect on the result.
  void ignore(std::initializer_list<std::string_view> names);

  /// The meaning of a string attribute. The first choice is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    std::vector<std::string_view> spellings;
    for (const auto& option : choices) spellings.push_back(option.first);
    return choices.begin()[choose(name, spellings)].second;
  }

  /// Fails if an input or an attribute was never asked for.
  void require_all_used() const;

 private:
  const AttributeProto* find(std::string_view name, AttributeProto::Type type, bool is_required);
  int choose(std::string_view name, const std::vector<std::string_view>& spellings);

  Environment& environment_;
  const NodeProto& proto_;
  Tensors inputs_;
  std::vector<bool> used_inputs_;
  std::vector<std::string_view> used_attributes_;
};

}  // namespace plait::onnx
