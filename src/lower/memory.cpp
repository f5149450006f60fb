// Memory is planned for each stretch of host code over which no symbol is bound. Within one,
// buffers whose lives do not overlap share a slot. Slots are assigned now, by liveness; their sizes
// and offsets are expressions, evaluated when the stretch starts. After the slots comes scratch
// memory for each worker, which every kernel divides among its own temporaries.
#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "lower/lower.hpp"
#include "lower/runtime_calls.hpp"
#include "target/cpu.hpp"

namespace plait::lower {

using namespace ir;

namespace {

constexpr Type kBytes = pointer_to(DType::U8);

Expr bytes_of(const Allocate& allocation) {
  return allocation.count * size_of(allocation.pointer.dtype());
}

/// A little more than it needs, so that buffers of one size do not all fall in the same cache sets.
Expr lines_of(const Allocate& allocation, int alignment = target::kCacheLine) {
  return (ceil_div(bytes_of(allocation), alignment) + 1) * (alignment / target::kCacheLine);
}

const Allocate* allocation_in(const Stmt& stmt, Allocate::Memory memory) {
  const auto* allocation = std::get_if<Allocate>(&stmt);
  return allocation != nullptr && allocation->memory == memory ? allocation : nullptr;
}

bool binds_symbol(const Stmt& stmt) {
  const Expr var = definition_of(stmt);
  return var.defined() && is_var(var, VarKind::Symbol);
}

/// Whether the blocks in a statement are planned apart from the stretch that it is in.
bool has_own_plan(const Stmt& stmt) {
  if (std::holds_alternative<Device>(stmt) || blocks_of(stmt).empty()) return false;
  bool found = binds_symbol(stmt);
  for (const Block* block : blocks_of(stmt)) {
    found |= std::ranges::any_of(*block, [](const Stmt& inner) {
      return allocation_in(inner, Allocate::Memory::Global) != nullptr ||
             allocation_in(inner, Allocate::Memory::Carried) != nullptr || binds_symbol(inner) ||
             has_own_plan(inner);
    });
  }
  return found;
}

/// For each pointer, the last statement of the block to use it, or another that may equal it.
std::unordered_map<Expr, size_t> last_uses(const Block& block) {
  std::unordered_map<Expr, size_t> last_use;
  for (size_t time = 0; time < block.size(); ++time) {
    for (Expr var : free_vars(Block{block[time]})) last_use[var] = time;
  }
  for (const Stmt& stmt : std::views::reverse(block)) {
    const auto* alias = std::get_if<Let>(&stmt);
    if (alias == nullptr || !alias->var.type().is_pointer()) continue;
    const size_t until = last_use[alias->var];
    for (Expr var : free_vars(alias->value)) last_use[var] = std::max(last_use[var], until);
  }
  return last_use;
}

Expr named(Block& block, Context& context, const char* name, Expr value) {
  if (value.is_literal()) return value;
  const Expr var = context.local(name, value.type());
  block.emplace_back(Let{var, value});
  return var;
}

/// Appends a check that the sizes of some allocations do not overflow. A product of sizes that are
/// each in range can, and would then ask for too little memory. So products are first taken in f64.
void require_countable(Block& block, const Exprs& sizes) {
  // More bytes than any memory has, and few enough that sums over slots and workers still fit.
  constexpr int64_t kTooLarge = int64_t{1} << 50;
  // Of the products that differ only in their literal factor, the largest stands for all.
  Exprs products;
  std::unordered_map<Expr, double> scales;
  for (Expr e : subexpressions(sizes)) {
    if (e.op() != Op::Mul || !e.type().is_index()) continue;
    if (const auto [low, high] = range_of(e); low > -kTooLarge && high < kTooLarge) continue;
    Expr product = 1.0;
    double scale = 1;
    for (Expr factor : e.args()) {
      if (factor.is_literal()) {
        scale *= std::abs(factor.real());
      } else {
        product = product * cast(DType::F64, factor);
      }
    }
    if (!scales.contains(product)) products.push_back(product);
    scales[product] = std::max(scales[product], scale);
  }
  if (products.empty()) return;
  Expr largest = 0.0;
  for (Expr product : products) largest = max(largest, abs(product) * scales[product]);
  const Expr fits = largest < static_cast<double>(kTooLarge);
  block.emplace_back(
      Check{fits, fits.context()->add_check(
                      "at these sizes, an intermediate tensor would be larger than any memory")});
}

/// The arena never takes memory back during a run, so code in a loop keeps what it was given, and
/// asks again only to grow.
class Reservations {
 public:
  explicit Reservations(Expr call) : runtime_{call}, context_(*call.context()) {}

  const RuntimeCalls& runtime() const { return runtime_; }
  /// To go at the start of the function.
  const Block& declarations() const { return declarations_; }

