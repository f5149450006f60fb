// What one compilation owns: its expressions, its tensors, and the facts about its sizes.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/expr.hpp"

namespace plait::ir {

struct Operation;

/// No axis is longer than the address space.
inline constexpr int64_t kLargestSize = int64_t{1} << 48;

/// A node of the user's model.
struct Origin {
  std::string op;
  std::string name;

  /// `MatMul "encoder/ffn1"`
  std::string text() const;
};

/// A condition on sizes that the program checks as soon as they are all bound, and that the
/// compiler assumes thereafter.
struct Fact {
  /// Simplified by earlier facts only. Rebuilding it would prove it from itself.
  Expr condition;
  int check;
  int scope = 0;
};

/// A check's message, with the two values that the program reported put in.
std::string describe_failure(std::string message, int64_t found, int64_t limit);

/// Not safe to use from two threads at once, though finished expressions may be read from many.
class Context {
 public:
  Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// A pointer that does not own it, for a graph that it owns or outlives.
  std::shared_ptr<Context> borrowed() { return {std::shared_ptr<Context>(), this}; }

  /// A new size, at least 0. The hint is a typical value, and is used only for costs.
  Expr symbol(std::string name, int64_t hint);
  /// Likewise, but bound by an operation in the course of a run, and so after all older symbols.
  /// It may be negative, or be promised to stay below `end`.
  Expr late_symbol(std::string name, int64_t hint, bool may_be_negative = false, Expr end = {});
  int64_t hint(Expr symbol) const;
  /// A new axis over [0, extent).
  Expr axis(Expr extent);
  /// The axis that every tensor uses at this position, for this extent.
  Expr shared_axis(int position, Expr extent);
  /// A new variable of a function. An index may be promised to stay in [begin, end).
  Expr local(std::string name, Type type, Expr begin = {}, Expr end = {});
  Expr lane(int lanes);
  Expr worker();

  /// Adds a fact about sizes. `message` says what is wrong if it does not hold; it is thrown now,
  /// as a ModelError, if that is already certain.
  void require(Expr condition, const std::string& message);
  /// Whether a condition on sizes holds, for one that nearly always does. The arbiter answers, and
  /// sees to it that the answer is checked; without one, the condition is required.
  bool expect(Expr condition, const std::string& message);
  using Arbiter = std::function<bool(Expr condition, const std::string& message)>;
  void set_arbiter(Arbiter arbiter);
  const std::vector<Fact>& facts() const;
  /// What the facts say of a symbol.
  Range range_of_symbol(Expr symbol) const;
  /// What the facts say that a symbol equals, in terms of other symbols; or the symbol itself.
  Expr value_of_symbol(Expr symbol) const;

  /// Starts a body that may not run. Facts added inside it are checked there, and are assumed only
  /// of the symbols made there. Returns its number; the model's own graph is 0.
  int enter_scope();
  void leave_scope();
  int current_scope() const;
  /// Makes every run of the current scope fail.
  void refuse(const std::string& message);
  /// For Graph::binders: a result of each operation that binds symbols in a scope.
  std::vector<const TensorNode*>& binders(int scope);

  /// Numbers a way in which a run can fail. In the message, `{found}` and `{limit}` stand for the
  /// two values that the program reports. The current origin is put in front.
  int add_check(const std::string& message);
  const std::vector<std::string>& checks() const;

  /// Names the node of the model from which the tensors, facts and checks made next come.
  void enter_origin(Origin origin);
  void leave_origin();
  /// How many have been entered and not left.
  size_t open_origins() const;
  /// A position in `origins()`, or -1.
  int current_origin() const;
  const std::vector<Origin>& origins() const;

  /// For the IR's own use: the expression with exactly these parts, not simplified.
  Expr intern(Expr::Node node);
  /// For the IR's own use: takes ownership of a tensor, and numbers it.
  const TensorNode* adopt(TensorNode tensor);
  Operation& adopt(Operation operation);
  /// The number that the next tensor will get.
  int tensor_count() const;

 private:
  struct State;
  Expr new_var(std::string name, Type type, VarKind kind, Expr begin, Expr end);
  void learn(Expr condition);

  std::unique_ptr<State> state_;
};

}  // namespace plait::ir
