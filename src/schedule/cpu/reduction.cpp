// Reductions run their vectors along whichever axis is contiguous in what they read. Along a
// reduced axis (a row sum), the lanes are folded together at the end. Along the last kept axis (a
// column sum, a pool, a depthwise convolution), each lane is a result of its own. A table of
// all pairs, such as their distances, is taken a block of rows and columns at a time.
#include <algorithm>
#include <cmath>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/graph.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/accumulators.hpp"
#include "schedule/cpu/shuffles.hpp"
#include "schedule/cpu/vector.hpp"
#include "target/cpu/strides.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Independent accumulators, to hide the latency of combining.
constexpr int kChains = 4;
/// A window with at most this many taps is unrolled.
constexpr int64_t kMostUnrolled = 9;
/// The rows that are read side by side, each a stream for the processor to prefetch.
constexpr int kBand = 8;
/// So few vectors stay in L1 beside the rows that they meet.
constexpr int kMostTurns = 16;
/// A term this cheap leaves a reduction waiting on its loads.
constexpr int kFewOperations = 4;

/// The expressions of a reduction, at each of some neighbouring results.
using Points = std::vector<Exprs>;

class ReductionScheduler {
 public:
  ReductionScheduler(const Assignment& assignment, const target::Cpu& cpu)
      : pointer_(assignment.pointer),
        reduction_(reduction_of(assignment.value)),
        kept_(assignment.loops),
        reduced_(whole_loops(reduction_.axes)),
        cpu_(cpu) {
    exprs_ = {assignment.index};
    append(exprs_, reduction_.values);
    merge_loops(kept_, exprs_);
    merge_loops(reduced_, exprs_);
    reduced_axes_ = axes_of(reduced_);
  }

  void run(Block& block) {
    if (kept_.empty() ||
        suitability(reduced_.back(), kept_.back()) > suitability(kept_.back(), reduced_.back())) {
      If few{.condition = has_short_open_rows()};
      if (!few.condition.is_false()) with_short_rows(few.then);
      along_rows(few.condition.is_false() ? block : few.otherwise);
      if (!few.condition.is_false()) block.emplace_back(std::move(few));
      return;
    }
    If bands{.condition = crosses() ? boolean(false) : has_bands()};
    if (!bands.condition.is_false()) in_bands(bands.then);
    if (!bands.condition.is_true())
      is_long_product() ? in_slabs(bands.otherwise) : along_columns(bands.otherwise);
    if (bands.condition.is_literal()) {
      append(block, bands.condition.is_true() ? bands.then : bands.otherwise);
    } else {
      block.emplace_back(std::move(bands));
    }
  }

 private:
  static Exprs axes_of(const Loops& loops) {
    return mapped(loops, [](const Loop& loop) { return loop.axis; });
  }
  static Exprs values_of(const Exprs& exprs) { return {exprs.begin() + 1, exprs.end()}; }

  bool interleaves(const Loop& longer, const Loop& shorter) const {
    return schedule::interleaves(exprs_, longer, shorter, lanes_for(exprs_, cpu_));
  }

  /// Roughly, the elements that a cycle would take with vectors along this loop, and not the other.
  double suitability(const Loop& loop, const Loop& other) const {
    constexpr double kSharedLoad = 3;
    const int lanes = cpu_.lanes(DType::F32);
    const bool is_simple = reduction_.simple_op().has_value();
    double cycles = is_simple ? 1 : cost_of(reduction_.combiner[0]);
    for (Expr e : subexpressions(exprs_)) {
      if (e.op() != Op::Load) continue;
      const Expr step = stride_along(e.arg(1), loop.axis);
      const int64_t stride = step.defined() ? step.integer().value_or(lanes) : lanes;
      double load = stride == 0 || stride == 1 ? 1 : lanes;
      if (target::is_shuffled(stride, lanes) && e.arg(2).is_true()) load = double(std::abs(stride));
      const bool is_shared = schedule::interleaves({e}, loop, other, lanes);
      cycles += is_shared ? std::min(load, kSharedLoad) : load;
    }
    const auto length = double(hinted(extent_of(loop.axis)));
    // Folding lanes together costs about as much as two more vectors, or a tuple's step for each
    // halving.
    const double folds = loop.axis != reduced_.back().axis ? 0 : is_simple ? 2 : std::log2(lanes);
    return length / (std::max<double>(length, lanes) + folds * lanes) * lanes / cycles;
  }

