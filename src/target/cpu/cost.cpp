// What a kernel costs under a tiling: the arithmetic, with whatever halos and repeats the tiling
// brings, plus the bytes that cross each level of cache, shared out over the threads.
#include "target/cpu/cost.hpp"

#include <algorithm>
#include <cmath>

#include "base/support.hpp"

namespace plait::target {
namespace {

/// One tensor can count on a quarter of the shared cache, beside its neighbours and the weights.
constexpr int kSharers = 4;
/// A contraction's rows and sums need room in L2 for the panels that stream past them too.
constexpr double kWithPanels = 1.5;
/// With fewer rows, a register tile has too few sums to keep the ports busy.
constexpr double kBusyRows = 4;
/// The share of fetching and arithmetic that does not overlap with the other.
constexpr double kExposed = 0.25;
/// Scratch is reserved for a whole tile however small the call, so beyond this more is worse.
constexpr int64_t kAmpleScratch = 64 << 20;
constexpr int64_t kPageBytes = 4096;

/// The share of `bytes`, used over and over, that a cache of that capacity fails to keep.
double misses(double bytes, int64_t capacity) {
  return std::clamp(bytes / double(capacity) - 0.5, 0.0, 1.0);
}

/// One dimension of a footprint.
struct Dimension {
  int axis;
  double extent, stride, halo, divisor;
  bool is_row;
};

/// One footprint: first what no tiling changes, and then what the present one gives.
struct Piece {
  const Footprint* footprint;
  std::vector<Dimension> dims;  ///< The last comes first.
  double whole_bytes;
  double padding = 1;  ///< Elements computed for each that exists.
  double per_byte = 0;
  double row_bytes = 0;  ///< Of cache, that a contraction's row takes during one pass.
  double reread = 0;     ///< Bytes for each of a contraction's elements.

  double elements = 0;  ///< In an average tile.
  double lines = 0;     ///< Runs of its last dimension.
  double runs = 0;      ///< Contiguous runs in the whole tensor.
  double rows = 0;
  double bytes = 0;
  /// How often it is needed afresh: consecutive tasks that need the same piece share it.
  double visits = 0;
};

Piece piece_of(const Footprint& f, const Cpu& cpu) {
  Piece piece{.footprint = &f, .whole_bytes = double(f.element_bytes)};
  for (int dim = static_cast<int>(f.dims.size()) - 1; dim >= 0; --dim) {
    const Reach& reach = f.dims[dim];
    piece.dims.push_back({reach.axis, double(std::max<int64_t>(reach.extent, 1)),
                          double(reach.stride), double(reach.halo), double(reach.divisor),
                          contains(f.rows, dim)});
    piece.whole_bytes *= double(reach.extent);
  }
  if (const int64_t last = f.dims.empty() ? 0 : f.dims.back().extent; last > 0)
    piece.padding = double(round_up(last, f.grain)) / double(last);
  piece.per_byte =
      cpu.cycles.shared_byte +
      misses(piece.whole_bytes, cpu.shared_bytes() / kSharers) * cpu.cycles.memory_byte;
  if (f.depth == 0) return piece;
  // Each panel reads a block of the rows again, and each block the sums, while panels stream by.
  const auto depth = double(f.depth);
  const double block = std::min(
      depth, double(depth_block(cpu, std::max(f.grain * f.element_bytes / cpu.vector_bytes, 1))));
  piece.reread = f.element_bytes * (depth / f.grain + 2 * depth / block);
  // Parts of rows that are whole pages apart crowd into a few of a cache's sets.
  const bool crowds = f.depth * f.element_bytes % kPageBytes == 0;
  piece.row_bytes = std::min(depth, crowds ? 2 * block : block) * f.element_bytes;
  return piece;
}

class Estimator {
 public:
  Estimator(const Workload& workload, const Cpu& cpu)
      : workload_(workload),
        cpu_(cpu),
        per_(cpu.cycles),
        axes_(workload.extents.size()),
        pieces_(mapped(workload.footprints, [&](const Footprint& f) { return piece_of(f, cpu); })) {
  }

  double operator()(const Tiling& tiling) {
    cut_axes(tiling);
    double scratch_bytes = 0;
    live_bytes_ = 0;
    for (Piece& piece : pieces_) {
      cut(piece);
      if (piece.footprint->is_in_place) continue;
      live_bytes_ += piece.bytes;
      if (piece.footprint->role == Footprint::Role::Temporary) scratch_bytes += piece.bytes;
    }
    per_scratch_byte_ = misses(scratch_bytes, cpu_.l1_bytes) * per_.l2_byte +
                        misses(scratch_bytes, cpu_.l2_bytes) * per_.shared_byte +
                        misses(scratch_bytes, cpu_.shared_bytes() / kSharers) * per_.memory_byte;
    if (scratch_bytes > kAmpleScratch)
      per_scratch_byte_ += std::log2(scratch_bytes / kAmpleScratch) * per_.memory_byte;
    double total = tasks_ * per_.task;
    for (const Piece& piece : pieces_) total += arithmetic(piece) + traffic(piece);
    if (threads_ == 1) return per_.kernel + total;
    return per_.kernel + per_.parallel_launch +
           total / tasks_ * (std::ceil(tasks_ / threads_) + per_.straggle);
  }

 private:
  struct Axis {
    bool is_cut;
    double length;  ///< Of an average tile.
    double visits;  ///< Of a piece that changes with this axis, and with none inside it.
  };

