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

#include "frontend/onnx/environment.hpp"
#include "ops/ops.hpp"

namespace plait::onnx {

class Node {
 public:
  Node(Environment& environment, const NodeProto& proto, Data inputs);

  Environment& environment() const { return environment_; }
  ir::Context& context() const { return environment_.context; }
  std::string_view op_type() const { return proto_.op_type; }
  /// The version of the node's own domain.
  int opset() const;
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return proto_.outputs.size(); }
  bool wants_output(size_t position) const;

  bool has_input(size_t position) const;
  Tensor input(size_t position, Elements allowed = Elements::Any);
  Tensor optional_input(size_t position);
  /// All of them, and at least one.
  Tensors inputs();
  /// An input that may be a sequence, or an optional one that is absent.
  const Datum& datum(size_t position);
  const ops::Sequence& sequence(size_t position);
  /// From now on it is this, even if the node has no such input.
  void replace_input(size_t position, Tensor x);
  /// For an input, if it is there, whose length the operator tells. It may be one that only a run
  /// knows, and is then checked there.
  void expect_length(size_t position, int64_t length, std::string_view role);

  // Inputs that decide sizes. Elements that follow from constants and sizes become formulas, and
  // the others are read when the program runs. `role` names the input.

  /// The elements as they are: uniform where they are known, and otherwise reads.
  Exprs elements(size_t position, std::string_view role);
  /// Integers, as indices that may read tensors. Only a literal can be further than 2^48 from 0.
  Exprs indices(size_t position, std::string_view role);
  /// Integers, as uniform indices of any magnitude.
  Exprs bounds(size_t position, std::string_view role);
  /// Likewise, but small enough for arithmetic.
  Exprs sizes(size_t position, std::string_view role);
  /// Likewise, but the run fails if one that it reads is negative. These simplify best.
  Exprs counts(size_t position, std::string_view role);
  Expr count(size_t position, std::string_view role);

  // Inputs that decide structure. What does not follow from constants is taken from a call, so that
  // each value costs a compilation.

  /// The elements, as uniform values.
  Exprs known(size_t position, std::string_view role);
  /// The elements, as literals.
  Exprs literals(size_t position, std::string_view role);
  /// Likewise, for integers.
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
  /// Empty if absent.
  std::vector<std::string_view> texts(std::string_view name);
  Array array(std::string_view name);
  Array sparse_array(std::string_view name);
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
  std::string describe_input(size_t position, std::string_view role) const;
  Expr fixed_length(Expr size, const std::string& what);
  const AttributeProto* find(std::string_view name, AttributeProto::Type type, bool is_required);
  int choose(std::string_view name, const std::vector<std::string_view>& spellings);

  Environment& environment_;
  const NodeProto& proto_;
  Data inputs_;
  std::vector<bool> used_inputs_;
  std::vector<std::string_view> used_attributes_;
};

}  // namespace plait::onnx