  /// Whether the terms change nothing, as those outside a range do.
  bool is_padding(const Exprs& values) const {
    return reduction_.simple_op() &&
           std::ranges::all_of(values, [&](Expr e) { return e == reduction_.identity[0]; });
  }

  /// Serial loops over `loops`, then `innermost`, which takes `steps` steps of each accumulator.
  using Innermost = std::function<void(Block&, const Exprs&, const Accumulators&)>;
  void fold(Block& block, const Loops& loops, Expr steps, const Exprs& values,
            const Accumulators& into, const Innermost& innermost) const {
    if (is_padding(values)) return;
    if (loops.empty()) {
      innermost(block, values, into);
      return;
    }
    const Loops rest(loops.begin() + 1, loops.end());
    const int64_t inside = (steps * volume(axes_of(rest))).integer().value_or(kSumBlock);
    const Exprs later(std::ranges::find(reduced_axes_, loops[0].axis) + 1, reduced_axes_.end());
    const int64_t per_block = std::max<int64_t>(kSumBlock / std::max<int64_t>(inside, 1), 1);
    const auto one_block = [&](Block& part, const Loop& range, const Accumulators& partial) {
      nest(part, {range}, later, values,
           [&](Block& body, const Exprs& at) { fold(body, rest, steps, at, partial, innermost); });
    };
    // A block may be as short as one row, so the blocks are summed in blocks too.
    into.over(block, loops[0], per_block * kSumBlock,
              [&](Block& part, const Loop& range, const Accumulators& partial) {
                partial.over(part, range, per_block, one_block);
              });
  }

  /// Whether some load moves along the reduction and with one axis, and not with another.
  bool has_load(Expr with, Expr without) const {
    return std::ranges::any_of(subexpressions(exprs_), [&](Expr e) {
      return e.op() == Op::Load && depends_on(e, with) && !depends_on(e, without) &&
             depends_on_any(e, reduced_axes_);
    });
  }

  bool is_short(int terms) const {
    const Expr count = volume(reduced_axes_);
    return count.is_literal() && count.bits() < terms;
  }

  /// Rows that all meet one vector, as a query's keys do, share its loads and fold their lanes
  /// together, a few at a time. So do short rows, and all those that are interleaved, as a pixel's
  /// channels are.
  void along_rows(Block& block) const {
    const bool are_neighbours =
        !kept_.empty() && stride_along(exprs_[0], kept_.back().axis) == Expr(1);
    const bool are_interleaved = are_neighbours && interleaves(reduced_.back(), kept_.back());
    const int lanes = lanes_for(exprs_, cpu_);
    const bool is_cheap = cost_of(exprs_[1]) <= kFewOperations;
    const bool shares =
        are_interleaved ||
        (are_neighbours && reduction_.simple_op() && lanes >= kChains && is_cheap &&
         (has_load(reduced_.back().axis, kept_.back().axis) || is_short(kChains * lanes)));
    if (!shares) {
      nest(block, kept_, reduced_axes_, exprs_,
           [&](Block& point, const Exprs& exprs) { along_row(point, {exprs}); });
      return;
    }
    // If a few vectors meet the rows, they take turns at each group while that is in L1.
    Loops outer = kept_;
    Loops turns;
    if (crosses() && proves(kept_[kept_.size() - 2].length() <= kMostTurns)) {
      turns = {outer[outer.size() - 2]};
      outer.erase(outer.end() - 2);
    }
    Exprs inner = reduced_axes_;
    append(inner, axes_of(turns));
    for_each_line(block, outer, inner, [&](Block& line, const Loop& rows, const Exprs& at) {
      const int size = are_interleaved ? static_cast<int>(kept_.back().end.bits()) : kChains;
      in_groups(line, rows, at, {size, 1}, [&](Block& body, const Points& points) {
        if (points.size() > 1 && !turns.empty()) prefetch_rows(body, turns[0], points);
        in_turns(body, turns, points);
      });
    });
  }

