// Specialising: taking from one call what decides a graph's structure, and recording which other
// calls the graph then serves.
//
// An input's elements are assumed whole. Of the sizes, only the predicate or the formula that was
// asked about is assumed, so that the graph stays as general as it can.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/onnx/import.hpp"
#include "ir/traverse.hpp"

namespace plait::onnx {

/// The structure depends on something that is known only in the course of a run.
class Undecidable : public UnsupportedError {
 public:
  using UnsupportedError::UnsupportedError;
};

/// A node must be imported both ways; see forks.hpp.
struct Fork : std::exception {
  explicit Fork(ir::Expr condition) : condition(condition) {}
  ir::Expr condition;
};

/// In every method, `what` names the value in messages, and the value may read tensors at uniform
/// subscripts. Those that need a call throw NeedsCall without one, and Undecidable if it is no
/// help.
class Assumptions {
 public:
  /// An eager import leaves nothing to run time that the call can tell. It is the last resort when
  /// the structure depends on a size that would be read, or on a branch's result.
  Assumptions(Imported& imported, const ImportOptions& options, bool is_eager);
  Assumptions(const Assumptions&) = delete;
  Assumptions& operator=(const Assumptions&) = delete;
  ~Assumptions();

  /// Tells it what the call gives for an input. `name` is empty for an element of a sequence.
  void add_input(ir::Tensor input, const std::string& name, const Array& given);

  /// The value as a formula of sizes.
  ir::Expr make_uniform(ir::Expr value, const std::string& what);
  /// The value as a literal.
  ir::Expr fix(ir::Expr value, const std::string& what);
  /// In an eager import, the value with the inputs' elements put in, or a condition decided, if the
  /// call can tell. Otherwise the value itself.
  ir::Expr if_eager(ir::Expr value);

  /// For a condition that decides a rank: throws a Fork if only a run can tell it, and the node
  /// may.
  void fork_if_undecidable(ir::Expr condition) const;
  /// Whether a formula of sizes has only those of the inputs.
  bool is_bound_on_entry(ir::Expr value) const;

  /// Makes facts of the guards that arose in branches and loops, once outside them all.
  void settle();

  /// The conditions of the forks that enclose the node.
  using Ways = std::unordered_map<ir::Expr, bool>;
  Ways ways;
  bool may_fork = false;

 private:
  struct Given {
    std::string name;
    Array array;
  };
  struct Guard {
    ir::Expr condition;
    std::string message;
  };

  /// Each returns no expression if the call cannot tell.
  ir::Expr with_elements(ir::Expr value);
  ir::Expr with_sizes(ir::Expr value, const std::string& what);
  /// The arbiter of Context::expect, which needs no call. A condition on sizes that are bound in
  /// the course of a run is required.
  bool arbitrate(ir::Expr condition, const std::string& message);
  void guard(ir::Expr condition, const std::string& message);
  [[noreturn]] void give_up(ir::Expr value, const std::string& what) const;

  ir::Context& context_;
  Imported& imported_;
  bool has_call_;
  bool is_eager_;
  std::unordered_map<ir::Tensor, Given> given_;
  ir::Substitution given_sizes_;
  std::vector<Guard> pending_;
};

}  // namespace plait::onnx
