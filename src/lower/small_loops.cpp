// All that the host does in an iteration is moved out or made part of the kernel: checks and
// allocations go before the loop, and the two buffers of a state are the halves of one. What an
// iteration leaves in the host's variables then follows from its number, so the kernel only has to
// say which was the last.
#include "lower/small_loops.hpp"

#include <algorithm>
#include <utility>

#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "target/cpu.hpp"

namespace plait::lower {

using namespace ir;

namespace {

/// The iterations of one launch, after which a run can be stopped. They take a few milliseconds.
constexpr int64_t kIterationsAtOnce = 1024;

class Conversion {
 public:
  Conversion(const For& loop, const RuntimeCalls& runtime)
      : loop_(loop), runtime_(runtime), context_(*loop.var.context()), varying_{loop.var} {}

  std::optional<Block> run(int region) {
    const Block body = converted(loop_.body, true);
    if (!is_possible_) return std::nullopt;
    const Expr report = context_.local("report", pointer_to(DType::I64));
    const Expr goes_on = context_.local("proceed", DType::Bool);
    const auto reported = [&](int position) {
      return runtime_(kIndex, "read", {report, position});
    };

    const Expr launches = ceil_div(loop_.end, kIterationsAtOnce);
    For host{.var = context_.local("launch", kIndex, 0, launches), .begin = 0, .end = launches};
    host.body = {Device{kernel(body, host.var * kIterationsAtOnce, report), region},
                 Assign{{goes_on}, {ne(reported(kProceeds), 0)}}};
    host.proceed = goes_on;
    const Expr last = context_.local("last", kIndex);
    Block block = std::move(before_);
    append(block,
           Block{Allocate{report, 2, Allocate::Memory::Global}, Let{goes_on, boolean(true), true},
                 std::move(host), Let{last, reported(kLast)}, left_by(last)});
    for (const Check& check : checks_) {
      block.emplace_back(Check{at(last, check.condition), check.check, at(last, check.found),
                               at(last, check.limit)});
    }
    return Block{If{loop_.end > 0, std::move(block)}};
  }

 private:
  enum Report : uint8_t { kLast, kProceeds };

  Expr at(Expr iteration, Expr e) const { return substitute(e, {{loop_.var, iteration}}); }

  /// The variables' values after an iteration.
  Assign left_by(Expr iteration) const {
    return {left_.vars, mapped(left_.values, [&](Expr e) { return at(iteration, e); })};
  }

  /// It stops before an iteration that fails a check, and leaves the host to report that.
  Block kernel(const Block& body, Expr first, Expr report) const {
    // What the checks say of the iteration is assumed of it, but not of this copy.
    const Expr unchecked = context_.local("next", kIndex);
    const Expr passes = context_.local("passes", DType::Bool);
    Expr holds = boolean(true);
    for (const Check& check : checks_) holds = holds & at(unchecked, check.condition);
    const Expr proceeds = loop_.proceed.defined() ? loop_.proceed & passes : passes;
    For iterations{.var = loop_.var,
                   .begin = first,
                   .end = min(first + kIterationsAtOnce, loop_.end),
                   .body = {Let{unchecked, loop_.var}, Assign{{passes}, {holds}}, If{passes, body},
                            Store{report, int{kLast}, cast(DType::I64, unchecked)}},
                   .proceed = proceeds};
    Block work{Let{passes, boolean(true), true}, If{first > 0, {left_by(first - 1)}},
               std::move(iterations), Store{report, int{kProceeds}, cast(DType::I64, proceeds)}};

    Exprs variables = left_.vars;
    if (loop_.proceed.defined()) variables.push_back(loop_.proceed);
    Substitution own;
    For task{.var = context_.local("task", kIndex, 0, 1), .begin = 0, .end = 1};
    task.kind = For::Kind::Thread;
    for (const Expr var : variables)
      task.body.emplace_back(Let{own[var] = context_.local(var.name(), var.type()), var, true});
    transform_exprs(work, [&](Expr e) { return substitute(e, own); });
    append(task.body, work);
    Block region = scratch_;
    region.emplace_back(std::move(task));
    return region;
  }

  bool is_invariant(Expr e) const { return !depends_on_any(e, varying_); }

