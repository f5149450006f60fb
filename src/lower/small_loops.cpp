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
#include "target/gpu.hpp"

namespace plait::lower {

using namespace ir;

namespace {

/// The iterations of one launch, after which a run can be stopped. They take a few milliseconds.
constexpr int64_t kIterationsAtOnce = 1024;

class Conversion {
 public:
  Conversion(const For& loop, const RuntimeCalls& runtime, Worker worker)
      : loop_(loop), runtime_(runtime), context_(*loop.var.context()), varying_{loop.var} {
    if (worker == Worker::Group)
      member_ = context_.local("thread", kIndex, 0, target::kGroupThreads);
  }

  std::optional<Block> run(int region) {
    const Block body = converted(loop_.body, true);
    if (!is_possible_) return std::nullopt;
    Block block = std::move(before_);
    const Expr launches = ceil_div(loop_.end, kIterationsAtOnce);
    For host{.var = context_.local("launch", kIndex, 0, launches), .begin = 0, .end = launches};
    const Expr first = host.var * kIterationsAtOnce;
    // With nothing to report, the host need not wait for a GPU.
    if (!loop_.proceed.defined() && checks_.empty()) {
      host.body = {Device{kernel({iterations_from(first, body)}, first), region}};
      append(block, Block{std::move(host), left_by(loop_.end - 1)});
      return Block{If{loop_.end > 0, std::move(block)}};
    }

    const Expr report = context_.local("report", pointer_to(DType::I64));
    const Expr goes_on = context_.local("proceed", DType::Bool);
    const auto reported = [&](int position) {
      return runtime_(kIndex, "read", {report, position});
    };
    host.body = {Device{kernel(until_stopped(first, body, report), first), region},
                 Assign{{goes_on}, {ne(reported(kProceeds), 0)}}};
    host.proceed = goes_on;
    const Expr last = context_.local("last", kIndex);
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

  For iterations_from(Expr first, Block body) const {
    return {loop_.var, first, min(first + kIterationsAtOnce, loop_.end), std::move(body)};
  }

  /// It stops before an iteration that fails a check, and leaves the host to report that.
  Block until_stopped(Expr first, const Block& body, Expr report) const {
    // What the checks say of the iteration is assumed of it, but not of this copy.
    const Expr unchecked = context_.local("next", kIndex);
    const Expr passes = context_.local("passes", DType::Bool);
    Expr holds = boolean(true);
    for (const Check& check : checks_) holds = holds & at(unchecked, check.condition);
    const Expr reports = member_.defined() ? eq(member_, 0) : boolean(true);
    For iterations = iterations_from(
        first, {Let{unchecked, loop_.var}, Assign{{passes}, {holds}}, If{passes, body},
                Store{report, int{kLast}, cast(DType::I64, unchecked), reports}});
    // The next iteration overwrites what says whether there is to be one.
    if (member_.defined()) iterations.body.emplace_back(Barrier{});
    const Expr proceeds = loop_.proceed.defined() ? loop_.proceed & passes : passes;
    iterations.proceed = proceeds;
    return {Let{passes, boolean(true), true}, std::move(iterations),
            Store{report, int{kProceeds}, cast(DType::I64, proceeds), reports}};
  }

  /// One task, which has its own copies of the host's variables.
  Block kernel(Block work, Expr first) const {
    work.insert(work.begin(), If{first > 0, {left_by(first - 1)}});
    Exprs variables = left_.vars;
    if (loop_.proceed.defined()) variables.push_back(loop_.proceed);
    Substitution own;
    Block all;
    for (const Expr var : variables)
      all.emplace_back(Let{own[var] = context_.local(var.name(), var.type()), var, true});
    transform_exprs(work, [&](Expr e) { return substitute(e, own); });
    append(all, work);
    if (member_.defined())
      all = {For{member_, 0, target::kGroupThreads, std::move(all), For::Kind::Member}};
    Block region = scratch_;
    region.emplace_back(
        For{context_.local("task", kIndex, 0, 1), 0, 1, std::move(all), For::Kind::Thread});
    return region;
  }

  bool is_invariant(Expr e) const { return !depends_on_any(e, varying_); }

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
                     [&](const Evaluate& s) { convert(block, s); },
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

  /// A GPU's kernels need aligned pointers, so the host may copy a slice into its stack.
  void convert(Block& block, const Evaluate& effect) {
    const Expr call = effect.call;
    is_possible_ &= member_.defined() && call.name() == "plait_rt_copy";
    if (!is_possible_) return;
    const Expr count = call.arg(3) / size_of(call.arg(1).dtype());
    const Expr rounds = ceil_div(count, target::kGroupThreads);
    const Expr round = context_.local("round", kIndex, 0, rounds);
    const Expr at = round * target::kGroupThreads + member_;
    append(block, Block{For{round,
                            0,
                            rounds,
                            {If{at < count, {Store{call.arg(1), at, load(call.arg(2), at)}}}}},
                        Barrier{}});
  }

  void take_in_turn(For& tasks) {
    tasks.kind = For::Kind::Serial;
    if (!member_.defined()) return;
    For members = std::get<For>(std::move(tasks.body.front()));
    is_possible_ &= members.end == Expr(target::kGroupThreads);
    tasks.body = {Let{members.var, member_}};
    append(tasks.body, members.body);
    tasks.body.emplace_back(Barrier{});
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
      if (auto* tasks = std::get_if<For>(&stmt)) take_in_turn(*tasks);
      scope.then.push_back(std::move(stmt));
    }
    block.emplace_back(std::move(scope));
  }

  const For& loop_;
  const RuntimeCalls& runtime_;
  Context& context_;
  Expr member_;  ///< The thread within a GPU's group; undefined on a CPU.
  bool is_possible_ = true;
  Block before_;
  Block scratch_;
  std::vector<Check> checks_;  ///< Those that depend on the iteration.
  Exprs varying_;
  Substitution defined_;  ///< The body's variables, in terms of the iteration.
  Assign left_;
};

}  // namespace

std::optional<Block> in_one_kernel(const For& loop, const RuntimeCalls& runtime, int region,
                                   Worker worker) {
  return Conversion(loop, runtime, worker).run(region);
}

}  // namespace plait::lower
