// Scatters: four ways to keep two tasks from updating one element at once.
//
// - If the updates come in enough runs that share no row, each task takes some of those.
// - If the base is small, each task folds its share of the updates into a copy of its own, and a
//   second pass merges the copies in order.
// - If rows are narrow, workers many, and the order of updates cannot show, they are atomic.
// - Otherwise each task owns a block of the base, and picks the updates that fall in it. Every
//   element then sees its updates in order, as replacing needs. One such task is a plain loop.
//
// Previous values show the order of updates, and rule out copies.
#include "schedule/cpu/scatter.hpp"

#include "ir/algebra.hpp"
#include "ir/softmax.hpp"
#include "schedule/indexed.hpp"
#include "target/atomics.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Tasks that share a row have at least this much of it, so that they seldom share a cache line.
constexpr int64_t kLeastColumns = 256;
/// The updates to an element of a copy that pay for clearing and merging it.
constexpr int64_t kUpdatesPerCopy = 4;
/// An atomic update takes about as long as passing over this many updates that others own.
constexpr int64_t kAtomicCost = 4;
/// The updates that an owner looks through before it applies those that are its own.
constexpr int64_t kBatch = 512;

/// The size of the first axis of `rows`, if each position on it has its own block of the base's
/// `height` rows, as in a scatter along a later axis. Otherwise 1.
Expr separate_runs(Tensor rows, Expr height) {
  if (rows.kind() != TensorKind::Compute || rows.rank() < 2) return 1;
  const auto block = exact_quotient(height, rows.dim(0));
  if (!block) return 1;
  const Expr row = rewrite(rows.body(), [](Expr e) { return reads_map(e) ? expand_read(e) : e; });
  const Expr within = cast(kIndex, row) - rows.axes()[0] * *block;
  return proves((0 <= within) & (within < *block)) ? rows.dim(0) : Expr(1);
}

class ScatterWriter {
 public:
  ScatterWriter(Writer& writer, const Scatter& scatter, const ScatterOperands& memory)
      : out_(writer),
        scatter_(scatter),
        memory_(memory),
        width_(scatter.width),
        dtype_(memory.base.dtype()),
        runs_(separate_runs(memory.rows.tensor, height())),
        tasks_(clamp(scatter.updates * width_ / kTaskElements, 1, writer.cpu().threads)) {}

  void write() {
    out_.when(
        boolean(!yields_previous()) & (runs_ >= max(tasks_, 2)) & (memory_.base_elements > 0),
        [&] { by_runs(); }, [&] { with_any_rows(); });
  }

 private:
  /// Takes where an update's row starts in the base and in the values.
  using Update = std::function<void(Expr to, Expr from)>;

  void with_any_rows() {
    const Expr is_shared =
        scatter_.op ? (tasks_ > 1) & (width_ < tasks_ * kLeastColumns) & (memory_.base_elements > 0)
                    : boolean(false);
    const Expr copied = memory_.base_elements * tasks_;
    const Expr is_small = is_shared & boolean(!yields_previous()) &
                          (copied * kUpdatesPerCopy <= scatter_.updates * width_);
    const Expr is_narrow = is_shared & (width_ * kAtomicCost <= tasks_);
    out_.when(
        is_small, [&] { by_copies(out_.global("copies", dtype_, select(is_small, copied, 0))); },
        [&] {
          out_.when(
              is_narrow & boolean(allows_atomics()), [&] { by_atomics(); }, [&] { by_owners(); });
        });
  }

  Expr height() const {
    return exact_quotient(memory_.base_elements, width_).value_or(memory_.base_elements / width_);
  }

  bool yields_previous() const { return memory_.previous.defined(); }

  bool may_skip() const {
    const Tensor rows = memory_.rows.tensor;
    return rows.kind() != TensorKind::Compute || !proves(cast(kIndex, rows.body()) >= 0);
  }

  bool allows_atomics() const {
    if (!scatter_.op) return false;
    const Op op = *scatter_.op;
    return !(order_shows(op, dtype_, yields_previous()) && out_.cpu().policy.deterministic) &&
           target::atomic_method(Atomics::Cpu, info(op).name, dtype_) !=
               target::AtomicMethod::Unsupported;
  }

  void by_runs() {
    const Expr length = scatter_.updates / runs_;
    out_.tasks(tasks_, [&](Expr task) {
      const Interval runs = part_of(out_, runs_, tasks_, task);
      for_each_update({runs.begin * length, runs.end * length},
                      [&](Expr to, Expr from) { update_row(memory_.base, to, from, {0, width_}); });
    });
  }

  void by_owners() {
    const Expr across = clamp(width_ / kLeastColumns, 1, tasks_);
    const Expr down = tasks_ / across;
    out_.tasks(across * down, [&](Expr task) {
      const Interval columns = part_of(out_, width_, across, task % across);
      const Interval owned = part_of(out_, height(), down, task / across);
      const Update update = [&](Expr to, Expr from) {
        if (yields_previous())
          combine(std::nullopt, memory_.previous, from, {memory_.base}, to, columns);
        update_row(memory_.base, to, from, columns);
      };
      out_.when(
          eq(down, 1) & (height() > 0) & boolean(!may_skip()),
          [&] { for_each_update({0, scatter_.updates}, update); },
          [&] { for_each_owned(owned, update); });
    });
  }