  /// The turns take too long for the processor to reach the matrix's next rows by itself.
  void prefetch_rows(Block& block, const Loop& turn, const Points& points) const {
    constexpr int kLead = 8192;  // Bytes.
    constexpr int64_t kLongestRow = 256;
    const int64_t length = reduced_[0].end.integer().value_or(0);
    if (reduced_.size() > 1 || length > kLongestRow) return;
    for (const Exprs& point : points) {
      for (const Expr e : find_all(point[1], Op::Load)) {
        if (depends_on(e, turn.axis) || stride_along(e.arg(1), reduced_[0].axis) != Expr(1))
          continue;
        const int bytes = size_of(e.dtype());
        for (int64_t at = 0; at < length; at += target::kCacheLine / bytes) {
          const Expr index = substitute(e.arg(1), {{reduced_[0].axis, at}});
          block.emplace_back(Prefetch{address(e.arg(0), index + kLead / bytes)});
        }
      }
    }
  }

  void in_turns(Block& block, const Loops& turns, const Points& points) const {
    if (turns.empty()) return along_row(block, points);
    const Loop& turn = turns[0];
    repeat(block, *pointer_.context(), turn.length(), [&](Block& body, Expr step) {
      along_row(body, mapped(points, [&](const Exprs& point) {
                  return substituted(point, turn.axis, turn.begin + step);
                }));
    });
  }

  /// Whether a row's open length turns out to fit in one vector.
  Expr has_short_open_rows() const {
    const Expr length = reduced_.back().end;
    const int lanes = lanes_for(exprs_, cpu_);
    const bool may = reduced_.size() == 1 && !length.is_literal() && !kept_.empty() &&
                     !depends_on_any(length, axes_of(kept_)) &&
                     stride_along(exprs_[0], kept_.back().axis) == Expr(1) && lanes >= kChains &&
                     cost_of(exprs_[1]) < info(Op::Exp).cost &&
                     has_masks(exprs_, reduced_.back().axis, DType::F64, cpu_);
    return may ? length <= lanes : boolean(false);
  }

  /// A masked vector for each, and their lanes folded together, several at a time.
  void with_short_rows(Block& block) const {
    const Loop& row = reduced_.back();
    const int lanes = lanes_for(exprs_, cpu_);
    const Vector all{0, lanes, pointer_.context()->lane(lanes) < row.end};
    for_each_line(block, kept_, reduced_axes_, [&](Block& line, const Loop& rows, const Exprs& at) {
      in_groups(line, rows, at, {lanes / 2, 1}, [&](Block& body, const Points& points) {
        Exprs terms;
        for (const Exprs& point : points) append(terms, values_of(point));
        const Accumulators sums(body, reduction_, static_cast<int>(points.size()), lanes);
        sums.add(body, row_step(terms, row.axis, {all}, lanes));
        store_totals(body, points, sums);
      });
    });
  }

  void store_totals(Block& block, const Points& points, const Accumulators& all) const {
    const int results = static_cast<int>(points.size());
    const Expr total = (results == 1 ? all.total(block) : all.totals(block))[reduction_.result];
    const Expr index = points[0][0] + pointer_.context()->lane(results);
    block.emplace_back(Store{pointer_, index, cast(pointer_.dtype(), total)});
  }

  /// Serial loops over all but the last of `loops`. `line` gets each piece of that one.
  void for_each_line(Block& block, const Loops& loops, const Exprs& inner,
                     const std::function<void(Block&, const Loop&, const Exprs&)>& line) const {
    Exprs within = inner;
    within.push_back(loops.back().axis);
    nest(block, {loops.begin(), loops.end() - 1}, within, exprs_,
         [&](Block& body, const Exprs& at) {
           for_each_piece(loops.back(), inner, at,
                          [&](const Loop& piece, const Exprs& exprs) { line(body, piece, exprs); });
         });
  }

  /// Covers a loop with groups of neighbouring points, of each size in turn.
  static void in_groups(Block& block, const Loop& loop, const Exprs& exprs,
                        const std::vector<int>& sizes,
                        const std::function<void(Block&, const Points&)>& group) {
    Expr done = loop.begin;
    Expr left = max(loop.length(), 0);
    for (int size : sizes) {
      repeat(block, *loop.axis.context(), left / size, [&](Block& body, Expr step) {
        Points points;
        for (int i = 0; i < size; ++i)
          points.push_back(substituted(exprs, loop.axis, done + step * size + i));
        group(body, points);
      });
      done = done + left / size * size;
      left = left % size;
    }
  }

