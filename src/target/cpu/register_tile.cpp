#include <algorithm>

#include "base/support.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::target {
namespace {

/// Each row's address takes a general register, and x86-64 has no more to spare.
constexpr int kMostRows = 8;

/// For one multiply-add of vectors, in a tile that many vectors across.
double cycles_per_product(const Cpu& cpu, int vectors) {
  const double rows = tile_rows(cpu, vectors);
  const double fmas = rows * vectors;
  const double loads = rows + vectors;
  const double cycles = std::max({fmas / cpu.fma_ports, double(cpu.fma_latency), loads / 2});
  // Between tiles that keep the ports equally busy: fewer loads, and panels of whole cache lines.
  const bool whole_lines = vectors * cpu.vector_bytes % kCacheLine == 0;
  return (cycles + 0.02 * loads) / fmas * (whole_lines ? 1 : 1.03);
}

/// The columns computed for each that exists.
double waste(int64_t columns, int64_t width) {
  return columns > 0 ? double(round_up(columns, width)) / double(columns) : 1;
}

}  // namespace

int tile_rows(const Cpu& cpu, int vectors, int temporaries) {
  // Beside the accumulators live one row of the panel and the broadcast elements.
  const int left = cpu.registers - vectors - cpu.spare_registers - temporaries;
  return std::clamp(left / vectors, 1, kMostRows);
}

int decoding_rows(const Cpu& cpu, int vectors) {
  // Each vector also keeps its codes and a scale.
  return std::min(tile_rows(cpu, vectors, 2 * vectors), 4);
}

int tile_vectors(const Cpu& cpu, DType dtype, int64_t columns) {
  const auto cost = [&](int vectors) {
    return cycles_per_product(cpu, vectors) * waste(columns, vectors * cpu.lanes(dtype));
  };
  int best = 1;
  for (int vectors = 2; vectors <= kMostTileVectors; ++vectors) {
    if (cost(vectors) < cost(best)) best = vectors;
  }
  return best;
}

std::optional<Interleaving> choose_interleaving(const Cpu& cpu, int64_t columns, int64_t depth,
                                                int64_t run) {
  // A pass ends by adding each column's lanes together, which a short sum does not repay.
  constexpr int64_t kShortestSum = 32;
  constexpr double kPerLaneAdded = 0.5;
  if (depth < kShortestSum) return std::nullopt;
  const int vector = cpu.lanes(DType::F32);
  const int plain = tile_vectors(cpu, DType::F32, columns);
  double least = cycles_per_product(cpu, plain) * waste(columns, plain * vector);
  std::optional<Interleaving> best;
  for (int lanes = 2; lanes <= 4 && 2 * lanes <= vector && run % lanes == 0; lanes *= 2) {
    for (int vectors = 1; vectors <= kMostTileVectors; ++vectors) {
      const int width = vectors * vector / lanes;
      const auto steps = double(std::min(depth / lanes, depth_block(cpu, vectors)));
      const double cost = (cycles_per_product(cpu, vectors) + kPerLaneAdded * lanes / steps) *
                          waste(columns, width);
      if (width < columns || cost >= least) continue;
      least = cost;
      best = {width, lanes};
    }
  }
  return best;
}

int64_t depth_block(const Cpu& cpu, int vectors) {
  // Shorter passes spend too long starting and storing their accumulators.
  constexpr int64_t kShortest = 128;
  return std::max(cpu.l1_bytes / 2 / (vectors * cpu.vector_bytes), kShortest);
}

}  // namespace plait::target
