#include "ir/traverse.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/context.hpp"
#include "ir/graph.hpp"
#include "ir/look_up.hpp"
#include "ir/polynomial.hpp"

namespace plait::ir {
namespace {

/// The code for one case of the sizes may be certain to fail, which is no fault until it runs.
Expr checked_again(Expr e, const Exprs& args) {
  const auto index = args[0].integer();
  const auto extent = args[1].integer();
  if (index && extent && (*index < 0 || *index >= *extent))
    return e.context()->intern(
        {.op = Op::Checked, .type = kIndex, .args = args, .immediate = e.immediate()});
  return checked(args[0], args[1], static_cast<int>(e.immediate()));
}

/// What each of some expressions stands for. Scheduling spends most of its time in walks, and so
/// in this table, which takes one allocation where a standard one takes one for each entry.
class Table {
 public:
  /// Undefined if there is no entry yet.
  Expr& operator[](Expr e) {
    if (2 * (size_ + 1) > slots_.size()) grow();
    Slot& slot = slots_[place_of(e.id())];
    if (std::exchange(slot.id, e.id()) == 0) ++size_;
    return slot.value;
  }
  Expr at(Expr e) const { return e.is_literal() ? e : slots_[place_of(e.id())].value; }

 private:
  struct Slot {
    int id = 0;
    Expr value;
  };

  size_t place_of(int id) const {
    const size_t mask = slots_.size() - 1;
    size_t place = (static_cast<size_t>(id) * 0x9e3779b97f4a7c15U >> 32U) & mask;
    while (slots_[place].id != 0 && slots_[place].id != id) place = (place + 1) & mask;
    return place;
  }

  void grow() {
    constexpr size_t kFewestSlots = 32;
    const size_t slots = std::max(4 * slots_.size(), kFewestSlots);
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots))) {
      if (slot.id != 0) slots_[place_of(slot.id)] = slot;
    }
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

constexpr size_t kTypicalSize = 16;

/// Operands first. Does not look inside the expressions for which `is_leaf` holds. `seen` gets an
/// entry for each.
template <class IsLeaf>
Exprs post_order(std::span<const Expr> roots, IsLeaf is_leaf, Table& seen) {
  Exprs order;
  std::vector<std::pair<Expr, size_t>> stack;
  order.reserve(kTypicalSize);
  stack.reserve(kTypicalSize);
  const auto enter = [&](Expr e) {
    if (e.is_literal() || std::exchange(seen[e], e).defined()) return;
    stack.emplace_back(e, is_leaf(e) ? e.args().size() : 0);
  };
  for (Expr root : roots) {
    enter(root);
    while (!stack.empty()) {
      auto& [e, next] = stack.back();
      if (next < e.args().size()) {
        enter(e.arg(next++));
      } else {
        order.push_back(e);
        stack.pop_back();
      }
    }
  }
  return order;
}

bool never(Expr /*unused*/) { return false; }

Exprs replaced_args(Expr e, const Table& done) {
  return mapped(e.args(), [&](Expr arg) { return done.at(arg); });
}

Expr rebuilt(Expr e, const Table& done) {
  const bool is_same = std::ranges::all_of(e.args(), [&](Expr arg) { return done.at(arg) == arg; });
  return is_same ? e : with_args(e, replaced_args(e, done));
}

}  // namespace

Exprs subexpressions(const Exprs& roots) {
  Table seen;
  return post_order(roots, never, seen);
}

Exprs find_all(Expr root, Op op) {
  return filtered(subexpressions({root}), [&](Expr e) { return e.op() == op; });
}

bool depends_on(Expr e, Expr part) {
  if (e == part) return true;
  if (e.id() <= part.id()) return false;
  Table seen;
  return contains(
      post_order({&e, 1}, [&](Expr inner) { return inner.id() <= part.id(); }, seen), part);
}