  Expr reserve(Block& block, Expr lines, bool in_loop) {
    if (in_loop) return grow(block, new_holding(), lines);
    const Expr memory =
        named(block, context_, "arena", runtime_(kBytes, "reserve", {lines * target::kCacheLine}));
    block.emplace_back(runtime_.succeeded());
    return memory;
  }

  /// Memory other than what the previous iteration got here.
  Expr alternate(Block& block, Expr lines) {
    require_countable(block, {lines});
    const Holding now = new_holding();
    const Holding last = new_holding();
    block.emplace_back(Assign{{now.memory, now.lines, last.memory, last.lines},
                              {last.memory, last.lines, now.memory, now.lines}});
    return grow(block, now, lines);
  }

 private:
  struct Holding {
    Expr memory;
    Expr lines;
  };

  Holding new_holding() {
    const Holding holding{context_.local("held", kBytes), context_.local("held_lines", kIndex)};
    declarations_.emplace_back(Let{holding.memory, runtime_.call, true});
    declarations_.emplace_back(Let{holding.lines, 0, true});
    return holding;
  }

  Expr grow(Block& block, const Holding& holding, Expr lines) {
    block.emplace_back(
        If{holding.lines < lines,
           {Assign{{holding.lines}, {max(lines, holding.lines * 2)}},
            Assign{{holding.memory},
                   {runtime_(kBytes, "reserve", {holding.lines * target::kCacheLine})}},
            runtime_.succeeded()}});
    return holding.memory;
  }

  RuntimeCalls runtime_;
  Context& context_;
  Block declarations_;
};

class Stretch {
 public:
  explicit Stretch(Context& context)
      : context_(context),
        scratch_(context.local("scratch", kBytes)),
        worker_lines_(context.local("worker_lines", kIndex)) {}

  bool needs_memory() const { return !slots_.empty() || !scratch_lines_.empty(); }

  /// The start of a slot for a buffer that lives from `time` to `until`.
  Expr place_buffer(Expr lines, size_t time, size_t until) {
    Slot& slot = free_slot(time, hinted(lines));
    add_unique(slot.lines, lines);
    slot.typical_lines = std::max(slot.typical_lines, hinted(lines));
    slot.busy_until = until;
    return slot.start;
  }

  /// Appends `stmt` to `block`, with the temporaries of any kernels in it placed. Each gets a
  /// pointer of its own from the host, so that its kernel knows it to be apart from the others.
  void place_temporaries(Block& block, Stmt stmt) {
    if (auto* region = std::get_if<Device>(&stmt)) {
      Expr lines = 0;
      for (Stmt& inner : region->body) {
        const Allocate* allocation = allocation_in(inner, Allocate::Memory::Worker);
        if (allocation == nullptr) continue;
        const Expr first =
            named(block, context_, "scratch", address(scratch_, lines * target::kCacheLine));
        lines = lines + lines_of(*allocation);
        inner = Let{allocation->pointer,
                    address(first, context_.worker() * worker_lines_ * target::kCacheLine)};
      }
      if (lines != Expr(0)) add_unique(scratch_lines_, lines);
    } else {
      for (Block* nested : blocks_of(stmt)) {
        for (Stmt& inner : std::exchange(*nested, {})) place_temporaries(*nested, std::move(inner));
      }
    }
    block.push_back(std::move(stmt));
  }

  /// The statements that start the stretch.
  Block opening(Reservations& reservations, bool in_loop) const {
    Block block;
    Exprs sizes = scratch_lines_;
    for (const Slot& slot : slots_) append(sizes, slot.lines);
    require_countable(block, sizes);

    Exprs starts{0};
    for (const Slot& slot : slots_)
      starts.push_back(named(block, context_, "line", starts.back() + largest(block, slot.lines)));
    block.emplace_back(Let{worker_lines_, largest(block, scratch_lines_)});
    const Expr lines =
        named(block, context_, "lines",
              starts.back() + worker_lines_ * reservations.runtime()(kIndex, "workers"));
    const Expr arena = reservations.reserve(block, lines, in_loop);
    for (size_t i = 0; i < slots_.size(); ++i)
      block.emplace_back(Let{slots_[i].start, address(arena, starts[i] * target::kCacheLine)});
    block.emplace_back(Let{scratch_, address(arena, starts.back() * target::kCacheLine)});
    return block;
  }

 private:
  struct Slot {
    Exprs lines;  ///< Of its tenants.
    int64_t typical_lines = 0;
    size_t busy_until = 0;
    Expr start;
  };

