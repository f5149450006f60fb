#include "target/cpu.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "driver/compile/processor.hpp"
#include "plait/error.hpp"

namespace plait::target {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Cpu, NamesGiveDescriptions) {
  EXPECT_EQ(find_cpu("cpu:x86-64-v3").lanes(DType::F32), 8);
  EXPECT_EQ(find_cpu("cpu:x86-64-v4").lanes(DType::F32), 16);
  EXPECT_EQ(find_cpu("cpu:aarch64").lanes(DType::F32), 4);
  EXPECT_FALSE(find_cpu("cpu:x86-64-v3").has_masks(DType::U8));
  EXPECT_TRUE(find_cpu("cpu:x86-64-v4").has_masks(DType::U8));
}

TEST(Cpu, ThisMachineRunsItsOwnFamilyUpToItsOwnWidth) {
  const Cpu host = find_cpu("cpu");
  EXPECT_GT(host.l2_bytes, host.l1_bytes);
  for (const Cpu& cpu : all_cpus()) {
    const bool runs = cpu.triple == host.triple && cpu.vector_bytes <= host.vector_bytes;
    EXPECT_EQ(driver::why_cannot_run(driver::processor_of(cpu)).empty(), runs) << cpu.name;
  }
}

TEST(Cpu, OtherNamesAreErrorsThatListTheTargets) {
  EXPECT_THAT([] { find_cpu("cuda:sm_90"); },
              ThrowsMessage<UnsupportedError>(AllOf(HasSubstr("cuda:sm_90"), HasSubstr("cpu"))));
  EXPECT_THAT([] { find_cpu("cpu:z80"); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("z80"), HasSubstr("cpu:x86-64-v3"))));
}

}  // namespace
}  // namespace plait::target
