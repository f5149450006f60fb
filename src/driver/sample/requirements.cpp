#include "driver/sample/requirements.hpp"

#include <utility>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "driver/sample/size_names.hpp"
#include "interpret/operations.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "plait/interrupt.hpp"

namespace plait::driver {
namespace {

using namespace ir;
using Unmet = Verdict::Unmet;

constexpr double kMostElements = 1 << 22;
/// Testing a condition on sizes takes about as long as computing so many elements.
constexpr int64_t kWorkOfCondition = 256;

/// Of a fact that two sizes are equal or either is 1, the first alternative.
Expr without_broadcasting(Expr fact) {
  if (fact.op() == Op::Or)
    return without_broadcasting(fact.arg(0)) | without_broadcasting(fact.arg(1));
  const auto is_trivial = [](Expr size) { return size.integer().value_or(2) <= 1; };
  return fact.op() == Op::Eq && std::ranges::none_of(fact.args(), is_trivial) ? fact
                                                                              : boolean(false);
}

bool sums_floats(Tensor tensor) {
  return std::ranges::any_of(find_all(tensor.body(), Op::Reduce),
                             [](Expr sum) { return sum.type().is_float(); });
}

}  // namespace

class Requirements::Trial {
 public:
  Trial(Requirements& all, const Choices& choices)
      : all_(all), choices_(choices), known_(choices.known) {}

  Verdict judge() {
    try {
      if (!passes(all_.graph_, Expr())) return {Unmet::Need, needs_met_, unmet_};
    } catch (const InputError&) {
      return {Unmet::Need, needs_met_};
    }
    for (int n = 0; n < std::ssize(wishes_); ++n) {
      if (!all_.waived_.contains(wishes_[n]) && value(wishes_[n]) == 0)
        return {Unmet::Wish, n, wishes_[n]};
    }
    return {};
  }

 private:
  /// `way_round` is the condition on which this body would not have been entered.
  bool passes(const Graph& graph, Expr way_round) {
    const Lists& lists = all_.lists_.at(&graph);
    append(wishes_, lists.wishes);
    Exprs pending = lists.facts;
    if (!meets(pending, way_round)) return false;
    for (const Tensor step : lists.steps) {
      Interruptible::poll();
      if (const Operation* operation = operation_of(step)) {
        const bool is_done = operation->as<Branch>() ? take_branch(*operation) : read(*operation);
        if (!is_done || !meets(pending, way_round)) return false;
      } else {
        computes(step);
      }
      ++needs_met_;
    }
    return true;
  }

  /// Leaves the facts whose sizes are not known yet.
  bool meets(Exprs& pending, Expr way_round) {
    for (const Expr fact : std::exchange(pending, {})) {
      const std::optional<int64_t> holds = value(fact);
      if (holds == 0) {
        unmet_ = fact.is_false() ? way_round : fact;
        return false;
      }
      if (holds) ++needs_met_;
      if (!holds) pending.push_back(fact);
    }
    return true;
  }

  bool read(const Operation& size_read) {
    if (!computes(size_read.operands[0])) return true;
    for (int n = 0; n < std::ssize(size_read.symbols); ++n) {
      const int64_t size = known_.arrays.at(size_read.operands[0]).integer_at(n);
      if (size < 0 && size_read.as<ReadSizes>()->check) return false;
      known_.symbols[size_read.symbols[n]] = std::clamp(size, -kLargestSize, kLargestSize);
    }
    return true;
  }

  bool take_branch(const Operation& branch) {
    const Expr condition = branch.as<Branch>()->condition;
    const std::optional<int64_t> holds = value(condition);
    if (!holds) return true;
    const Graph& body = branch.bodies[*holds != 0 ? 0 : 1];
    for (size_t n = 0; n < body.inputs.size(); ++n) aliases_[body.inputs[n]] = branch.operands[n];
    if (!passes(body, *holds != 0 ? !condition : condition)) return false;
    for (size_t n = 0; n < branch.results.size(); ++n) {
      const Tensor result = branch.results[n];
      aliases_[result] = body.outputs[n].tensor;
      for (int axis = 0; axis < result.rank(); ++axis) {
        const std::optional<int64_t> size = value(body.outputs[n].shape[axis]);
        if (size && contains(branch.symbols, result.dim(axis)))
          known_.symbols[result.dim(axis)] = *size;
      }
    }
    return true;
  }

