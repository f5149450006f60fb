#include "ir/function.hpp"

#include <unordered_set>

#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {

std::vector<Block*> blocks_of(Stmt& stmt) {
  if (auto* loop = std::get_if<For>(&stmt)) return {&loop->body};
  if (auto* branch = std::get_if<If>(&stmt)) return {&branch->then, &branch->otherwise};
  if (auto* region = std::get_if<Device>(&stmt)) return {&region->body};
  return {};
}

std::vector<const Block*> blocks_of(const Stmt& stmt) {
  const std::vector<Block*> blocks = blocks_of(const_cast<Stmt&>(stmt));
  return {blocks.begin(), blocks.end()};
}

void walk(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    for (const Block* inner : blocks_of(stmt)) walk(*inner, visit);
  }
}

std::vector<Expr*> uses_of(Stmt& stmt) {
  using Uses = std::vector<Expr*>;
  const auto both = [](Exprs& first, Exprs& second) {
    Uses uses;
    for (Expr& e : first) uses.push_back(&e);
    for (Expr& e : second) uses.push_back(&e);
    return uses;
  };
  Uses uses =
      std::visit(Overloaded{
                     [](Let& s) { return Uses{&s.value}; },
                     [&](Assign& s) { return both(s.values, s.vars); },
                     [](Store& s) { return Uses{&s.value, &s.pointer, &s.index, &s.guard}; },
                     [](For& s) { return Uses{&s.begin, &s.end, &s.proceed}; },
                     [](Atomic& s) { return Uses{&s.value, &s.pointer, &s.index}; },
                     [](If& s) { return Uses{&s.condition}; },
                     [](Allocate& s) { return Uses{&s.count}; },
                     [](Evaluate& s) { return Uses{&s.call}; },
                     [](Prefetch& s) { return Uses{&s.address}; },
                     [](Check& s) { return Uses{&s.condition, &s.found, &s.limit}; },
                     [](Device&) { return Uses{}; },
                     [&](Launch& s) {
                       Uses all = both(s.args, s.extents);
                       all.push_back(&s.reach);
                       return all;
                     },
                     [](Copy& s) { return Uses{&s.from, &s.to, &s.guard}; },
                     [](Barrier&) { return Uses{}; },
                 },
                 stmt.base());
  std::erase_if(uses, [](const Expr* e) { return !e->defined(); });
  return uses;
}

Exprs uses_of(const Stmt& stmt) {
  return mapped(uses_of(const_cast<Stmt&>(stmt)), [](const Expr* e) { return *e; });
}

Expr definition_of(const Stmt& stmt) {
  if (const auto* let = std::get_if<Let>(&stmt)) return let->var;
  if (const auto* loop = std::get_if<For>(&stmt)) return loop->var;
  if (const auto* allocation = std::get_if<Allocate>(&stmt)) return allocation->pointer;
  if (const auto* atomic = std::get_if<Atomic>(&stmt)) return atomic->previous;
  return {};
}

void transform_exprs(Block& block, const std::function<Expr(Expr)>& transform) {
  for (Stmt& stmt : block) {
    if (std::holds_alternative<Check>(stmt)) continue;
    for (Expr* e : uses_of(stmt)) *e = transform(*e);
    for (Block* inner : blocks_of(stmt)) transform_exprs(*inner, transform);
  }
}

Exprs free_vars(const Block& block) {
  Exprs uses;
  std::unordered_set<Expr> defined;
  walk(block, [&](const Stmt& stmt) {
    append(uses, uses_of(stmt));
    if (const Expr var = definition_of(stmt); var.defined()) defined.insert(var);
  });
  return filtered(subexpressions(uses),
                  [&](Expr e) { return e.op() == Op::Var && !defined.contains(e); });
}

}  // namespace plait::ir
