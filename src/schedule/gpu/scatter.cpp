// Scatters: a thread takes each element of the values, and the ways differ in how they settle
// updates of one row.
//
// - If the order of updates cannot show, or may, they are atomic. Where the base is small and much
//   updated, each group gathers its share in shared memory first.
// - If updates are few, the last one of each row looks through them all, and applies its row's.
// - To replace, the updates bid for their rows with their numbers, and the highest is written.
// - Otherwise the updates are sorted by row, stably, and a scan that restarts at each row folds
//   them. Its brackets depend only on the rows, so every run gives the same bits.
#include "schedule/gpu/scatter.hpp"

#include "ir/algebra.hpp"
#include "schedule/gpu/counting.hpp"
#include "schedule/gpu/scan.hpp"
#include "schedule/gpu/sort.hpp"
#include "target/atomics.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

class ScatterWriter {
 public:
  ScatterWriter(Writer& out, const Scatter& scatter, const ScatterMemory& memory)
      : out_(out),
        memory_(memory),
        op_(scatter.op),
        updates_(scatter.updates),
        width_(scatter.width),
        elements_(updates_ * width_),
        dtype_(memory.base.dtype()) {}

  void write() {
    if (allows_atomics()) {
      // No group has a copy unless each of its threads has several updates.
      const Expr copies =
          elements_ / (max(memory_.base_elements, kGroupThreads) * out_.tuning().updates_per_copy);
      const Expr is_small = memory_.base_elements <= most_copied();
      out_.when(
          boolean(!yields_previous()) & is_small & (copies >= 1), [&] { by_copies(copies); },
          [&] { by_atomics(); });
    } else {
      out_.when(
          updates_ <= out_.tuning().most_searched_updates, [&] { by_searching(); },
          [&] { op_ ? by_sorting() : by_bidding(); });
    }
  }

 private:
  /// One element of the values.
  struct Update {
    Expr number;
    Expr column;
    Expr row;
  };
  using Body = std::function<void(const Update&)>;

  /// The elements of the base that a group may have a copy of.
  int most_copied() const { return out_.tuning().most_copy_bytes / size_of(dtype_); }
  bool yields_previous() const { return memory_.previous.defined(); }

  bool allows_atomics() const {
    if (!op_) return false;
    const target::Gpu& gpu = out_.gpu();
    return !(order_shows(*op_, dtype_, yields_previous()) && gpu.policy.deterministic) &&
           (gpu.has_wide_atomics || size_of(dtype_) < 8) &&
           target::atomic_method(atomics_of(gpu.dialect), info(*op_).name, dtype_) !=
               target::AtomicMethod::Unsupported;
  }

  void by_atomics() {
    for_each_update([&](const Update& update) {
      const Expr held = yields_previous() ? out_.context().local("held", dtype_) : Expr();
      out_.add(Atomic{*op_, memory_.base, target_of(update), value_of(update), held});
      if (yields_previous()) out_.store(memory_.previous, source_of(update), held);
    });
  }

  void by_copies(Expr wanted) {
    const Expr size = memory_.base_elements;
    const Expr groups =
        at_least(out_, "groups", min(wanted, out_.gpu().units * out_.tuning().resident_groups), 1);
    const auto shared_out = [&](Expr count, Expr first, Expr stride, const Writer::IndexedCode& f) {
      out_.repeat(ceil_div(count, stride),
                  [&](Expr turn) { out_.within("element", turn * stride + first, count, f); });
    };
    out_.kernel(groups, kGroupThreads, [&] {
      const auto room = static_cast<int>(size.integer().value_or(most_copied()));
      // An atomic update of a narrow element swaps the whole word.
      const Expr copy = out_.shared("copy", dtype_, (room + 3) / 4 * 4);
      shared_out(size, out_.thread(), kGroupThreads,
                 [&](Expr i) { out_.store(copy, i, blank_for(*op_, dtype_)); });
      out_.barrier();
      const Expr first = out_.group() * kGroupThreads + out_.thread();
      shared_out(elements_, first, groups * kGroupThreads, [&](Expr element) {
        visit(element, [&](const Update& update) {
          out_.add(Atomic{*op_, copy, target_of(update), value_of(update)});
        });
      });
      out_.barrier();
      shared_out(size, out_.thread(), kGroupThreads,
                 [&](Expr i) { out_.add(Atomic{joining(*op_), memory_.base, i, load(copy, i)}); });
    });
  }

  void by_searching() {
    for_each_update([&](const Update& update) {
      const auto is_rival = [&](Expr other) { return eq(row_of(other), update.row); };
      const Expr is_last = out_.variable("is_last", boolean(true));
      out_.loop(update.number + 1, updates_,
                [&](Expr later) { out_.add(Assign{{is_last}, {is_last & !is_rival(later)}}); });
      out_.when(is_last, [&] {
        if (!op_) return out_.store(memory_.base, target_of(update), value_of(update));
        const Expr held = out_.variable("held", load(memory_.base, target_of(update)));
        out_.repeat(update.number + 1, [&](Expr number) {
          out_.when(is_rival(number), [&] {
            const Update rival{number, update.column, update.row};
            if (yields_previous()) out_.store(memory_.previous, source_of(rival), held);
            out_.add(Assign{{held}, {apply(*op_, {held, value_of(rival)})}});
          });
        });
        out_.store(memory_.base, target_of(update), held);
      });
    });
  }