  /// Whether the tensor's elements are now known. An index out of range is an InputError.
  bool computes(Tensor tensor) {
    if (known_.arrays.contains(tensor) && !is_narrow(tensor.dtype())) return true;
    if (!tried_.insert(tensor).second || is_narrow(tensor.dtype())) return false;
    const std::optional<Array> array = elements_of(tensor);
    if (array) known_.arrays.emplace(tensor, *array);
    return array.has_value();
  }

  std::optional<Array> elements_of(Tensor tensor) {
    if (tensor.kind() == TensorKind::Constant) return tensor.data();
    if (aliases_.contains(tensor)) {
      const Tensor same = aliases_.at(tensor);
      return computes(same) ? std::optional(known_.arrays.at(same)) : std::nullopt;
    }
    const Operation* operation = operation_of(tensor);
    const bool is_formula = tensor.kind() == TensorKind::Compute;
    if (operation != nullptr && operation->is_control()) return std::nullopt;
    if (is_formula && (sums_floats(tensor) || !are_known(tensor.body()))) return std::nullopt;
    const double steps = steps_of(tensor);
    if (steps > kMostElements ||
        !std::ranges::all_of(tensor.operands(), std::bind_front(&Trial::computes, this))) {
      return std::nullopt;
    }
    all_.work_ += kWorkOfCondition + static_cast<int64_t>(steps);
    if (is_formula) return interpret::compute(tensor, known_);
    if (operation == nullptr) return array_for(all_.graph_, tensor, choices_);
    return interpret::carry_out(*operation, known_)[position_of(operation->results, tensor)];
  }

  /// Too many if a size is not known.
  double steps_of(Tensor tensor) {
    Exprs sizes = tensor.shape();
    if (tensor.kind() == TensorKind::Compute) {
      for (const Expr fold : find_all(tensor.body(), Op::Reduce))
        append(sizes, mapped(reduction_of(fold).axes, extent_of));
    }
    double steps = 1;
    for (const Expr size : sizes) steps *= std::max<int64_t>(value(size).value_or(kLargestSize), 1);
    return steps;
  }

  bool are_known(Expr formula) const {
    return std::ranges::all_of(free_vars(formula), [&](Expr var) {
      return !is_var(var, VarKind::Symbol) || known_.symbols.contains(var);
    });
  }

  std::optional<int64_t> value(Expr size) {
    all_.work_ += kWorkOfCondition;
    return are_known(size) ? std::optional(interpret::value_of(size, known_)) : std::nullopt;
  }

  Requirements& all_;
  const Choices& choices_;
  interpret::Environment known_;
  /// The inputs and results of the branches taken.
  std::unordered_map<Tensor, Tensor> aliases_;
  std::unordered_set<Tensor> tried_;
  Exprs wishes_;
  int needs_met_ = 0;
  Expr unmet_;
};

Requirements::Requirements(const Graph& graph) : graph_(graph) {
  list(graph);
  // Last, since a name may be wrong where the graph is not.
  append(lists_[&graph].wishes, equations_in_names(graph));
}

void Requirements::list(const Graph& graph) {
  Lists& lists = lists_[&graph];
  const auto wish = [&](Expr condition) {
    if (!condition.is_literal()) add_unique(lists.wishes, condition);
  };
  for (const Fact& fact : graph.facts()) append(lists.facts, conjuncts(fact.condition));
  for (const Expr fact : lists.facts) wish(without_broadcasting(fact));
  for (const Tensor tensor : graph.tensors()) {
    if (tensor.is_constant()) continue;
    if (const Operation* operation = operation_of(tensor)) {
      const bool is_followed = operation->as<Branch>() || operation->as<ReadSizes>();
      if (!is_followed || tensor != operation->results[0]) continue;
      lists.steps.push_back(tensor);
      for (const Graph& body : operation->bodies) list(body);
    } else if (tensor.kind() == TensorKind::Compute) {
      if (!find_all(tensor.body(), Op::Checked).empty()) lists.steps.push_back(tensor);
      if (find_all(tensor.body(), Op::Reduce).empty()) continue;
      for (const Expr size : tensor.shape()) wish(size > 0);
    }
  }
  for (const Output& output : graph.outputs) {
    for (const Expr size : output.shape) wish(size > 0);
  }
}

Verdict Requirements::judge(const Choices& choices) { return Trial(*this, choices).judge(); }

}  // namespace plait::driver
