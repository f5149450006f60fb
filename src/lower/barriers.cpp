// Finds how widely threads agree on each value, and so on each branch. A mutable variable can lose
// agreement at a later statement of a loop, so the kernel is gone through until nothing changes.
#include "lower/barriers.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/builtin.hpp"
#include "ir/device_function.hpp"
#include "ir/traverse.hpp"

namespace plait::lower {

using namespace ir;

namespace {

/// The least unit of threads between which a value may differ.
enum class Differs : uint8_t { ByGroup, BySubgroup, ByThread };

class Agreement {
 public:
  Agreement(const Function& kernel, const target::Gpu& gpu)
      : kernel_(kernel), members_(thread_loops(kernel).members), subgroup_(gpu.subgroup) {
    vars_[members_.var] = Differs::ByThread;
    threads_.insert(members_.var);
  }

  void verify() {
    while (std::exchange(changed_, false)) visit(members_.body, Differs::ByGroup);
  }

 private:
  /// `control` is how the threads differ on whether they run the block.
  void visit(const Block& block, Differs control) {
    for (const Stmt& stmt : block) {
      const Differs operands = of(uses_of(stmt));
      require_agreement(stmt, control);
      if (const auto* assign = std::get_if<Assign>(&stmt)) {
        for (size_t i = 0; i < assign->vars.size(); ++i)
          raise(assign->vars[i], std::max(control, of({assign->values[i]})));
      } else if (const Expr var = definition_of(stmt); var.defined()) {
        const bool is_private = std::holds_alternative<Atomic>(stmt) ||
                                (std::holds_alternative<Allocate>(stmt) &&
                                 std::get<Allocate>(stmt).memory == Allocate::Memory::Stack);
        raise(var, is_private ? Differs::ByThread : operands);
        const auto* let = std::get_if<Let>(&stmt);
        if (let != nullptr && !let->is_mutable && threads_.contains(let->value))
          threads_.insert(var);
      }
      for (const Block* inner : blocks_of(stmt)) visit(*inner, std::max(control, operands));
    }
  }

  void require_agreement(const Stmt& stmt, Differs control) const {
    ensure(!std::holds_alternative<Barrier>(stmt) || control == Differs::ByGroup,
           "{} has a barrier that only some threads of a group may reach", kernel_.name);
    const Exprs uses = uses_of(stmt);
    for (const Expr e : subexpressions(uses)) {
      if (e.op() != Op::Call || acts_alone(builtin_of(e))) continue;
      ensure(control != Differs::ByThread,
             "{} has a {} that only some threads of a subgroup may reach", kernel_.name, e.name());
      ensure(subgroup_ > 1 && members_.end.bits() % subgroup_ == 0,
             "{} has a {}, but its {} threads are not whole subgroups of {}", kernel_.name,
             e.name(), members_.end.bits(), subgroup_);
    }
  }

  void raise(Expr var, Differs differs) {
    if (differs <= vars_[var]) return;
    vars_[var] = differs;
    changed_ = true;
  }

  /// Whether `e` depends on the thread only through which subgroup it is in.
  bool numbers_subgroups(Expr e) const {
    if (e.args().size() != 2 || !e.arg(0).type().is_index()) return false;
    const auto is_multiple = [&](Expr count, int less) {
      return count.is_literal() && count.bits() >= 0 && (count.bits() + less) % subgroup_ == 0;
    };
    if (threads_.contains(e.arg(0))) {
      if (e.op() == Op::FloorDiv || e.op() == Op::Lt) return is_multiple(e.arg(1), 0);
      return e.op() == Op::Le && is_multiple(e.arg(1), 1);
    }
    if (!threads_.contains(e.arg(1))) return false;
    return (e.op() == Op::Le && is_multiple(e.arg(0), 0)) ||
           (e.op() == Op::Lt && is_multiple(e.arg(0), 1));
  }

  Differs of(const Exprs& roots) {
    std::unordered_map<Expr, Differs> found;
    Differs most = Differs::ByGroup;
    for (const Expr e : subexpressions(roots)) {
      Differs differs = e.op() == Op::Var ? vars_[e] : Differs::ByGroup;
      for (const Expr arg : e.args()) differs = std::max(differs, found[arg]);
      found[e] = numbers_subgroups(e) ? Differs::BySubgroup : differs;
    }
    for (const Expr root : roots) most = std::max(most, found[root]);
    return most;
  }

  const Function& kernel_;
  const For& members_;
  int subgroup_;
  /// The variables that hold the thread's number.
  std::unordered_set<Expr> threads_;
  std::unordered_map<Expr, Differs> vars_;
  bool changed_ = true;
};

}  // namespace

void verify_cooperation(const Function& kernel, const target::Gpu& gpu) {
  const Expr threads = thread_loops(kernel).members.end;
  ensure(threads.is_literal() && threads.bits() >= 1 && threads.bits() <= target::kGroupThreads,
         "a group of {} must have from 1 to {} threads", kernel.name, target::kGroupThreads);
  ensure(shared_bytes(kernel) <= gpu.shared_bytes, "{} takes {} bytes of shared memory; {} has {}",
         kernel.name, shared_bytes(kernel), gpu.name, gpu.shared_bytes);
  Agreement(kernel, gpu).verify();
}

}  // namespace plait::lower