  void by_bidding() {
    require_short(out_, updates_, "a GPU scatters at most {limit} rows, but there are {found}");
    const Expr height = memory_.base_elements / max(width_, 1);
    const Expr bids = out_.global(
        "bids", DType::I32, select(updates_ > out_.tuning().most_searched_updates, height, 0));
    const auto bid = [&](Op op, const std::function<Expr(Expr number)>& amount) {
      thread_for_each(out_, "update", updates_, [&](Expr number) {
        const Expr row = out_.let("row", row_of(number));
        out_.when(row >= 0,
                  [&] { out_.add(Atomic{op, bids, row, cast(DType::I32, amount(number))}); });
      });
    };
    // Only the rows that are bid for are cleared, as the base may have far more.
    bid(Op::Min, [](Expr) { return Expr(0); });
    bid(Op::Max, [](Expr number) { return number; });
    for_each_update([&](const Update& update) {
      out_.when(eq(load(bids, update.row), cast(DType::I32, update.number)),
                [&] { out_.store(memory_.base, target_of(update), value_of(update)); });
    });
  }

  void by_sorting() {
    const Expr order = out_.global("order", DType::I32, updates_);
    write_sort(out_, {{1, updates_, 1}, updates_}, memory_.rows, order);
    const auto update_at = [&](Expr step, Expr column) {
      const Expr number = out_.let("update", cast(kIndex, load(order, step)));
      return Update{number, column, out_.let("row", row_of(number))};
    };
    // Whether the neighbour at that step is of another row, or missing.
    const auto is_boundary = [&](const Update& update, Expr step) {
      const Expr neighbour = load(order, clamp(step, 0, updates_ - 1));
      return (step < 0) | (step >= updates_) | ne(row_of(cast(kIndex, neighbour)), update.row);
    };
    // Applies the operation to `held` and `value` if this is the last update of its row.
    const auto finish = [&](const Update& update, Expr step, Expr held, Expr value) {
      out_.when((update.row >= 0) & is_boundary(update, step + 1),
                [&] { out_.store(memory_.base, target_of(update), apply(*op_, {held, value})); });
    };

    const auto read = [&](const Place& place) {
      const Update update = update_at(place.step, place.column);
      return Exprs{is_boundary(update, place.step - 1), value_of(update)};
    };
    const auto write = [&](const Place& place, const Exprs& before, const Exprs& through) {
      const Update update = update_at(place.step, place.column);
      const Expr start = load(memory_.base, target_of(update));
      if (!yields_previous()) return finish(update, place.step, start, through[1]);
      unless_skipped(update, [&](const Update&) {
        const Expr is_first = is_boundary(update, place.step - 1);
        out_.store(memory_.previous, source_of(update),
                   select(is_first, start, apply(*op_, {start, before[1]})));
      });
    };
    write_scan(out_, {{1, updates_, width_}, restarting_fold()}, {read, write});
    if (!yields_previous()) return;

    // The base could not change while others read it.
    thread_for_each(out_, "element", elements_, [&](Expr element) {
      const Update update = update_at(element / width_, element % width_);
      finish(update, element / width_, load(memory_.previous, source_of(update)), value_of(update));
    });
  }

  /// Of (whether a row starts, the updates since then).
  Reduction restarting_fold() const {
    return make_fold(out_.context(), {boolean(false), blank_for(*op_, dtype_)},
                     [&](const Exprs& a, const Exprs& b) {
                       return Exprs{a[0] | b[0],
                                    select(b[0], b[1], apply(joining(*op_), {a[1], b[1]}))};
                     });
  }

  void for_each_update(const Body& body) {
    thread_for_each(out_, "element", elements_, [&](Expr element) { visit(element, body); });
  }

  void visit(Expr element, const Body& body) {
    const Expr number = out_.index("update", element / width_, updates_);
    const Expr column = out_.index("column", element % width_, width_);
    unless_skipped({number, column, out_.let("row", row_of(number))}, body);
  }

  void unless_skipped(const Update& update, const Body& body) {
    const auto skip = [&] {
      if (yields_previous()) out_.store(memory_.previous, source_of(update), 0);
    };
    out_.when(update.row >= 0, [&] { body(update); }, skip);
  }

  Expr row_of(Expr number) const { return cast(kIndex, load(memory_.rows, number)); }
  Expr target_of(const Update& update) const { return update.row * width_ + update.column; }
  Expr source_of(const Update& update) const { return update.number * width_ + update.column; }
  Expr value_of(const Update& update) const { return load(memory_.values, source_of(update)); }

  Writer& out_;
  const ScatterMemory& memory_;
  std::optional<Op> op_;
  Expr updates_;
  Expr width_;
  Expr elements_;  ///< Of the values.
  DType dtype_;
};

}  // namespace

void write_scatter(Writer& out, const Scatter& scatter, const ScatterMemory& memory) {
  // If the base is empty, every update is skipped, but there may be previous values to clear.
  const Expr has_effect = boolean(memory.previous.defined()) | (memory.base_elements > 0);
  out.when(has_effect & (scatter.updates * scatter.width > 0),
           [&] { ScatterWriter(out, scatter, memory).write(); });
}

}  // namespace plait::schedule::gpu
