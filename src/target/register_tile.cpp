#include <algorithm>

#include "base/support.hpp"
#include "target/tiles.hpp"

namespace plait::target {
namespace {

/// Each row's address takes a general register, and x86-64 has no more to spare.
constexpr int kMostRows = 8;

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
    const double rows = tile_rows(cpu, vectors);
    const double fmas = rows * vectors;
    const double loads = rows + vectors;
    const double cycles = std::max({fmas / cpu.fma_ports, double(cpu.fma_latency), loads / 2});
    const int64_t width = vectors * cpu.lanes(dtype);
    const double waste = columns > 0 ? double(round_up(columns, width)) / double(columns) : 1;
    // Between tiles that keep the ports equally busy: fewer loads, and panels of whole cache lines.
    const bool whole_lines = vectors * cpu.vector_bytes % kCacheLine == 0;
    return (cycles + 0.02 * loads) / fmas * waste * (whole_lines ? 1 : 1.03);
  };
  int best = 1;
  for (int vectors = 2; vectors <= kMostTileVectors; ++vectors) {
    if (cost(vectors) < cost(best)) best = vectors;
  }
  return best;
}

int64_t depth_block(const Cpu& cpu, int vectors) {
  // Shorter passes spend too long starting and storing their accumulators.
  constexpr int64_t kShortest = 128;
  return std::max(cpu.l1_bytes / 2 / (vectors * cpu.vector_bytes), kShortest);
}

}  // namespace plait::target