  /// Several points have a chain each, and their results are consecutive.
  void along_row(Block& block, const Points& points) const {
    const Loop row = reduced_.back();
    const int lanes = lanes_for(points[0], cpu_);
    const int results = static_cast<int>(points.size());
    const int chains = results == 1 && hinted(row.end) >= int64_t{kChains} * lanes ? kChains : 1;
    Exprs terms;
    for (const Exprs& point : points) append(terms, values_of(point));
    const Accumulators all(block, reduction_, results * chains, lanes);
    const auto add_vectors = [&](Block& part, const Loop& piece, const Exprs& values,
                                 const Accumulators& partial) {
      // Scalar accumulators take scalars, even from a piece that has vectors.
      const Exprs& taken = lanes == 1 ? points[0] : values;
      vector_loop(part, piece, chains, taken, DType::F64, cpu_,
                  [&](Block& step, const std::vector<Vector>& vectors) {
                    const Exprs tuples = row_step(values, piece.axis, vectors, lanes);
                    partial.add(step, share_strided_loads(step, tuples));
                  });
    };
    const auto add_row = [&](Block& body, const Exprs& values, const Accumulators& into) {
      const Exprs bounded = with_named_bounds(body, row, values);
      into.over(body, row, kSumBlock * chains * lanes,
                [&](Block& part, const Loop& range, const Accumulators& partial) {
                  for_each_piece(range, {}, bounded, [&](const Loop& piece, const Exprs& at) {
                    if (!is_padding(at)) add_vectors(part, piece, at, partial);
                  });
                });
    };
    fold(block, {reduced_.begin(), reduced_.end() - 1}, ceil_div(row.end, chains * lanes), terms,
         all, add_row);
    store_totals(block, points, all);
  }

  /// One tuple for each vector, with the identity in the lanes that it does not fill.
  Exprs row_step(const Exprs& values, Expr axis, const std::vector<Vector>& vectors,
                 int lanes) const {
    Exprs tuples;
    for (const Vector& vector : vectors) {
      const Expr filled =
          vector.width < lanes ? axis.context()->lane(lanes) < vector.width : vector.active;
      const Exprs tuple = vectorized(values, axis, vector);
      for (size_t i = 0; i < tuple.size(); ++i)
        tuples.push_back(
            select(filled, tuple[i], reduction_.identity[i % reduction_.identity.size()]));
    }
    return tuples;
  }

  /// For a load along the columns, the elements from one row to the next. Otherwise undefined.
  Expr row_stride(Expr load) const {
    const bool is_along = stride_along(load.arg(1), kept_.back().axis) == Expr(1);
    return is_along ? stride_along(load.arg(1), reduced_[0].axis) : Expr();
  }

  /// Whether its rows are so far apart that a walk down a column would miss the caches at each.
  bool is_far(Expr load) const {
    constexpr int64_t kFarBytes = 1024;
    const Expr stride = row_stride(load);
    return stride.defined() &&
           (!stride.is_literal() || stride.bits() * size_of(load.dtype()) >= kFarBytes);
  }

  Expr has_bands() const {
    const Loop& rows = reduced_[0];
    const bool suits =
        reduced_.size() == 1 && reduction_.simple_op() &&
        exprs_[1].type().scalar() == pointer_.dtype() && cost_of(exprs_[1]) <= kFewOperations &&
        std::ranges::any_of(find_all(exprs_[1], Op::Load), [&](Expr load) { return is_far(load); });
    // Beyond that, the bands would be too many to add one after another.
    return suits ? (rows.end >= 8 * kBand) & (rows.end <= 4 * kSumBlock * kBand) : boolean(false);
  }

  /// The results gather in memory, a few whole rows at a time.
  void in_bands(Block& block) const {
    const Loop& rows = reduced_[0];
    const auto assign = [&](Block& body, Expr value) {
      schedule_map(body, {pointer_, exprs_[0], value, kept_}, cpu_);
    };
    const auto add_rows = [&](Block& body, Expr first, int count) {
      Exprs terms;
      for (int i = 0; i < count; ++i)
        terms.push_back(substitute(exprs_[1], {{rows.axis, first + i}}));
      for (size_t i = 0; i + 1 < terms.size(); i += 2)
        terms.push_back(reduction_.combine({terms[i]}, {terms[i + 1]})[0]);
      assign(body, reduction_.combine({load(pointer_, exprs_[0])}, {terms.back()})[0]);
    };
    Context& context = *pointer_.context();
    assign(block, reduction_.identity[0]);
    repeat(block, context, rows.end / kBand,
           [&](Block& body, Expr band) { add_rows(body, band * kBand, kBand); });
    repeat(block, context, rows.end % kBand,
           [&](Block& body, Expr i) { add_rows(body, rows.end / kBand * kBand + i, 1); });
  }