  void by_atomics() {
    out_.tasks(tasks_, [&](Expr task) {
      for_each_update(part_of(out_, scatter_.updates, tasks_, task), [&](Expr to, Expr from) {
        out_.loop(0, width_, [&](Expr column) {
          const Expr held = yields_previous() ? out_.context().local("held", dtype_) : Expr();
          out_.add(Atomic{*scatter_.op, memory_.base, to + column, memory_.values.at(from + column),
                          held});
          if (yields_previous()) out_.add(Store{memory_.previous, from + column, held});
        });
      });
    });
  }

  void by_copies(Expr copies) {
    const Expr size = memory_.base_elements;
    const Expr blank = blank_for(*scatter_.op, dtype_);
    out_.tasks(tasks_, [&](Expr task) {
      out_.vectors(0, size, 1, {copies}, [&](const std::vector<Vector>& v) {
        out_.add(Store{copies, task * size + out_.lanes_of(v[0]), blank, v[0].active});
      });
      for_each_update(part_of(out_, scatter_.updates, tasks_, task), [&](Expr to, Expr from) {
        update_row(copies, task * size + to, from, {0, width_});
      });
    });
    // A copy that was subtracted from holds the negated total already.
    const Op merge = joining(*scatter_.op);
    const Expr parts = clamp(size * tasks_ / kTaskElements, 1, tasks_);
    out_.tasks(parts, [&](Expr task) {
      const Interval part = part_of(out_, size, parts, task);
      out_.loop(0, tasks_,
                [&](Expr copy) { combine(merge, memory_.base, 0, {copies}, copy * size, part); });
    });
  }

  Expr row_of(Expr update) { return out_.let("row", cast(kIndex, memory_.rows.at(update))); }

  void for_each_update(Interval updates, const Update& body) {
    out_.loop(updates.begin, updates.end, [&](Expr update) {
      const Expr row = row_of(update);
      out_.when(row >= 0, [&] { body(row * width_, update * width_); });
    });
  }

  /// Whether a row is owned is as good as random, so they are first listed, without a branch.
  void for_each_owned(Interval owned, const Update& body) {
    const Expr rows = out_.scratch("rows", DType::I64, kBatch);
    const Expr updates = out_.scratch("updates", DType::I64, kBatch);
    out_.loop(0, ceil_div(scatter_.updates, kBatch), [&](Expr batch) {
      const Expr count = out_.variable("count", 0);
      out_.loop(batch * kBatch, min((batch + 1) * kBatch, scatter_.updates), [&](Expr update) {
        const Expr row = row_of(update);
        out_.add(Store{rows, count, cast(DType::I64, row)});
        out_.add(Store{updates, count, cast(DType::I64, update)});
        out_.add(Assign{{count}, {count + cast(kIndex, (owned.begin <= row) & (row < owned.end))}});
      });
      out_.loop(0, count, [&](Expr n) {
        const Expr row = out_.let("row", cast(kIndex, load(rows, n)));
        body(row * width_, out_.let("update", cast(kIndex, load(updates, n))) * width_);
      });
    });
  }

  void update_row(Expr target, Expr to, Expr from, Interval columns) {
    combine(scatter_.op, target, to, memory_.values, from, columns);
  }

  /// target[to + i] op= source[from + i]
  void combine(std::optional<Op> op, Expr target, Expr to, const Elements& source, Expr from,
               Interval range) {
    out_.vectors(range.begin, range.end, 1, {target}, [&](const std::vector<Vector>& v) {
      const Expr i = out_.lanes_of(v[0]);
      const Expr value = source.at(from + i, v[0].active);
      const Expr held = load(target, to + i, v[0].active, 0);
      out_.add(Store{target, to + i, op ? apply(*op, {held, value}) : value, v[0].active});
    });
  }

  Writer& out_;
  const Scatter& scatter_;
  const ScatterOperands& memory_;
  Expr width_;
  DType dtype_;
  Expr runs_;
  Expr tasks_;
};

void clear(Writer& out, Expr pointer, Expr count) {
  const Expr tasks = clamp(count / kTaskElements, 1, out.cpu().threads);
  out.tasks(tasks, [&](Expr task) {
    const Interval part = part_of(out, count, tasks, task);
    out.vectors(part.begin, part.end, 1, {pointer}, [&](const std::vector<Vector>& v) {
      out.add(Store{pointer, out.lanes_of(v[0]), literal(pointer.dtype(), 0), v[0].active});
    });
  });
}

}  // namespace

void write_scatter(Writer& writer, const Scatter& scatter, const ScatterOperands& memory) {
  // For the updates that are skipped.
  if (memory.previous.defined()) clear(writer, memory.previous, scatter.updates * scatter.width);
  // Even with an empty base, since the rows may hold checks.
  writer.when((scatter.updates > 0) & (scatter.width > 0),
              [&] { ScatterWriter(writer, scatter, memory).write(); });
}

}  // namespace plait::schedule
