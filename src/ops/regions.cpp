// Pooling over boxes. Both operators are separable: small tables say what each bin takes along each
// axis. How much that is depends on the boxes, so the most that any bin takes is read as a size.
#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/resample.hpp"
#include "ops/scalar.hpp"
#include "ops/subscripts.hpp"
#include "ops/window.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;
using ir::Op;

constexpr int64_t kTypicalWidth = 32;

/// Validates the operands, and returns each region's image.
Tensor images_of(Tensor x, const Regions& regions) {
  require_type(x, Elements::Float);
  require_rank(x, 4);
  require_same_type({x, regions.boxes});
  require_rank(regions.boxes, 2, "the boxes");
  require_shape(regions.boxes, {regions.boxes.dim(0), 4}, "the boxes");
  require_shape(regions.images, {regions.boxes.dim(0)}, "the batch indices");
  if (regions.bins.size() != 2 || !((regions.bins[0] > 0) & (regions.bins[1] > 0)).is_true()) {
    fail<ModelError>("the pooled shape is {}, and must be two sizes of 1 or more",
                     to_string(regions.bins));
  }
  valid_shape(x.context(), regions.bins);
  return checked_subscripts(regions.images, x.dim(0), "image");
}

Shape pooled_shape(Tensor x, const Regions& regions) {
  return joined({regions.boxes.dim(0), x.dim(1)}, regions.bins);
}

/// The near or the far end of a box, along the rows (axis 0) or the columns.
Expr end_of(const Regions& regions, Expr region, int axis, bool is_far) {
  const Expr given = regions.boxes({region, (is_far ? 3 : 1) - axis});
  return cast(real_type_for(given.dtype()), given) * regions.scale;
}

/// The largest of some i64s, brought within [1, limit], as a size.
Expr read_largest(Tensor counts, Expr limit, int64_t typical = 2) {
  const Tensor largest = map(reduce(counts, Op::Max, axis_range(0, counts.rank())),
                             [&](Expr top) { return max(min(top, cast(DType::I64, limit)), 1); });
  return ir::read_sizes(largest, "taps", typical)[0];
}

/// Along one axis, where the bins of each region are sampled.
class SampledAxis {
 public:
  SampledAxis(Tensor x, const Regions& regions, const RegionSampling& sampling, int axis)
      : regions_(regions), sampling_(sampling), axis_(axis), size_(simplify(x.dim(2 + axis))) {
    Context& context = x.context();
    const Expr count = regions.boxes.dim(0);
    counts = compute(context, {count}, [&](const Exprs& i) {
      const Expr length = bin_length(i[0]);
      return sampling.samples > 0 ? same_type(length, sampling.samples) : max(ceil(length), 0.0);
    });
    // Those samples are over half an element apart, so only so many fall on or beside the image.
    const Expr samples = sampling.samples > 0
                             ? sampling.samples
                             : read_largest(astype(counts, DType::I64), 2 * size_ + 8);
    const Tensor positions = compute(context, {count, regions.bins[axis], samples},
                                     [&](const Exprs& i) { return position(i[0], i[1], i[2]); });
    const Expr last = cast(counts.dtype(), size_ - 1);
    const auto held = [&](const Exprs& i) { return clamp(positions(take(i, 3)), 0.0, last); };
    const auto counted = [&](const Exprs& i) {
      const Expr at = positions(take(i, 3));
      return (-1.0 <= at) & (at <= last + 1.0);
    };
    const Shape taps = joined(positions.shape(), {2});
    cells = compute(context, taps, [&](const Exprs& i) {
      const Expr cell = min(floor(held(i)) + same_type(last, i[3]), last);
      return select(counted(i), cast(DType::I64, cell), -1);
    });
    weights = compute(context, taps, [&](const Exprs& i) {
      const Expr fraction = held(i) - floor(held(i));
      return select(counted(i), select(i[3] < 1, 1.0 - fraction, fraction), 0.0);
    });
  }

  Tensor counts;   ///< [regions]: the samples in each bin, as floats.
  Tensor cells;    ///< [regions, bins, samples, 2]: the taps, or -1 where there is nothing to add.
  Tensor weights;  ///< Of those taps.

 private:
  Expr bin_length(Expr region) const {
    const Expr length =
        end_of(regions_, region, axis_, true) - end_of(regions_, region, axis_, false);
    return (sampling_.half_pixel ? length : max(length, 1.0)) /
           same_type(length, regions_.bins[axis_]);
  }

