// The emulation finds the faults that it is there to find. Those that the printer can be made to
// commit are in kernels_test.cpp.
#include "gpu/emulation/emulation.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

namespace plait::emulation {
namespace {

using testing::HasSubstr;

constexpr std::string_view kText = R"(
extern __shared__ __align__(16) unsigned char dynamic_shared[];
extern "C" __global__ void __launch_bounds__(64) faulty(float* out, long long fault) {
  __shared__ float tile[64];
  const int thread = threadIdx.x;
  if (fault == 0) *out = tile[thread];
  if (fault == 1 && thread < 40) __syncthreads();
  if (fault == 2 && thread < 32) __syncthreads();
  if (fault == 2 && thread >= 32) __syncthreads();
  if (fault == 3 && thread != 7) __shfl_xor_sync(0xffffffffu, 1, 1);
  if (fault == 4) tile[thread + 1] = 0;
  if (fault == 5) *out = thread * 0x4000000;
  if (fault == 6) dynamic_shared[thread] = 0;
})";

TEST(Emulation, FindsFaults) {
  const Compiled compiled = compile(kText, {"-arch=sm_80"});
  ASSERT_EQ(compiled.log, "");
  const Module module(compiled.image.data());
  float value = 0;
  const auto run = [&](long long fault, unsigned threads = 64) {
    float* out = &value;
    void* parameters[] = {static_cast<void*>(&out), &fault};
    return launch(*module.find("faulty"), 2, threads, 32, parameters);
  };
  EXPECT_THAT(run(1), HasSubstr("threads diverge at the barrier on line 7"));
  EXPECT_THAT(run(2), HasSubstr("threads diverge at the barrier on line 9"));
  EXPECT_THAT(run(3), HasSubstr("only part of a subgroup"));
  EXPECT_THAT(run(4), HasSubstr("thread 63: a subscript outside its array, on line 11"));
  EXPECT_THAT(run(5), HasSubstr("multiplication overflows"));
  EXPECT_THAT(run(6), HasSubstr("more shared memory than the launch asked for"));
  EXPECT_THAT(run(0, 65), HasSubstr("cannot have 65 threads"));
  EXPECT_EQ(run(0), "");
  EXPECT_TRUE(std::isnan(value));
}

TEST(Emulation, KeepsTheVendorsApart) {
  EXPECT_THAT(compile(kText, {"--offload-arch=gfx90a"}).log, HasSubstr("__shfl_xor_sync"));
}

}  // namespace
}  // namespace plait::emulation
