#include "driver/sample/roles.hpp"

#include <unordered_set>

#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/subscripts.hpp"

namespace plait::driver {
namespace {

using namespace ir;

constexpr int64_t kMostSettings = 16;

/// Narrower integers are pixels, samples or codes.
bool is_countlike(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4; }

class Uses {
 public:
  explicit Uses(const Graph& graph) {
    for (const Tensor input : graph.inputs) {
      copies_[input] = input;
      append(entry_sizes_, input.shape());
    }
    visit(graph);
  }

  std::unordered_set<Tensor> subscripts;
  Fills constants;
  Fills extents;
  Tensors size_reads;
  Tensors float_sums;  ///< With the branches and loops, which may hold some.

 private:
  void visit(const Graph& graph) {
    for (const Tensor tensor : graph.tensors()) {
      if (tensor.is_constant()) continue;
      if (const Operation* operation = operation_of(tensor)) {
        if (tensor == operation->results[0]) visit(*operation);
      } else if (tensor.kind() == TensorKind::Compute) {
        copies_[tensor] = input_behind(tensor.body());
        visit(tensor.body());
      }
    }
  }

  void visit(const Operation& operation) {
    if (operation.as<ReadSizes>() != nullptr) {
      size_reads.push_back(operation.operands[0]);
      for (const Expr symbol : operation.symbols) symbols_[symbol] = copies_[operation.operands[0]];
    }
    if (const auto* branch = operation.as<Branch>()) visit(branch->condition);
    for (const Graph& body : operation.bodies) {
      for (size_t n = 0; n < operation.operands.size(); ++n)
        copies_[body.inputs[n]] = copies_[operation.operands[n]];
      append(float_sums, operation.operands);
      visit(body);
    }
  }

  void visit(Expr formula) {
    for (const Expr e : subexpressions({formula})) {
      if (e.op() == Op::Checked) {
        for (const Expr read : reads_in(e)) {
          if (const Tensor input = input_behind(read); input.defined()) subscripts.insert(input);
        }
      } else if (e.op() == Op::Reduce && e.type().is_float()) {
        append(float_sums, mapped(reads_in(e), tensor_of));
      } else if (e.op() == Op::Eq || e.op() == Op::Lt || e.op() == Op::Le) {
        for (const int side : {0, 1}) compare(e.op(), input_behind(e.arg(side)), e.arg(1 - side));
      }
    }
  }

  void compare(Op op, Tensor input, Expr other) {
    if (!input.defined() || !is_countlike(input.dtype()) || input.rank() > 1) return;
    const Expr plain = ops::see_through(other);
    if (op == Op::Eq) {
      if (plain.integer() && product(input.shape()) == Expr(1))
        constants.emplace(input, *plain.integer());
      return;
    }
    const Exprs axes = filtered(free_vars(plain), [](Expr e) { return is_var(e, VarKind::Axis); });
    if (plain.node().reads || axes.size() != 1) return;
    const auto is_on_entry = [&](Expr symbol) { return contains(entry_sizes_, symbol); };
    if (std::ranges::all_of(free_vars(extent_of(axes[0])), is_on_entry))
      extents.emplace(input, extent_of(axes[0]));
  }

  /// The input that the value is an element of, if any.
  Tensor input_behind(Expr value) {
    while (value.op() == Op::Cast) value = value.arg(0);
    if (value.op() == Op::Read) return copies_[tensor_of(value)];
    return value.op() == Op::Var ? symbols_[value] : Tensor();
  }

  Exprs entry_sizes_;
  std::unordered_map<Tensor, Tensor> copies_;
  std::unordered_map<Expr, Tensor> symbols_;
};

bool has_few_elements(Tensor input) {
  return input.rank() <= 1 && product(input.shape()).integer().value_or(INT64_MAX) <= kMostSettings;
}

}  // namespace

Fills fills_by_role(const Graph& graph) {
  const Uses uses(graph);
  const Tensors behind_sizes = reachable_from(uses.size_reads);
  const Tensors behind_sums = reachable_from(uses.float_sums);
  const bool has_data = !std::ranges::all_of(graph.inputs, has_few_elements);
  Fills fills;
  for (const Tensor input : graph.inputs) {
    if (uses.subscripts.contains(input)) continue;
    const bool is_discrete = is_countlike(input.dtype()) || input.dtype() == DType::Bool;
    const bool is_setting =
        has_few_elements(input) && (is_discrete || has_data) && contains(behind_sizes, input);
    if (uses.constants.contains(input)) {
      fills[input] = uses.constants.at(input);
    } else if (uses.extents.contains(input)) {
      fills[input] = uses.extents.at(input);
    } else if (is_setting || (is_discrete && contains(behind_sums, input))) {
      fills[input] = 1;
    }
  }
  return fills;
}

}  // namespace plait::driver
