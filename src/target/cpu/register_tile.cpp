#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::target {
namespace {

// These break ties between tiles that keep the ports equally busy: in favour of fewer loads, and of
// panels in whole cache lines.
constexpr double kForALoad = 0.02;
constexpr double kForSplitLines = 1.03;

int rows_beside(int temporaries, const Cpu& cpu, const ProductInstruction& product, int vectors) {
  // Beside the accumulators live one row of the panel and the broadcast elements.
  const int left = cpu.registers - vectors - cpu.spare_registers - temporaries;
  return std::clamp(left / vectors, 1, product.most_rows);
}

/// For one instruction, in a tile that many vectors across.
double cycles_in_tile(const Cpu& cpu, const ProductInstruction& product, int vectors) {
  const double rows = tile_rows(cpu, product, vectors);
  const double sums = rows * vectors;
  const double loads = rows + vectors;
  const double cycles =
      std::max({sums / product.per_cycle, double(product.latency), loads * cpu.cycles.load});
  const bool whole_lines = vectors * cpu.vector_bytes % kCacheLine == 0;
  return (cycles + kForALoad * loads) / sums * (whole_lines ? 1 : kForSplitLines);
}

/// The columns computed for each that exists.
double waste(int64_t columns, int64_t width) {
  return columns > 0 ? double(round_up(columns, width)) / double(columns) : 1;
}

double cycles_with_waste(const Cpu& cpu, const ProductInstruction& product, int vectors,
                         int64_t columns) {
  return cycles_in_tile(cpu, product, vectors) * waste(columns, vectors * cpu.lanes(product.sum));
}

}  // namespace

const ProductInstruction& product_named(const Cpu& cpu, std::string_view name) {
  const auto found = std::ranges::find(cpu.products, name, &ProductInstruction::name);
  ensure(found != cpu.products.end(), "{} has no product instruction {}", cpu.name, name);
  return *found;
}

const ProductInstruction& plain_product(const Cpu& cpu, DType sum) {
  const auto found = std::ranges::find_if(cpu.products, [&](const ProductInstruction& product) {
    return product.a == sum && product.sum == sum && product.terms == 1;
  });
  ensure(found != cpu.products.end(), "{} has no product of {}", cpu.name, name_of(sum));
  return *found;
}

std::vector<const ProductInstruction*> dot_products(const Cpu& cpu, DType sum) {
  std::vector<const ProductInstruction*> dots;
  for (const ProductInstruction& product : cpu.products) {
    if (product.is_dot() && product.sum == sum) dots.push_back(&product);
  }
  std::ranges::stable_sort(dots, std::greater(), [](const ProductInstruction* dot) {
    return dot->terms_per_lane() * dot->per_cycle;
  });
  return dots;
}

const ProductInstruction* paired_product(const Cpu& cpu, int64_t columns, int64_t depth) {
  // Two threads may each scale the same rows, and some rows fail their test.
  constexpr double kMargin = 2.5;
  const auto paired = std::ranges::find_if(cpu.products, &ProductInstruction::is_paired);
  if (paired == cpu.products.end() || cpu.policy.exact) return nullptr;
  const auto per_term = [&](const ProductInstruction& product) {
    return cycles_with_waste(cpu, product, tile_vectors(cpu, product, columns), columns) *
           double(columns) / cpu.lanes(product.sum);
  };
  const int64_t grouped = depth - depth % (int64_t{paired->per_cycle} * cpu.lanes(paired->sum));
  const double saved =
      double(grouped) * (per_term(plain_product(cpu, paired->sum)) - per_term(*paired));
  const double spent = cpu.cycles.scaled_row + cpu.cycles.scaled_element * double(depth);
  return saved > kMargin * spent ? &*paired : nullptr;
}

int tile_rows(const Cpu& cpu, const ProductInstruction& product, int vectors) {
  return rows_beside(product.temporaries, cpu, product, vectors);
}

int decoding_rows(const Cpu& cpu, const ProductInstruction& product, int vectors) {
  // Each height is more code, and beyond this one a decoded copy serves enough rows to pay.
  constexpr int kMostRows = 4;
  // Each vector also keeps its codes and a scale.
  return std::min(rows_beside(std::max(2 * vectors, product.temporaries), cpu, product, vectors),
                  kMostRows);
}

int unpacked_rows(const Cpu& cpu, bool has_contiguous_columns) {
  const Cycles& per = cpu.cycles;
  return static_cast<int>(per.packed_element /
                          (has_contiguous_columns ? per.term_along_columns : per.term_along_depth));
}

int tile_vectors(const Cpu& cpu, const ProductInstruction& product, int64_t columns) {
  const auto cost = [&](int vectors) { return cycles_with_waste(cpu, product, vectors, columns); };
  int best = 1;
  for (int vectors = 2; vectors <= product.most_vectors; ++vectors) {
    if (cost(vectors) < cost(best)) best = vectors;
  }
  return best;
}

std::optional<Interleaving> choose_interleaving(const Cpu& cpu, DType sum, int64_t columns,
                                                int64_t depth, int64_t run) {
  // A pass ends by adding each column's lanes together, which a short sum does not repay.
  constexpr int64_t kShortestSum = 32;
  if (depth < kShortestSum) return std::nullopt;
  const int vector = cpu.lanes(sum);
  const ProductInstruction& plain = plain_product(cpu, sum);
  double least = cycles_with_waste(cpu, plain, tile_vectors(cpu, plain, columns), columns);
  std::optional<Interleaving> best;
  for (const ProductInstruction& product : cpu.products) {
    const int lanes = product.lanes;
    if (product.sum != sum || lanes == 1 || 2 * lanes > vector || run % product.terms != 0)
      continue;
    for (int vectors = 1; vectors <= product.most_vectors; ++vectors) {
      const int width = vectors * vector / lanes;
      const auto steps = double(std::min(depth / product.terms, depth_block(cpu, vectors)));
      const double cost =
          (cycles_in_tile(cpu, product, vectors) + cpu.cycles.lane_added * lanes / steps) *
          waste(columns, width);
      if (width < columns || cost >= least) continue;
      least = cost;
      best = {&product, width};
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