  /// A sample that a bin lacks is off the image for a mean, and repeats the last for a maximum.
  Expr position(Expr region, Expr bin, Expr sample) const {
    const Expr length = bin_length(region);
    const Expr count = counts({region});
    const Expr start = end_of(regions_, region, axis_, false) - (sampling_.half_pixel ? 0.5 : 0.0) +
                       same_type(length, bin) * length;
    Expr number = same_type(length, sample);
    if (sampling_.samples == 0) {
      const Expr before_image = floor((-1.0 - start) * count / length) - 1.0;
      number = number + max(before_image, 0.0);
    }
    if (sampling_.take_max) number = min(number, count - 1.0);
    return select((0.0 <= number) & (number < count), start + (number + 0.5) * length / count,
                  -2.0);
  }

  Regions regions_;
  RegionSampling sampling_;
  int axis_;
  Expr size_;
};

/// The runs of cells that hold the taps of each region, or of each of its bins.
struct Runs {
  Tensor firsts;  ///< [regions, 1 or bins]. A run starts early rather than leave the image.
  Expr length;

  Expr first(Expr region, Expr bin) const {
    return cast(kIndex, firsts({region, firsts.dim(1) == Expr(1) ? 0 : bin}));
  }
};

Runs runs_over(const SampledAxis& sampled, const Ints& axes, Expr size, int64_t typical) {
  const Expr end = cast(DType::I64, size);
  const Tensor lows = reduce(
      map(sampled.cells, [&](Expr cell) { return select(cell < 0, end, cell); }), Op::Min, axes);
  const Tensor lengths = map(lows, reduce(sampled.cells, Op::Max, axes),
                             [](Expr low, Expr high) { return high - low + 1; });
  const Expr length = min(read_largest(lengths, size, typical), size);
  const Tensor firsts =
      map(lows, [&](Expr low) { return min(low, end - cast(DType::I64, length)); });
  return {squeeze(firsts, {2, 3}), length};
}

/// For each cell of the runs, its share in each bin's mean, as [regions, cells, bins]. It is
/// negative if the bin has no tap there.
Tensor shares_in(const Runs& runs, const SampledAxis& sampled) {
  Context& context = sampled.cells.context();
  const Shape taps = sampled.cells.shape();
  return compute(context, {taps[0], runs.length, taps[1]}, [&](const Exprs& i) {
    const auto fold = [&](Op op, Expr elsewhere) {
      return reduce(context, op, drop(taps, 2), [&](const Exprs& k) {
        const Exprs tap = joined({i[0], i[2]}, k);
        const Expr is_here = eq(cast(kIndex, sampled.cells(tap)), runs.first(i[0], i[2]) + i[1]);
        return select(is_here, sampled.weights(tap), elsewhere);
      });
    };
    return select(fold(Op::Max, -1.0) < 0, -1.0, fold(Op::Add, 0.0) / sampled.counts({i[0]}));
  });
}

/// Along one axis, the elements in each bin of each region.
struct CoveredAxis {
  Tensor firsts;   ///< [regions, bins]
  Tensor lengths;  ///< Likewise.
  Expr longest;
};

CoveredAxis cover(Tensor x, const Regions& regions, int axis) {
  const Expr size = simplify(x.dim(2 + axis));
  const auto boundary = [&](Expr region, Expr bin, Expr (*whole)(Expr)) {
    const auto rounded_end = [&](bool is_far) {
      const Expr end = end_of(regions, region, axis, is_far);
      return sign(end) * floor(abs(end) + 0.5);
    };
    const Expr start = rounded_end(false);
    const Expr step =
        max(rounded_end(true) - start + 1.0, 1.0) / same_type(start, regions.bins[axis]);
    const Expr cell = start + whole(same_type(start, bin) * step);
    return clamp(cast(DType::I64, cell), 0, cast(DType::I64, size));
  };
  const Shape shape{regions.boxes.dim(0), regions.bins[axis]};
  const Tensor firsts =
      compute(x.context(), shape, [&](const Exprs& i) { return boundary(i[0], i[1], ir::floor); });
  const Tensor lengths = compute(x.context(), shape, [&](const Exprs& i) {
    return boundary(i[0], i[1] + 1, ir::ceil) - firsts(i);
  });
  return {firsts, lengths, read_largest(lengths, size)};
}

/// An element of the region's image, or `fill` if it is not wanted or not there.
Expr element_of(Tensor x, Tensor images, const Exprs& i, const Exprs& cell, Expr wanted,
                Expr fill) {
  const Exprs at = joined({cast(kIndex, images({i[0]})), i[1]}, cell);
  return read(x, at, wanted & is_within(at, shape_of(x)), fill);
}

