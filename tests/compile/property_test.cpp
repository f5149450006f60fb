#include "compile/harness.hpp"
#include "compile/random_graph.hpp"

namespace plait::testing {
namespace {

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

TEST(Property, RandomFormulasMatchTheEvaluator) {
  for_each_seed(300, random_formula, cpu_for_seed);
}
TEST(Property, RandomGraphsMatchTheEvaluator) { for_each_seed(400, random_graph, cpu_for_seed); }

}  // namespace
}  // namespace plait::testing
