// Scans: a strip of neighbouring lines advances together, with its running tuples in registers.
//
// If there are too few strips to occupy the workers, long ones are cut into blocks, and each block
// is scanned as if it were the first. A second pass then puts the total of the earlier blocks in
// front of every element, which has no chain of dependences.
#include "schedule/cpu/scan.hpp"

#include "base/support.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Enough to fill cache lines, and to hide the combiner's latency.
constexpr int kStripVectors = 4;

class ScanWriter {
 public:
  ScanWriter(Writer& writer, const Scan& scan, const std::vector<Elements>& sources,
             const Exprs& results)
      : out_(writer), lines_(scan.lines), fold_(scan.fold), sources_(sources), results_(results) {
    const int threads = writer.cpu().threads;
    strip_ = min(lines_.inner, kStripVectors * writer.cpu().lanes(DType::F32));
    strips_ = ceil_div(lines_.inner, kStripVectors * writer.cpu().lanes(DType::F32));
    const Expr wanted = threads / max(lines_.outer * strips_, 1);
    blocks_ = clamp(min(wanted, lines_.length * strip_ / kTaskElements), 1, threads);
    const Expr count = select(blocks_ > 1, lines_.outer * blocks_ * lines_.inner, 0);
    if (count == Expr(0)) return;
    totals_ = mapped(results, [&](Expr r) { return out_.global("totals", r.dtype(), count); });
  }

  void write() {
    scan_blocks();
    if (!totals_.empty()) out_.when(blocks_ > 1, [&] { join_blocks(); });
  }

 private:
  void scan_blocks() {
    const Shape jobs{lines_.outer, strips_, blocks_};
    out_.jobs(product(jobs), part_size(lines_.length, blocks_) * strip_, [&](Expr job) {
      const Exprs at = coordinates(job, jobs);
      const Interval block = part_of(out_, lines_.length, blocks_, at[2]);
      const Expr first = out_.let("column", strips_ == Expr(1) ? Expr(0) : at[1] * strip_);
      const Expr last = strips_ == Expr(1) ? lines_.inner : min(first + strip_, lines_.inner);
      out_.vectors(first, last, kStripVectors, results_, [&](const std::vector<Vector>& vectors) {
        const auto running = mapped(vectors, [&](const Vector& v) { return new_tuple(v.width); });
        out_.loop(block.begin, block.end, [&](Expr step) {
          for (size_t n = 0; n < vectors.size(); ++n) {
            const Place place = element(at[0], step, vectors[n]);
            const Exprs tuple = mapped(sources_, [&](const Elements& source) {
              return source.at(place.index, place.active);
            });
            out_.add(Assign{running[n], fold_.combine(running[n], tuple)});
            write(results_, place, running[n]);
          }
        });
        if (totals_.empty()) return;
        out_.when(blocks_ > 1, [&] {
          for (size_t n = 0; n < vectors.size(); ++n)
            write(totals_, total(at[0], at[2], vectors[n]), running[n]);
        });
      });
    });
  }

  /// The first block is finished, so the others are cut up further to give every worker a share.
  void join_blocks() {
    const Shape tasks{lines_.outer, blocks_ - 1, blocks_};
    out_.tasks(product(tasks), [&](Expr task) {
      const Exprs at = coordinates(task, tasks);
      const Interval block = part_of(out_, lines_.length, blocks_, at[1] + 1);
      const Interval share = part_of(out_, block.end - block.begin, blocks_, at[2]);
      const Interval steps{block.begin + share.begin, block.begin + share.end};
      out_.vectors(0, lines_.inner, 1, results_, [&](const std::vector<Vector>& columns) {
        const Exprs before = new_tuple(columns[0].width);
        out_.loop(0, at[1] + 1, [&](Expr earlier) {
          const Exprs sum = read(totals_, total(at[0], earlier, columns[0]));
          out_.add(Assign{before, fold_.combine(before, sum)});
        });
        put_in_front(before, at[0], steps, columns[0]);
      });
    });
  }

  struct Place {
    Expr index;
    Expr active;
  };

  void put_in_front(const Exprs& before, Expr outer, Interval steps, const Vector& columns) {
    const auto update = [&](const Place& place) {
      const Exprs joined = fold_.combine(before, read(results_, place));
      write(results_, place, mapped(joined, [&](Expr e) { return out_.let("joined", e); }));
    };
    if (lines_.inner != Expr(1)) {
      out_.loop(steps.begin, steps.end, [&](Expr step) { update(element(outer, step, columns)); });
      return;
    }
    out_.vectors(steps.begin, steps.end, 1, results_, [&](const std::vector<Vector>& along) {
      update({outer * lines_.length + out_.lanes_of(along[0]), along[0].active});
    });
  }

  Exprs coordinates(Expr job, const Shape& shape) {
    Exprs at = unflatten(job, shape);
    for (size_t n = 0; n < at.size(); ++n)
      at[n] = shape[n] == Expr(1) ? Expr(0) : out_.let("at", at[n]);
    return at;
  }

  Place element(Expr outer, Expr step, const Vector& columns) const {
    return {(outer * lines_.length + step) * lines_.inner + out_.lanes_of(columns), columns.active};
  }

  Place total(Expr outer, Expr block, const Vector& columns) const {
    return {(outer * blocks_ + block) * lines_.inner + out_.lanes_of(columns), columns.active};
  }

  Exprs new_tuple(int lanes) {
    return mapped(fold_.identity, [&](Expr e) { return out_.variable("running", e, lanes); });
  }

  static Exprs read(const Exprs& pointers, const Place& place) {
    return mapped(pointers, [&](Expr p) { return load(p, place.index, place.active, 0); });
  }

  void write(const Exprs& pointers, const Place& place, const Exprs& tuple) {
    for (size_t n = 0; n < pointers.size(); ++n)
      out_.add(Store{pointers[n], place.index, tuple[n], place.active});
  }

  Writer& out_;
  const Lines& lines_;
  const Reduction& fold_;
  const std::vector<Elements>& sources_;
  const Exprs& results_;
  Expr strip_;   ///< The lines in a strip.
  Expr strips_;  ///< For each outer position.
  Expr blocks_;
  Exprs totals_;  ///< [outer, blocks, inner]. None if there is certain to be one block.
};

}  // namespace

void write_scan(Writer& writer, const Scan& scan, const std::vector<Elements>& sources,
                const Exprs& results) {
  ScanWriter(writer, scan, sources, results).write();
}

}  // namespace plait::schedule