  /// Whether vectors meet a matrix of many rows, as a query's weights do its values.
  bool is_long_product() const {
    return reduced_.size() == 1 && reduction_.simple_op() == Op::Add &&
           exprs_[1].type().scalar() == pointer_.dtype() && !proves(reduced_[0].end <= kSumBlock) &&
           !proves(kept_.back().length() <= cpu_.lanes(pointer_.dtype())) &&
           has_load(reduced_[0].axis, kept_.back().axis);
  }

  /// Each strip of columns walks down the matrix. In slabs that fit L1, it is fetched only once,
  /// and in order. They grow with the sum, so that not too many are added one after another.
  void in_slabs(Block& block) const {
    constexpr int64_t kThinnest = 32;
    Context& context = *pointer_.context();
    const Loop& rows = reduced_[0];
    const Expr slab =
        let(block, "slab", min(rows.end / (4 * kSumBlock * kThinnest) + 1, 16) * kThinnest);
    schedule_map(block, {pointer_, exprs_[0], reduction_.identity[0], kept_}, cpu_);
    repeat(block, context, ceil_div(rows.end, slab), [&](Block& body, Expr number) {
      const Expr first = context.local("first", kIndex, 0, rows.end);
      const Expr length = context.local("length", kIndex, 0, 16 * kThinnest + 1);
      body.emplace_back(Let{first, number * slab});
      body.emplace_back(Let{length, min(slab, rows.end - first)});
      ReductionScheduler part = *this;
      part.reduced_ = {{rows.axis, first, first + length}};
      part.slab_ = slab;
      part.along_columns(body);
    });
  }

  void along_columns(Block& block) {
    const Loop columns = kept_.back();
    Loops outer(kept_.begin(), kept_.end() - 1);
    Exprs inner = reduced_axes_;
    inner.push_back(columns.axis);
    if (outer.empty() || !(slides(outer.back().axis) || crosses())) {
      nest(block, outer, inner, exprs_,
           [&](Block& line, const Exprs& exprs) { column_loop(line, columns, {exprs}, kChains); });
      return;
    }
    // Neighbours that share their loads make the best chains.
    const bool is_table = crosses() && reduction_.identity.size() == 1;
    for_each_line(block, outer, inner, [&](Block& line, const Loop& across, const Exprs& exprs) {
      const int size =
          is_table ? rows_at_once(across.length()) : neighbours_at_once(across.length());
      const auto rest = static_cast<int>((across.length() % size).integer().value_or(1));
      in_groups(line, across, exprs, {size, std::max(rest, 1)},
                [&](Block& body, const Points& points) {
                  const int vectors = points.size() < kChains ? kChains : 2;
                  column_loop(body, columns, points, is_table ? vectors : 1);
                });
    });
  }

  /// Whether windows at neighbouring points of `axis` overlap.
  bool slides(Expr axis) const {
    return std::ranges::any_of(subexpressions(exprs_), [&](Expr e) {
      if (e.op() != Op::Load) return false;
      const Expr step = stride_along(e.arg(1), axis);
      const Expr tap = stride_along(e.arg(1), reduced_.back().axis);
      return step.defined() && tap.defined() && step != Expr(0) && tap != Expr(0) &&
             proves(step < tap * reduced_.back().end);
    });
  }

  /// Whether the rows share one operand and the columns another, as in a product of matrices.
  bool crosses() const {
    if (kept_.size() < 2) return false;
    const Expr row = kept_[kept_.size() - 2].axis;
    return has_load(row, kept_.back().axis) && has_load(kept_.back().axis, row);
  }

  /// So that none are left over, as of the heads that share their values.
  static int rows_at_once(Expr length) {
    for (int rows = kChains; rows > 1; --rows) {
      if (exact_quotient(length, rows)) return rows;
    }
    return kChains;
  }

