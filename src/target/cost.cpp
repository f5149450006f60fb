// What a kernel costs under a tiling: the arithmetic, with whatever halos and repeats the tiling
// brings, plus the bytes that cross each level of cache, shared out over the threads.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/support.hpp"
#include "target/tiles.hpp"

namespace plait::target {
namespace {

// In cycles. Only their proportions matter; they are those of a Zen 3 server core.
constexpr double kPerKernel = 150;
constexpr double kPerParallelLaunch = 2500;
constexpr double kPerTask = 80;
constexpr double kPerStage = 40;
constexpr double kPerRow = 2;
constexpr double kPerSharedByte = 0.07;  // From or to the cache that the cores share.
constexpr double kPerSharedRun = 30;     // Before the prefetcher catches on to a contiguous run.
constexpr double kPerRereadByte = 0.02;  // Likewise, where arithmetic hides most of the wait.
constexpr double kPerL2Byte = 0.008;
constexpr double kPerMemoryByte = 0.1;  // More, for a tensor too large for the shared cache.
constexpr int64_t kSharedBytes = 8 << 20;
/// The fraction of a task by which one thread is expected to finish after the others.
constexpr double kStraggle = 0.08;

/// One footprint under one tiling.
struct Piece {
  double elements = 1;  ///< In an average tile.
  double lines = 1;     ///< Runs of its last dimension.
  double runs = 1;      ///< Contiguous runs in the whole tensor.
  double rows = 1;
  double bytes = 0;
  double whole_bytes = 0;
  /// How often it is needed afresh: consecutive tasks that need the same piece share it.
  double visits = 1;
};

class Estimator {
 public:
  Estimator(const Workload& workload, const Tiling& tiling, const Cpu& cpu)
      : workload_(workload), cpu_(cpu) {
    const size_t rank = workload.extents.size();
    tiles_.resize(rank);
    tasks_through_.resize(rank);
    for (int axis : tiling.order) {
      const int64_t extent = std::max<int64_t>(workload.extents[axis], 1);
      tiles_[axis] = double(ceil_div(extent, std::min(tiling.sizes[axis], extent)));
      tasks_ *= tiles_[axis];
      tasks_through_[axis] = tasks_;
    }
    threads_ = std::min<double>(cpu.threads, tasks_);
  }

  double cycles() {
    const std::vector<Piece> pieces =
        mapped(workload_.footprints, [&](const Footprint& f) { return piece_of(f); });
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (workload_.footprints[i].is_in_place) continue;
      live_bytes_ += pieces[i].bytes;
      if (workload_.footprints[i].role == Footprint::Role::Temporary)
        scratch_bytes_ += pieces[i].bytes;
    }
    double total = tasks_ * kPerTask;
    for (size_t i = 0; i < pieces.size(); ++i) {
      total += arithmetic(workload_.footprints[i], pieces[i]) +
               traffic(workload_.footprints[i], pieces[i]);
    }
    if (threads_ == 1) return kPerKernel + total;
    return kPerKernel + kPerParallelLaunch +
           total / tasks_ * (std::ceil(tasks_ / threads_) + kStraggle);
  }

 private:
  double length_of(const Reach& reach) const {
    const auto extent = double(std::max<int64_t>(reach.extent, 1));
    if (reach.axis < 0 || tiles_[reach.axis] == 1) return extent;
    const double tile = double(workload_.extents[reach.axis]) / tiles_[reach.axis];
    const double window = (tile - 1) * double(reach.stride) + double(reach.halo) + 1;
    return std::clamp(window / double(reach.divisor), 1.0, extent);
  }

  Piece piece_of(const Footprint& f) const {
    Piece piece{.whole_bytes = double(f.element_bytes)};
    bool contiguous = true;
    for (int dim = static_cast<int>(f.dims.size()) - 1; dim >= 0; --dim) {
      const Reach& reach = f.dims[dim];
      const double length = length_of(reach);
      const bool is_last = dim + 1 == std::ssize(f.dims);
      const bool is_cut = length < double(reach.extent);
      piece.elements *= length;
      if (is_last && reach.extent > 0)
        piece.elements *= double(round_up(reach.extent, f.grain)) / double(reach.extent);
      if (!is_last) piece.lines *= length;
      if (!contiguous) piece.runs *= length;
      if (contains(f.rows, dim)) piece.rows *= length;
      if (is_cut) contiguous = false;
      if (reach.axis >= 0 && tiles_[reach.axis] > 1)
        piece.visits = std::max(piece.visits, tasks_through_[reach.axis]);
      piece.whole_bytes *= double(reach.extent);
    }
    // A piece that two threads both need is needed twice.
    if (std::fmod(piece.visits, threads_) != 0)
      piece.visits = std::min(piece.visits + threads_ - 1, tasks_);
    piece.bytes = std::max(piece.elements * f.element_bytes,
                           f.role == Footprint::Role::Temporary ? 0 : piece.runs * kCacheLine);
    return piece;
  }

