// Formulas as trees. The result does not depend on the order in which expressions were made, so a
// graph that has been parsed back prints alike.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "frontend/text/syntax.hpp"
#include "ir/graph.hpp"

namespace plait::text {

/// What the tensors and the variables of a graph are called. No two have the same name.
class Names {
 public:
  /// `wanted`, or else that with a number after it.
  std::string claim(const std::string& wanted);
  /// The first of prefix0, prefix1, ... that is free. It is claimed until `release`.
  std::string borrow(const std::string& prefix);
  void release(const std::string& name) { taken_.erase(name); }

  struct Entry {
    std::string name;
    int ordinal;
  };
  std::unordered_map<ir::Tensor, Entry> tensors;
  std::unordered_map<ir::Expr, std::string> vars;

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> suffixes_;
};

/// The formula; or for several, a Tuple. What is used twice gets a name after `where`.
Node spell(const ir::Exprs& formulas, Names& names);
/// A literal, where the place gives it its type.
Node spell_number(ir::Expr literal);
/// Gives `use` the declarations `i < n` of the axes, which have names meanwhile.
Node with_axes(const ir::Exprs& axes, const std::string& prefix, Names& names,
               const std::function<Node(Nodes declarations)>& use);
/// The identity, then the combiner.
Nodes spell_fold(const ir::Reduction& fold, Names& names);

}  // namespace plait::text
