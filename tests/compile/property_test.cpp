// PLAIT_SEEDS=first,count runs other seeds than the usual ones.
#include <cstdlib>

#include "compile/harness.hpp"
#include "compile/random_graph.hpp"
#include "ir/print.hpp"

namespace plait::testing {
namespace {

const std::vector<Sizes> kSizes = {{{"m", 1}, {"n", 1}},
                                   {{"m", 19}, {"n", 6}},
                                   {{"m", 0}, {"n", 9}},
                                   {{"m", 8}, {"n", 37}},
                                   {{"m", 3}, {"n", 0}}};

/// Each schedule family; and, with tiny caches and many threads, tiles cut from tiny tensors.
target::Cpu cpu_for_seed(uint64_t seed) {
  const char* const names[] = {"cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:aarch64"};
  target::Cpu cpu = host_like(names[seed % 3]);
  if (seed % 2 == 1) {
    cpu.l1_bytes = 256;
    cpu.l2_bytes = 2048;
    cpu.threads = 5;
  }
  return cpu;
}

void for_each_seed(uint64_t count, ir::Graph (*generate)(uint64_t)) {
  uint64_t first = 0;
  if (const char* seeds = std::getenv("PLAIT_SEEDS")) {
    char* comma = nullptr;
    first = std::strtoull(seeds, &comma, 10);
    count = *comma == ',' ? std::strtoull(comma + 1, nullptr, 10) : 1;
  }
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const ir::Graph graph = generate(seed);
    try {
      EXPECT_TRUE(matches_evaluator(graph, cpu_for_seed(seed), kSizes)) << "seed " << seed;
    } catch (const std::exception& error) {
      ADD_FAILURE() << "seed " << seed << ": " << error.what() << "\n" << ir::to_string(graph);
    }
  }
}

TEST(Property, RandomFormulasMatchTheEvaluator) { for_each_seed(300, random_formula); }
TEST(Property, RandomGraphsMatchTheEvaluator) { for_each_seed(400, random_graph); }

}  // namespace
}  // namespace plait::testing