  void cut_axes(const Tiling& tiling) {
    tasks_ = 1;
    for (int axis : tiling.order) {
      const int64_t extent = std::max<int64_t>(workload_.extents[axis], 1);
      const int64_t size = tiling.sizes[axis];
      const double tiles = size < extent ? double(ceil_div(extent, size)) : 1;
      tasks_ *= tiles;
      axes_[axis] = {tiles > 1, double(extent) / tiles, tasks_};
    }
    threads_ = std::min<double>(cpu_.threads, tasks_);
    for (Axis& axis : axes_) {
      // A piece that two threads both need is needed twice.
      if (const double each = axis.visits / threads_; each != std::floor(each))
        axis.visits = std::min(axis.visits + threads_ - 1, tasks_);
    }
  }

  void cut(Piece& piece) const {
    double last = 0;
    double lines = 1, runs = 1, rows = 1;
    double visits = threads_;
    bool is_contiguous = true;
    for (const Dimension& dim : piece.dims) {
      double length = dim.extent;
      if (dim.axis >= 0 && axes_[dim.axis].is_cut) {
        const Axis& axis = axes_[dim.axis];
        const double window = (axis.length - 1) * dim.stride + dim.halo + 1;
        length = std::clamp(window / dim.divisor, 1.0, dim.extent);
        visits = std::max(visits, axis.visits);
      }
      if (last == 0) {
        last = length;
      } else {
        lines *= length;
      }
      if (!is_contiguous) runs *= length;
      if (dim.is_row) rows *= length;
      if (length < dim.extent) is_contiguous = false;
    }
    const Footprint& f = *piece.footprint;
    piece.elements = lines * std::max(last, 1.0) * piece.padding;
    piece.lines = lines;
    piece.runs = runs;
    piece.rows = rows;
    piece.visits = visits;
    piece.bytes = std::max(piece.elements * f.element_bytes,
                           f.role == Footprint::Role::Temporary ? 0 : runs * kCacheLine);
  }

  double arithmetic(const Piece& piece) const {
    const Footprint& f = *piece.footprint;
    if (f.role == Footprint::Role::Operand) return 0;
    const double cycles = f.depth > 0 ? contraction_cycles(piece) : f.cycles;
    return piece.visits * (per_.stage + piece.lines * per_.row + piece.elements * cycles);
  }

  double contraction_cycles(const Piece& piece) const {
    const Footprint& f = *piece.footprint;
    // The first rows wait for each panel, about as long as one more row would take.
    const double slowdown = (std::max(piece.rows, kBusyRows) + 1) / piece.rows;
    const double held = kWithPanels * (piece.rows * piece.row_bytes + piece.bytes);
    return f.cycles * slowdown + piece.reread * misses(held, cpu_.l2_bytes) * per_.reread_byte;
  }

  double traffic(const Piece& piece) const {
    const double shared = piece.bytes * piece.per_byte + piece.runs * per_.shared_run;
    switch (piece.footprint->role) {
      case Footprint::Role::Result: return piece.visits * shared;
      case Footprint::Role::Temporary:
        return (piece.visits + tasks_) * piece.bytes * per_scratch_byte_;
      case Footprint::Role::Operand: break;
    }
    const double fetches =
        piece.visits + (tasks_ - piece.visits) * misses(live_bytes_, cpu_.l2_bytes);
    // An operand that stays whole in each core's own cache crosses once per thread.
    const double once = std::min(fetches, threads_ * piece.whole_bytes / piece.bytes);
    const double evicted = misses(live_bytes_ - piece.bytes + piece.whole_bytes, cpu_.l2_bytes);
    const double rereads =
        (piece.footprint->readers - 1) * piece.visits * misses(piece.bytes, cpu_.l2_bytes);
    return (once + (fetches - once) * evicted + rereads) * shared;
  }

  const Workload& workload_;
  const Cpu& cpu_;
  const Cycles& per_;
  std::vector<Axis> axes_;
  std::vector<Piece> pieces_;
  double tasks_ = 1;
  double threads_ = 1;
  double live_bytes_ = 0;
  double per_scratch_byte_ = 0;
};

}  // namespace

double map_cycles(const Cpu& cpu, int operations) {
  return (cpu.cycles.store + cpu.cycles.operation * operations) / cpu.lanes(DType::F32);
}

double convolution_cycles(const Cpu& cpu, const ConvolutionWork& work) {
  const double lanes = cpu.lanes(DType::F32);
  const auto weights = double(work.products * work.channels) * double(work.columns);
  const double arithmetic = std::max(double(work.rows), kBusyRows) * weights / lanes /
                            (work.product.per_cycle * work.product.terms_per_lane());
  // Weights come from memory, mostly behind the arithmetic, and a few cores use up its bandwidth.
  const double fetching = weights * size_of(work.product.b) *
                          (cpu.cycles.shared_byte + cpu.cycles.memory_byte) *
                          std::max(1.0, cpu.threads / cpu.cycles.saturating_threads);
  const double vectors =
      double(work.rows) * double(work.products * (work.channels + work.columns)) / lanes;
  return std::max(arithmetic, fetching) + std::min(arithmetic, fetching) * kExposed +
         (work.is_transformed ? vectors * cpu.cycles.transformed_vector : 0);
}

Estimate estimator(const Workload& workload, const Cpu& cpu) { return Estimator(workload, cpu); }

double estimate(const Workload& workload, const Tiling& tiling, const Cpu& cpu) {
  return Estimator(workload, cpu)(tiling);
}

}  // namespace plait::target