bool depends_on_any(Expr e, const Exprs& parts) {
  return std::ranges::any_of(subexpressions({e}),
                             [&](Expr inner) { return contains(parts, inner); });
}

Exprs free_vars(Expr e) {
  Exprs vars;
  Exprs bound;
  for (Expr inner : subexpressions({e})) {
    if (inner.op() == Op::Var) vars.push_back(inner);
    if (inner.op() == Op::Reduce) append(bound, reduction_of(inner).axes);
  }
  std::erase_if(vars, [&](Expr var) { return contains(bound, var); });
  return vars;
}

int cost_of(Expr e) {
  int cost = 0;
  for (Expr inner : subexpressions({e})) {
    if (!inner.type().is_index()) cost += info(inner.op()).cost;
  }
  return cost;
}

Expr with_args(Expr e, Exprs args) {
  switch (e.op()) {
    case Op::Literal:
    case Op::Var:
    case Op::Operand:
    case Op::Lane:
    case Op::Worker: return e;
    case Op::Cast: return cast(e.type(), args[0]);
    case Op::Bitcast: return bitcast(e.dtype(), args[0]);
    case Op::Read: return read(tensor_of(e), {args.begin() + 2, args.end()}, args[0], args[1]);
    case Op::Reduce: return reduce(reduction_of(e, args));
    case Op::Checked: return checked_again(e, args);
    case Op::Load: return load(args[0], args[1], args[2], args[3]);
    case Op::Address: return address(args[0], args[1]);
    case Op::Shuffle: {
      const auto positions =
          mapped(std::span(args).subspan(2), [](Expr p) { return static_cast<int>(p.bits()); });
      return shuffle(args[0], args[1], positions);
    }
    case Op::Call:
      if (is_in_row(e)) return args[0].is_literal() ? args[0] : in_row(args[0], args[1].bits());
      return call(*e.context(), e.type(), e.name(), std::move(args));
    default: return apply(e.op(), std::move(args));
  }
}

Expr rewrite(Expr root, const std::function<Expr(Expr)>& rule) {
  if (root.is_literal()) return root;
  Table done;
  for (Expr e : post_order({&root, 1}, never, done)) {
    const Expr updated = rebuilt(e, done);
    // An expression that simplified to one of its operands has already been through the rule.
    const bool seen = updated != e && contains(replaced_args(e, done), updated);
    done[e] = updated.is_literal() || seen ? updated : rule(updated);
  }
  return done.at(root);
}

Expr substitute(Expr root, const Substitution& substitution) {
  if (root.is_literal() || substitution.empty()) return root;
  // Nothing that is older than all the replaced expressions can hold one.
  constexpr size_t kMostScanned = 32;
  int oldest = 0;
  if (substitution.size() <= kMostScanned)
    oldest = std::ranges::min(substitution | std::views::keys, {}, &Expr::id).id();
  if (root.id() < oldest) return root;
  const auto is_leaf = [&](Expr e) { return e.id() < oldest || substitution.contains(e); };
  Table done;
  for (Expr e : post_order({&root, 1}, is_leaf, done)) {
    if (e.id() < oldest) continue;
    const auto found = substitution.find(e);
    done[e] = found != substitution.end() ? found->second : rebuilt(e, done);
  }
  return done.at(root);
}

Expr substitute(Expr root, const Exprs& from, const Exprs& to) {
  ensure(from.size() == to.size(), "substituting {} values for {}", to.size(), from.size());
  Substitution substitution;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] != to[i]) substitution[from[i]] = to[i];
  }
  return substitute(root, substitution);
}

Expr simplify(Expr e) {
  if (e.is_literal()) return e;
  Table done;
  for (Expr inner : post_order({&e, 1}, never, done)) {
    done[inner] = is_var(inner, VarKind::Symbol) ? Polynomial(inner).expr()
                                                 : with_args(inner, replaced_args(inner, done));
  }
  return done.at(e);
}

}  // namespace plait::ir
