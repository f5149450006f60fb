// From expressions to formulas over indices: reads with their checks, conditions, reductions and
// running totals.
#pragma once

#include <functional>

#include "frontend/text/scope.hpp"

namespace plait::text {

/// An index that a statement or a reduction brings in.
struct Index {
  const Node* name;
  ir::Expr extent;
};
using Indices = std::vector<Index>;

class Formulas {
 public:
  explicit Formulas(Scope& scope) : scope_(scope) {}

  Operand value(const Node& node);
  ir::Expr value_as(const Node& node, ir::Type type, std::string_view role);
  /// The value in a type that tensors can hold.
  ir::Expr element(const Node& node);
  /// An integer that depends on no index.
  ir::Expr size(const Node& node);
  /// A whole number from `least` to `most`, known when compiling.
  int64_t number(const Node& node, int64_t least, int64_t most, std::string_view role);
  /// Defines each Binding's name.
  void bind(std::span<const Node> bindings);

  /// Whether the node is `unchecked(x)`, in a document whose promises are believed.
  bool is_unchecked(const Node& node) const;

  /// The name in `i` or `i < n`, if it is a new one; otherwise null.
  const Node* new_index(const Node& node) const;
  /// Each declaration is `i < n`; or `i`, which takes its range from the axes that it subscripts in
  /// `uses`.
  Indices indices(const std::vector<const Node*>& declarations,
                  const std::vector<const Node*>& uses);
  /// Defines the indices' names as new axes.
  ir::Exprs open(const Indices& indices);

  /// Runs `work` for code whose reads count only where the condition holds, within any
  /// condition that it is under already; or everywhere, if the condition is undefined.
  void under(ir::Expr condition, const std::function<void()>& work);

  struct Subscript {
    ir::Expr index;
    bool is_checked = false;  ///< If so, `index` holds a Checked, and is 0 where the guard fails.
  };
  /// The subscripts of a Read, made safe wherever the current guard holds.
  std::vector<Subscript> subscripts(const Node& read);

  /// The identity and the combiner of tuples of the given types.
  ir::Reduction fold(const std::vector<ir::Type>& types, const Node& identity,
                     const Node& combiner);

 private:
  /// What comes before any `where`, once the names after it are defined.
  const Node& with_names(const Node& node);
  Operand named(const Node& node);
  Operand operation(const Node& node);
  Operand conditional(const Node& node);
  Operand call(const Node& node, int component);
  Operand read(const Node& node, ir::Expr condition, const std::function<ir::Expr(DType)>& fill);
  std::vector<Operand> values(std::span<const Node> nodes);

  ir::Tensor tensor_for(const Node& read) const;
  Subscript made_safe(const Node& read, int axis, ir::Expr index);
  ir::Expr explicit_check(const Node& node);
  /// The index, with its sums and products taken not to overflow.
  ir::Expr fitting_index(const Node& node);

  Indices reduced_indices(const Node& call, size_t further_arguments);
  struct Term {
    ir::Expr value;  ///< The operation's identity where it is left out.
    ir::Expr is_kept = ir::boolean(true);
  };
  Term term(const Node& node, ir::Op op);
  ir::Expr reduction(const Node& call, ir::Op op);
  ir::Expr position_of_extreme(const Node& call);
  ir::Expr tuple_reduction(const Node& call, int component);
  ir::Expr running(const Node& call, ir::Op op);

  Scope& scope_;
  ir::Expr guard_ = ir::boolean(true);
  /// Equal checks get one number, so that they merge into one tensor.
  std::unordered_map<ir::Expr, std::unordered_map<ir::Expr, int>> checks_;
};

/// The items of a Tuple; any other node is a tuple of one.
std::span<const Node> items_of(const Node& node);
/// The x of `unchecked(x)`, which promises that x is valid where it stands; or any other node.
const Node& promised(const Node& node);
/// Refuses a Call with another number of arguments. `form` shows a right one.
void require_arguments(const Node& call, size_t count, std::string_view form);

}  // namespace plait::text
