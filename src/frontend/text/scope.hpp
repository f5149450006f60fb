// What names mean at a point of a kernel, and the graph that is being built there.
#pragma once

#include <map>
#include <unordered_map>
#include <variant>

#include "frontend/text/syntax.hpp"
#include "frontend/text/values.hpp"
#include "ir/graph.hpp"

namespace plait::text {

class Scope {
 public:
  /// A tensor; or a size, an index or a named formula.
  using Meaning = std::variant<ir::Tensor, Operand>;

  Scope(ir::Context& context, const Document& document) : context(context), document(document) {}

  /// While it lives, new names go to a level of their own.
  class Level {
   public:
    explicit Level(Scope& scope) : scope_(scope) { scope.levels_.emplace_back(); }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { scope_.levels_.pop_back(); }

   private:
    Scope& scope_;
  };

  /// Null if the name is not defined.
  const Meaning* find(const std::string& name) const;
  const Meaning& meaning_of(const Node& name) const;
  /// Undefined unless the name is a tensor's.
  ir::Tensor find_tensor(const std::string& name) const;
  /// Of a Name or a Read.
  ir::Tensor tensor_named(const Node& name) const;
  /// No name may hide another.
  void define(const Node& name, Meaning meaning);
  /// For a tensor of the innermost level.
  void redefine(const Node& name, ir::Tensor tensor);

  /// Defines an index's name, for the innermost level.
  void define_axis(const Node& name, ir::Expr axis);
  /// The indices of the statement and the reductions around this point.
  ir::Exprs open_axes() const;

  /// A condition on sizes. If it cannot hold, that is a Fault; but in a branch, it fails the runs
  /// that take the branch.
  void require(Place at, ir::Expr condition, const std::string& message);
  /// Likewise, with a message that is complete without the place.
  void require_verbatim(Place at, ir::Expr condition, const std::string& message);
  /// The place, then the message.
  std::string placed(Place at, const std::string& message) const;

  /// A new size for an integer that is known only in the course of a run, or the one that it has.
  ir::Expr size_for(Place at, ir::Expr value);
  /// Binds new symbols to the elements of an i64 tensor. They cannot be negative if there is a
  /// message for that.
  ir::Exprs read_sizes(ir::Tensor values, const std::vector<std::string>& names,
                       const std::optional<std::string>& if_negative);
  int64_t hint_for(const std::string& size, int64_t otherwise) const;

  ir::Context& context;
  const Document& document;
  std::map<std::string, int64_t> hints;
  int open_branches = 0;

 private:
  struct Names {
    std::unordered_map<std::string, Meaning> meanings;
    std::unordered_map<ir::Expr, ir::Expr> sizes;
    ir::Exprs axes;
  };
  std::vector<Names> levels_{1};
};

/// The hint of a size that has none of its own.
inline constexpr int64_t kUsualHint = 1024;
/// The operator in the origin of a statement that names none.
inline constexpr std::string_view kPlainOrigin = "tensor";

/// The tensor whose element at `axes` is `value`.
ir::Tensor tabulate(ir::Context& context, const ir::Exprs& axes, ir::Expr value);

/// Runs `work`, and gives what the IR or an operator finds wrong a place.
template <class Work>
auto at_place(Place at, Work work) {
  try {
    return work();
  } catch (const ModelError& error) {
    throw Fault{at, error.what()};
  }
}

/// Refuses a node of another kind, which only JSON can have put there.
const Node& expect(const Node& node, Kind kind, std::string_view what);

}  // namespace plait::text