/// For samples that are at most an element apart, so that a bin touches a run of cells, and most of
/// those several times. Averages each row of bins down its region's columns, which are contiguous,
/// and then across them.
Tensor mean_of_runs(Tensor x, Tensor images, const Shape& shape, const SampledAxis& down,
                    const SampledAxis& across) {
  Context& context = x.context();
  const Runs rows = runs_over(down, {2, 3}, shape_of(x)[2], kTypicalWidth / 8);
  const Runs columns = runs_over(across, {1, 2, 3}, shape_of(x)[3], kTypicalWidth);
  const Tensor row_shares = shares_in(rows, down);
  const Tensor column_shares = shares_in(columns, across);
  const auto weighted = [](Expr share, Expr value) {
    return select(share < 0, 0.0, share * value);
  };
  const Tensor strips = compute(context, replaced(shape, 3, columns.length), [&](const Exprs& i) {
    return sum(context, {rows.length}, [&](const Exprs& k) {
      const Exprs cell{rows.first(i[0], i[2]) + k[0], columns.first(i[0], 0) + i[3]};
      const Expr element = x(joined({cast(kIndex, images({i[0]})), i[1]}, cell));
      return weighted(row_shares({i[0], k[0], i[2]}), cast(row_shares.dtype(), element));
    });
  });
  // With a region's bins last, vectors run along those.
  const Tensor means =
      compute(context, {shape[1], shape[2], shape[0], shape[3]}, [&](const Exprs& i) {
        return sum(context, {columns.length}, [&](const Exprs& k) {
          return weighted(column_shares({i[2], k[0], i[3]}), strips({i[2], i[0], i[1], k[0]}));
        });
      });
  return astype(transpose(means, {2, 0, 1, 3}), x.dtype());
}

}  // namespace

Tensor region_align(Tensor x, const Regions& regions, const RegionSampling& sampling) {
  const Tensor images = images_of(x, regions);
  if (sampling.samples < 0) {
    fail<ModelError>("the sampling ratio is {}, and must be 0 or more", sampling.samples);
  }
  const SampledAxis rows(x, regions, sampling, 0);
  const SampledAxis columns(x, regions, sampling, 1);
  if (sampling.samples == 0 && !sampling.take_max)
    return mean_of_runs(x, images, pooled_shape(x, regions), rows, columns);
  const Shape taps = joined(drop(rows.cells.shape(), 2), drop(columns.cells.shape(), 2));
  const Tensor pooled = compute(x.context(), pooled_shape(x, regions), [&](const Exprs& i) {
    return reduce(x.context(), sampling.take_max ? Op::Max : Op::Add, taps, [&](const Exprs& k) {
      const Exprs row{i[0], i[2], k[0], k[1]};
      const Exprs column{i[0], i[3], k[2], k[3]};
      const Exprs cell{cast(kIndex, rows.cells(row)), cast(kIndex, columns.cells(column))};
      const Expr weight = rows.weights(row) * columns.weights(column);
      return weight * same_type(weight, element_of(x, images, i, cell, ir::boolean(true),
                                                   ir::literal(x.dtype(), 0)));
    });
  });
  if (sampling.take_max) return astype(pooled, x.dtype());
  return compute(x.context(), pooled.shape(), [&](const Exprs& i) {
    return cast(x.dtype(), pooled(i) / max(rows.counts({i[0]}) * columns.counts({i[0]}), 1.0));
  });
}

Tensor region_max_pool(Tensor x, const Regions& regions) {
  const Tensor images = images_of(x, regions);
  const CoveredAxis rows = cover(x, regions, 0);
  const CoveredAxis columns = cover(x, regions, 1);
  const auto extent_of_bin = [&](const Exprs& i) {
    return Shape{cast(kIndex, rows.lengths({i[0], i[2]})),
                 cast(kIndex, columns.lengths({i[0], i[3]}))};
  };
  const Tensor largest = compute(x.context(), pooled_shape(x, regions), [&](const Exprs& i) {
    return reduce(x.context(), Op::Max, {rows.longest, columns.longest}, [&](const Exprs& k) {
      const Exprs cell{cast(kIndex, rows.firsts({i[0], i[2]})) + k[0],
                       cast(kIndex, columns.firsts({i[0], i[3]})) + k[1]};
      return element_of(x, images, i, cell, is_within(k, extent_of_bin(i)), ir::lowest(x.dtype()));
    });
  });
  return compute(x.context(), largest.shape(), [&](const Exprs& i) {
    return select(is_within({0, 0}, extent_of_bin(i)), largest(i), ir::literal(x.dtype(), 0));
  });
}

}  // namespace plait::ops
