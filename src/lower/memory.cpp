// Buffers whose lives do not overlap share a slot. Slots are assigned now, by liveness; their sizes
// and offsets are expressions, evaluated once the symbols are bound. After the slots comes scratch
// memory for each worker, which every kernel divides among its own temporaries.
#include <algorithm>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "lower/lower.hpp"
#include "target/cpu.hpp"

namespace plait::lower {

using namespace ir;

namespace {

/// A line more than it needs, so that buffers of one size do not all fall in the same cache sets.
Expr lines_of(const Allocate& allocation) {
  return ceil_div(allocation.count * size_of(allocation.pointer.dtype()), target::kCacheLine) + 1;
}

const Allocate* allocation_in(const Stmt& stmt, Allocate::Memory memory) {
  const auto* allocation = std::get_if<Allocate>(&stmt);
  return allocation != nullptr && allocation->memory == memory ? allocation : nullptr;
}

struct Slot {
  Exprs lines;  ///< Of its tenants.
  int64_t typical_lines = 0;
  size_t busy_until = 0;
  Expr start;
};

class Planner {
 public:
  explicit Planner(Function& mixed)
      : body_(mixed.body),
        call_(mixed.params[0]),
        context_(*call_.context()),
        scratch_(context_.local("scratch", pointer_to(DType::U8))),
        worker_lines_(context_.local("worker_lines", kIndex)) {}

  void run() {
    // The region starts after the last check, where every size is known to be sound.
    const auto start = std::find_if(body_.rbegin(), body_.rend(),
                                    [](const Stmt& s) { return std::holds_alternative<Check>(s); })
                           .base() -
                       body_.begin();
    assign_slots();
    place_temporaries(body_);
    const Block reservation = reserve();
    body_.insert(body_.begin() + start, reservation.begin(), reservation.end());
  }

 private:
  void assign_slots() {
    std::unordered_map<Expr, size_t> last_use;
    for (size_t time = 0; time < body_.size(); ++time) {
      for (Expr var : free_vars(Block{body_[time]})) last_use[var] = time;
    }
    for (size_t time = 0; time < body_.size(); ++time) {
      const Allocate* allocation = allocation_in(body_[time], Allocate::Memory::Global);
      if (allocation == nullptr) continue;
      const Expr lines = lines_of(*allocation);
      Slot& slot = free_slot(time, hinted(lines));
      add_unique(slot.lines, lines);
      slot.typical_lines = std::max(slot.typical_lines, hinted(lines));
      slot.busy_until = std::max(last_use[allocation->pointer], time);
      body_[time] = Let{allocation->pointer, slot.start};
    }
  }

  /// The one that has to grow least; between equals, the smallest.
  Slot& free_slot(size_t time, int64_t lines) {
    Slot* best = nullptr;
    const auto misfit = [&](const Slot& slot) {
      return std::pair(std::max<int64_t>(lines - slot.typical_lines, 0), slot.typical_lines);
    };
    for (Slot& slot : slots_) {
      if (slot.busy_until < time && (best == nullptr || misfit(slot) < misfit(*best))) best = &slot;
    }
    return best != nullptr
               ? *best
               : slots_.emplace_back(Slot{.start = context_.local("slot", pointer_to(DType::U8))});
  }

  /// Each temporary gets a pointer of its own from the host, so that kernels know them to be apart.
  void place_temporaries(Block& host) {
    Block placed;
    for (Stmt& stmt : host) {
      if (auto* region = std::get_if<Device>(&stmt)) {
        Expr lines = 0;
        for (Stmt& inner : region->body) {
          const Allocate* allocation = allocation_in(inner, Allocate::Memory::Worker);
          if (allocation == nullptr) continue;
          const Expr first = context_.local("scratch", pointer_to(DType::U8));
          placed.emplace_back(Let{first, address(scratch_, lines * target::kCacheLine)});
          lines = lines + lines_of(*allocation);
          inner = Let{allocation->pointer,
                      address(first, context_.worker() * worker_lines_ * target::kCacheLine)};
        }
        add_unique(scratch_lines_, lines);
      } else {
        for (Block* inner : blocks_of(stmt)) place_temporaries(*inner);
      }
      placed.push_back(std::move(stmt));
    }
    host = std::move(placed);
  }

  Expr named(Block& block, const char* name, Expr value) {
    if (value.is_literal()) return value;
    const Expr var = context_.local(name, value.type());
    block.emplace_back(Let{var, value});
    return var;
  }

  Expr largest(Block& block, const Exprs& sizes) {
    Expr most = 0;
    for (Expr size : sizes) most = max(most, size);
    return named(block, "lines", most);
  }

  Block reserve() {
    Block block;
    Exprs starts{0};
    for (const Slot& slot : slots_)
      starts.push_back(named(block, "line", starts.back() + largest(block, slot.lines)));
    block.emplace_back(Let{worker_lines_, largest(block, scratch_lines_)});
    const Expr lines =
        starts.back() + worker_lines_ * call(context_, kIndex, "plait_rt_workers", {call_});
    const Expr arena = named(block, "arena",
                             call(context_, pointer_to(DType::U8), "plait_rt_reserve",
                                  {call_, lines * target::kCacheLine}));
    block.emplace_back(
        Check{eq(call(context_, kIndex, "plait_rt_status", {call_}), 0), Check::kAlreadyReported});
    for (size_t i = 0; i < slots_.size(); ++i)
      block.emplace_back(Let{slots_[i].start, address(arena, starts[i] * target::kCacheLine)});
    block.emplace_back(Let{scratch_, address(arena, starts.back() * target::kCacheLine)});
    return block;
  }

  Block& body_;
  Expr call_;
  Context& context_;
  Expr scratch_;
  Expr worker_lines_;
  std::vector<Slot> slots_;
  Exprs scratch_lines_;  ///< What each kernel needs per worker.
};

}  // namespace

void plan_memory(Function& mixed) { Planner(mixed).run(); }

}  // namespace plait::lower