  /// The one that has to grow least; between equals, the smallest.
  Slot& free_slot(size_t time, int64_t lines) {
    Slot* best = nullptr;
    const auto misfit = [&](const Slot& slot) {
      return std::pair(std::max<int64_t>(lines - slot.typical_lines, 0), slot.typical_lines);
    };
    for (Slot& slot : slots_) {
      if (slot.busy_until < time && (best == nullptr || misfit(slot) < misfit(*best))) best = &slot;
    }
    return best != nullptr ? *best
                           : slots_.emplace_back(Slot{.start = context_.local("slot", kBytes)});
  }

  Expr largest(Block& block, const Exprs& sizes) const {
    Expr most = 0;
    for (Expr size : sizes) most = max(most, size);
    return named(block, context_, "lines", most);
  }

  Context& context_;
  Expr scratch_;
  Expr worker_lines_;
  std::vector<Slot> slots_;
  Exprs scratch_lines_;  ///< What each kernel needs per worker.
};

void plan(Block& block, Reservations& reservations, int alignment, bool in_loop) {
  Context& context = *reservations.runtime().call.context();
  std::unordered_map<Expr, size_t> last_use = last_uses(block);
  Block planned;
  std::optional<Stretch> stretch(context);
  // Its memory is reserved as late as possible, when every fact about its sizes has been checked.
  size_t start = 0;
  const auto close_stretch = [&] {
    if (!stretch->needs_memory()) return;
    const Block opening = stretch->opening(reservations, in_loop);
    planned.insert(planned.begin() + static_cast<ptrdiff_t>(start), opening.begin(), opening.end());
    stretch.emplace(context);
  };

  for (size_t time = 0; time < block.size(); ++time) {
    Stmt& stmt = block[time];
    if (binds_symbol(stmt) && std::holds_alternative<Let>(stmt)) close_stretch();
    if (!stretch->needs_memory()) start = planned.size();
    if (const Allocate* buffer = allocation_in(stmt, Allocate::Memory::Global)) {
      planned.emplace_back(
          Let{buffer->pointer, stretch->place_buffer(lines_of(*buffer, alignment), time,
                                                     std::max(last_use[buffer->pointer], time))});
    } else if (const Allocate* state = allocation_in(stmt, Allocate::Memory::Carried)) {
      const Expr memory = reservations.alternate(planned, lines_of(*state, alignment));
      planned.emplace_back(Let{state->pointer, memory});
    } else if (has_own_plan(stmt)) {
      for (Block* inner : blocks_of(stmt))
        plan(*inner, reservations, alignment, in_loop || std::holds_alternative<For>(stmt));
      planned.push_back(std::move(stmt));
    } else {
      stretch->place_temporaries(planned, std::move(stmt));
    }
  }
  close_stretch();
  block = std::move(planned);
}

/// Appends to `block` a reservation for each of a kernel's temporaries, with a part for each
/// worker.
void reserve_temporaries(Block& block, Device& region, const RuntimeCalls& runtime) {
  Context& context = *runtime.call.context();
  for (Stmt& stmt : region.body) {
    const Allocate* temporary = allocation_in(stmt, Allocate::Memory::Worker);
    if (temporary == nullptr) continue;
    const Expr bytes = ceil_div(bytes_of(*temporary), target::kCacheLine) * target::kCacheLine;
    require_countable(block, {bytes});
    const Expr first = named(block, context, "scratch",
                             runtime(kBytes, "reserve", {bytes * runtime(kIndex, "workers")}));
    block.emplace_back(runtime.succeeded());
    stmt = Let{temporary->pointer, address(first, context.worker() * bytes)};
  }
}

void reserve_each(Block& block, const RuntimeCalls& runtime) {
  for (Stmt& stmt : std::exchange(block, {})) {
    if (auto* region = std::get_if<Device>(&stmt)) reserve_temporaries(block, *region, runtime);
    const Allocate* buffer = allocation_in(stmt, Allocate::Memory::Global);
    if (buffer == nullptr) buffer = allocation_in(stmt, Allocate::Memory::Carried);
    if (buffer == nullptr) {
      for (Block* inner : blocks_of(stmt)) reserve_each(*inner, runtime);
      block.push_back(std::move(stmt));
      continue;
    }
    require_countable(block, {bytes_of(*buffer)});
    block.emplace_back(Let{buffer->pointer, runtime(kBytes, "reserve", {bytes_of(*buffer)})});
    block.emplace_back(runtime.succeeded());
  }
}

}  // namespace

void plan_memory(Function& mixed, Placement placement) {
  if (placement == Placement::Apart) {
    reserve_each(mixed.body, {mixed.params[0]});
    return;
  }
  Reservations reservations(mixed.params[0]);
  plan(mixed.body, reservations, alignment_of(placement), false);
  mixed.body.insert(mixed.body.begin(), reservations.declarations().begin(),
                    reservations.declarations().end());
}

}  // namespace plait::lower