  /// Enough windows to keep both ports busy, where the registers hold an element beside each sum
  /// and the row's length is known, so that none need be left over.
  int neighbours_at_once(Expr length) const {
    const int registers_each = 2 * static_cast<int>(reduction_.identity.size());
    const int64_t most =
        std::min(cpu_.fma_latency * cpu_.fma_ports, (cpu_.registers - 2) / registers_each);
    if (!length.is_literal() || length.bits() <= kChains || most <= kChains) return kChains;
    return static_cast<int>(ceil_div(length.bits(), ceil_div(length.bits(), most)));
  }

  /// All of `points` at once, for each `unroll` vectors of the columns.
  void column_loop(Block& block, const Loop& columns, const Points& points, int unroll) const {
    vector_loop(block, columns, unroll, points[0], pointer_.dtype(), cpu_,
                [&](Block& step, const std::vector<Vector>& vectors) {
                  std::vector<Store> stores;
                  Exprs values;
                  for (const Exprs& point : points) {
                    for (const Vector& vector : vectors) {
                      const Exprs wide = vectorized(point, columns.axis, vector);
                      stores.push_back({pointer_, wide[0], {}, vector.active});
                      append(values, values_of(wide));
                    }
                  }
                  const Accumulators all(step, reduction_, static_cast<int>(stores.size()),
                                         vectors[0].width);
                  fold_windows(step, values, all);
                  for (int chain = 0; chain < all.chains(); ++chain) {
                    Store& store = stores[chain];
                    store.value = cast(pointer_.dtype(), all.result(chain));
                    if (slab_.defined())
                      store.value = store.value + load(pointer_, store.index, store.guard, 0);
                    step.emplace_back(store);
                  }
                });
  }

  /// Beside each line of a matrix that `terms` load, the same line of the next slab; or else, where
  /// a walk down a column is long and far, that of the next strip.
  void prefetch(Block& block, const Exprs& terms) const {
    if (reduced_.size() > 1 || is_short(kChains * kBand)) return;
    for (const Expr matrix : find_all(exprs_[1], Op::Load)) {
      if (slab_.defined() ? !row_stride(matrix).defined() : !is_far(matrix)) continue;
      const Expr lead =
          slab_.defined() ? slab_ * row_stride(matrix) : kChains * cpu_.lanes(DType::F32);
      int bytes = 0;
      for (const Expr e : subexpressions(terms)) {
        if (e.op() != Op::Load || e.arg(0) != matrix.arg(0)) continue;
        const Expr first = e.arg(1) - pointer_.context()->lane(e.type().lanes);
        if (first.type().is_vector()) continue;
        if (bytes % target::kCacheLine == 0)
          block.emplace_back(Prefetch{address(e.arg(0), first + lead)});
        bytes += e.type().lanes * size_of(e.dtype());
      }
    }
  }

  void fold_windows(Block& block, const Exprs& values, const Accumulators& into) const {
    Loops rolled = reduced_;
    Exprs unrolled;
    const int64_t most = interleaves(kept_.back(), reduced_.back())
                             ? std::max(kMostUnrolled, reduced_.back().end.bits())
                             : kMostUnrolled;
    while (!rolled.empty() && proves(volume(unrolled) * rolled.back().end <= most) &&
           rolled.back().end.is_literal()) {
      unrolled.insert(unrolled.begin(), rolled.back().axis);
      rolled.pop_back();
    }
    const Expr taps = volume(unrolled);
    fold(block, rolled, taps, values, into,
         [&](Block& body, const Exprs& at, const Accumulators& partial) {
           Exprs terms;
           for (int64_t tap = 0; tap < taps.bits(); ++tap) {
             const Exprs indices = unflatten(tap, mapped(unrolled, extent_of));
             for (Expr value : at) terms.push_back(substitute(value, unrolled, indices));
           }
           prefetch(body, terms);
           terms = share_strided_loads(body, terms);
           for (auto tap = terms.begin(); tap != terms.end(); tap += std::ssize(at))
             partial.add(body, {tap, tap + std::ssize(at)});
         });
  }

  Expr pointer_;
  Reduction reduction_;
  Loops kept_;
  Loops reduced_;
  Exprs reduced_axes_;
  /// The index to store at, then the tuple.
  Exprs exprs_;
  /// If defined, the reduction is only one slab of so many rows, and is added to the results.
  Expr slab_;
  const target::Cpu& cpu_;
};

}  // namespace

void schedule_reduction(Block& block, const Assignment& assignment, const target::Cpu& cpu) {
  ReductionScheduler(assignment, cpu).run(block);
}

}  // namespace plait::schedule