  /// On a CPU, the host and a kernel read the same memory.
  Expr without_calls(Expr value) {
    return rewrite(value, [&](Expr e) {
      if (e.op() != Op::Call) return e;
      if (e.name() == "plait_rt_read") return cast(kIndex, load(e.arg(1), e.arg(2)));
      // A state that is updated in place is copied to its buffer by the first iteration.
      if (e.name() == "plait_rt_is_same") return min(loop_.var, 1);
      is_possible_ = false;
      return e;
    });
  }

  Block converted(const Block& host, bool is_outermost) {
    Block block;
    for (const Stmt& stmt : host) {
      std::visit(
          Overloaded{[&](const Let& s) { convert(block, s); },
                     [&](const Assign& s) { convert(block, s, is_outermost); },
                     [&](const Allocate& s) { convert(block, s); },
                     [&](const Check& s) { convert(s, is_outermost); },
                     [&](const Device& s) { convert(block, s); },
                     [&](const If& s) {
                       block.emplace_back(If{without_calls(s.condition), converted(s.then, false),
                                             converted(s.otherwise, false)});
                     },
                     [&](const auto&) { is_possible_ = false; }},
          stmt.base());
    }
    return block;
  }

  void convert(Block& block, const Let& let) {
    is_possible_ &= !let.is_mutable && !is_var(let.var, VarKind::Symbol);
    const Expr value = without_calls(let.value);
    defined_[let.var] = substitute(value, defined_);
    varying_.push_back(let.var);
    block.emplace_back(Let{let.var, value});
  }

  void convert(Block& block, const Assign& assign, bool is_outermost) {
    const Exprs values = mapped(assign.values, [&](Expr e) { return without_calls(e); });
    for (size_t i = 0; i < values.size(); ++i) {
      if (assign.vars[i] == loop_.proceed) continue;
      left_.vars.push_back(assign.vars[i]);
      left_.values.push_back(substitute(values[i], defined_));
    }
    is_possible_ &= is_outermost && std::ranges::none_of(left_.values, [&](Expr e) {
                      return depends_on_any(e, left_.vars);
                    });
    block.emplace_back(Assign{assign.vars, values});
  }

  void convert(Block& block, const Allocate& allocation) {
    is_possible_ &= is_invariant(allocation.count);
    if (allocation.memory != Allocate::Memory::Carried) {
      before_.emplace_back(allocation);
      return;
    }
    const int in_line = target::kCacheLine / size_of(allocation.pointer.dtype());
    const Expr half = ceil_div(allocation.count, in_line) * in_line;
    const Expr both = context_.local("states", allocation.pointer.type());
    before_.emplace_back(Allocate{both, 2 * half, Allocate::Memory::Carried});
    convert(block, Let{allocation.pointer, address(both, loop_.var % 2 * half)});
  }

  void convert(const Check& check, bool is_outermost) {
    if (check.check == Check::kAlreadyReported) return;
    is_possible_ &=
        is_outermost &&
        !depends_on_any(check.condition, std::vector(varying_.begin() + 1, varying_.end()));
    if (is_invariant(check.condition)) {
      before_.emplace_back(check);
    } else {
      checks_.push_back(check);
    }
  }

  void convert(Block& block, const Device& region) {
    // Kernels that are alike have the same variables, so each needs a scope.
    If scope{.condition = boolean(true)};
    for (Stmt stmt : region.body) {
      const auto* allocation = std::get_if<Allocate>(&stmt);
      if (allocation != nullptr && allocation->memory == Allocate::Memory::Worker) {
        is_possible_ &= is_invariant(allocation->count);
        const auto is_same = [&](const Stmt& s) { return definition_of(s) == allocation->pointer; };
        if (std::ranges::none_of(scratch_, is_same)) scratch_.push_back(stmt);
        continue;
      }
      if (auto* tasks = std::get_if<For>(&stmt)) tasks->kind = For::Kind::Serial;
      scope.then.push_back(std::move(stmt));
    }
    block.emplace_back(std::move(scope));
  }

  const For& loop_;
  const RuntimeCalls& runtime_;
  Context& context_;
  bool is_possible_ = true;
  Block before_;
  Block scratch_;
  std::vector<Check> checks_;  ///< Those that depend on the iteration.
  Exprs varying_;
  Substitution defined_;  ///< The body's variables, in terms of the iteration.
  Assign left_;
};

}  // namespace

std::optional<Block> in_one_kernel(const For& loop, const RuntimeCalls& runtime, int region) {
  return Conversion(loop, runtime).run(region);
}

}  // namespace plait::lower
