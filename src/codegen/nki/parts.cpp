#include "codegen/nki/parts.hpp"

#include <algorithm>
#include <utility>

#include "base/support.hpp"
#include "codegen/nki/statements.hpp"
#include "ir/algebra.hpp"
#include "ir/trainium/tile.hpp"
#include "ir/traverse.hpp"

namespace plait::codegen::nki {

using namespace ir;

namespace {

/// Whether it is one launch of a kernel, or a choice of one.
bool is_on_chip(const Module& module, const Block& block) {
  if (block.size() != 1) return false;
  if (const auto* launch = std::get_if<Launch>(&block.front()))
    return !tile::is_on_host(function_of(module, *launch).body);
  const auto* choice = std::get_if<If>(&block.front());
  return choice != nullptr && is_on_chip(module, choice->then) &&
         is_on_chip(module, choice->otherwise);
}

/// Whether it is the host's work alone, and needs none of the arrays.
bool can_precede(const Stmt& stmt, const Exprs& arrays) {
  const bool is_control = !blocks_of(stmt).empty() || std::holds_alternative<Assign>(stmt);
  const Exprs used = free_vars(Block{stmt});
  return !is_control && std::ranges::find_first_of(used, arrays) == used.end();
}

/// A kernel whose own condition is all of the part's has no tiles when the part has none.
Part finished(Part part) {
  part.uses = uses_in(part.otherwise);
  for (const Stmt& stmt : std::exchange(part.otherwise, {})) {
    const auto* choice = std::get_if<If>(&stmt);
    const bool fails = choice != nullptr && choice->condition == part.has_tiles;
    append(part.otherwise, fails ? choice->otherwise : Block{stmt});
  }
  return part;
}

}  // namespace

const Function& function_of(const Module& module, const Launch& launch) {
  return *std::ranges::find(module.functions, launch.function, &Function::name);
}

Expr result_in(const Module& module, const Launch& launch) {
  const Function& function = function_of(module, launch);
  return launch.args[position_of(function.params, result_of(function))];
}

Uses uses_in(const Block& block) {
  Uses uses;
  walk(block, [&](const Stmt& stmt) {
    for (const Expr e : subexpressions(uses_of(stmt))) {
      if (e.op() == Op::Var) ++uses[e];
    }
  });
  return uses;
}

std::vector<std::variant<const Stmt*, Part>> in_parts(const Module& module, const Block& host) {
  std::vector<std::variant<const Stmt*, Part>> all;
  Part part;
  const auto end_part = [&] {
    if (!part.body.empty()) all.emplace_back(finished(std::exchange(part, {})));
  };
  for (const Stmt& stmt : host) {
    const auto* choice = std::get_if<If>(&stmt);
    if (is_on_chip(module, {stmt})) {
      part.body.push_back(stmt);
    } else if (choice != nullptr && is_on_chip(module, choice->then)) {
      part.body.push_back(choice->then.front());
      for (const Expr condition : conjuncts(choice->condition)) {
        if (!contains(conjuncts(part.has_tiles), condition))
          part.has_tiles = part.has_tiles & condition;
      }
    } else {
      if (!can_precede(stmt, part.made)) end_part();
      all.emplace_back(&stmt);
      continue;
    }
    part.otherwise.push_back(stmt);
    walk({part.body.back()}, [&](const Stmt& inner) {
      if (const auto* launch = std::get_if<Launch>(&inner))
        add_unique(part.made, result_in(module, *launch));
    });
  }
  end_part();
  return all;
}

}  // namespace plait::codegen::nki