  double arithmetic(const Footprint& f, const Piece& piece) const {
    if (f.role == Footprint::Role::Operand) return 0;
    const double cycles = f.depth > 0 ? contraction_cycles(f, piece) : f.cycles;
    return piece.visits * (kPerStage + piece.lines * kPerRow + piece.elements * cycles);
  }

  double contraction_cycles(const Footprint& f, const Piece& piece) const {
    // The first rows wait for each panel, and fewer than four leave ports idle.
    const double slowdown = (std::max(piece.rows, 4.0) + 1) / piece.rows;
    // Each panel reads a block of the rows again, and each block the sums, while panels stream by.
    const auto depth = double(f.depth);
    const double block =
        std::min(depth, double(depth_block(cpu_, f.grain * f.element_bytes / cpu_.vector_bytes)));
    const double reread = f.element_bytes * (depth / f.grain + 2 * depth / block);
    const double held = 1.5 * (piece.rows * block * f.element_bytes + piece.bytes);
    return f.cycles * slowdown + reread * misses(held, cpu_.l2_bytes) * kPerRereadByte;
  }

  /// The share of `bytes`, used over and over, that a cache of that capacity fails to keep.
  static double misses(double bytes, int64_t capacity) {
    return std::clamp(bytes / double(capacity) - 0.5, 0.0, 1.0);
  }

  double traffic(const Footprint& f, const Piece& piece) const {
    const double l2_misses = misses(live_bytes_, cpu_.l2_bytes);
    const double per_byte =
        kPerSharedByte + misses(piece.whole_bytes, kSharedBytes) * kPerMemoryByte;
    const double shared = piece.bytes * per_byte + piece.runs * kPerSharedRun;
    switch (f.role) {
      case Footprint::Role::Result: return piece.visits * shared;
      case Footprint::Role::Temporary:
        return (piece.visits + tasks_) * piece.bytes *
               (misses(scratch_bytes_, cpu_.l1_bytes) * kPerL2Byte +
                misses(scratch_bytes_, cpu_.l2_bytes) * kPerSharedByte);
      case Footprint::Role::Operand: break;
    }
    const double fetches = piece.visits + (tasks_ - piece.visits) * l2_misses;
    // An operand that stays whole in each core's own cache crosses once per thread.
    const double once = std::min(fetches, threads_ * piece.whole_bytes / piece.bytes);
    const double evicted = misses(live_bytes_ - piece.bytes + piece.whole_bytes, cpu_.l2_bytes);
    return (once + (fetches - once) * evicted) * shared;
  }

  const Workload& workload_;
  const Cpu& cpu_;
  std::vector<double> tiles_;          ///< Along each axis.
  std::vector<double> tasks_through_;  ///< The tiles of each axis and those outside it.
  double tasks_ = 1;
  double threads_ = 1;
  double live_bytes_ = 0;
  double scratch_bytes_ = 0;
};

}  // namespace

double convolution_cycles(const Cpu& cpu, const ConvolutionWork& work) {
  constexpr double kPerTransformedVector = 8;
  const double lanes = cpu.lanes(DType::F32);
  const auto weights = double(work.products * work.channels) * double(work.columns);
  const double arithmetic =
      double(std::max<int64_t>(work.rows, 4)) * weights / lanes / cpu.fma_ports;
  // Weights come from memory, partly behind the arithmetic, and a few cores use up its bandwidth.
  const double fetching = weights * size_of(DType::F32) * (kPerSharedByte + kPerMemoryByte) *
                          std::max(1.0, cpu.threads / 8.0);
  const double vectors =
      double(work.rows) * double(work.products * (work.channels + work.columns)) / lanes;
  return std::max(arithmetic, fetching) + std::min(arithmetic, fetching) / 2 +
         (work.is_transformed ? vectors * kPerTransformedVector : 0);
}

double estimate(const Workload& workload, const Tiling& tiling, const Cpu& cpu) {
  return Estimator(workload, tiling, cpu).cycles();
}

}  // namespace plait::target
