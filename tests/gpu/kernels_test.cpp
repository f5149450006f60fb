// The statements and builtins of GPU kernels, the width of their indices, and the checks on them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "base/support.hpp"
#include "codegen/edge_cases.hpp"
#include "gpu/trial.hpp"
#include "ir/builtin.hpp"
#include "ir/fold.hpp"
#include "ir/traverse.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

using namespace ir;
using namespace harness;
using enum DType;
using enum Allocate::Memory;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

constexpr std::array kDialects{"cuda:sm_80", "hip:gfx90a", "opencl"};

/// 1, 2, 3...
Array counting(DType dtype, int count) {
  std::vector<double> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  return array_of(dtype, numbers);
}

std::vector<double> numbers_in(const Array& array) {
  std::vector<double> numbers(array.count());
  for (int64_t i = 0; i < array.count(); ++i) numbers[i] = array.real_at(i);
  return numbers;
}

auto is_faulted(const std::string& why) {
  return ThrowsMessage<std::runtime_error>(HasSubstr(why));
}

TEST(GpuKernels, RunEveryKindOfStatement) {
  for (const char* gpu : kDialects) {
    SCOPED_TRACE(gpu);
    Trial trial(gpu);
    Context& context = trial.context();
    const Array bytes = array_of(U8, {0, 2, 128, 1});
    const Array out(F64, {8});
    const Expr flags = trial.pointer(Array(Bool, {4}, bytes.data(), nullptr));
    const Expr to = trial.pointer(out);
    const Expr from = trial.pointer(counting(F32, 4));
    trial.add_kernel(1, 1, [&](Expr, Expr) {
      Block block;
      int results = 0;
      const auto put = [&](Expr value) {
        block.emplace_back(Store{to, results++, cast(F64, value)});
      };
      const Expr a = context.local("a", kIndex), b = context.local("b", kIndex);
      const Expr i = context.local("i", kIndex), j = context.local("i", kIndex);
      append(block, Block{Let{a, 0, true}, Let{b, 1, true}});
      block.emplace_back(For{i, 0, 100, {Assign{{a, b}, {b, a + b}}}, For::Kind::Serial, b < 50});
      put(a);
      block.emplace_back(For{j, 30, a, {Assign{{a}, {a + 1}}}});
      put(a);
      put(cast(I32, load(flags, 0)) + cast(I32, load(flags, 1)) + cast(I32, load(flags, 2)));
      put(load(from, b * 100'000'000, b < 4, -1.0));
      const Expr bits = context.local("bits", pointer_to(U32));
      block.emplace_back(Let{bits, address(from, 1)});
      put(load(bits, 0));
      put(trial.scalar(literal(F32, 2.5)) * cast(F32, trial.scalar(literal(F16, 3))));
      put(select(trial.scalar(boolean(true)), trial.scalar(literal(I8, -3)), 0));
      block.emplace_back(
          If{eq(b, 0), {Store{to, 7, 1.0}}, {Store{to, 7, 2.0}, Store{to, 7, 3.0, b < a}}});
      return block;
    });
    trial.run();
    EXPECT_THAT(numbers_in(out), ElementsAre(34, 38, 2, -1, 0x4000'0000, 7.5, -3, 2));
  }
}

TEST(GpuKernels, ReportAFailedCheckEvenWhereItIsNotChosen) {
  for (const char* gpu : kDialects) {
    Trial trial(gpu);
    const Array out(I64, {3});
    const Expr indices = trial.pointer(array_of(I64, {1, 0x1p32 + 1, 2}));
    trial.add_kernel(1, 3, [&](Expr, Expr thread) {
      const Expr index = checked(cast(kIndex, load(indices, thread)), trial.scalar(5), 7);
      return Block{Store{trial.pointer(out), thread, select(eq(thread, 1), 9, cast(I64, index))}};
    });
    EXPECT_THAT(trial.run(), ElementsAre(1, 7, (int64_t{1} << 32) + 1, 5)) << gpu;
    EXPECT_THAT(numbers_in(out), ElementsAre(1, 9, 2)) << gpu;
  }
}

TEST(GpuKernels, NamesFromAModelStayHarmless) {
  for (const char* gpu : kDialects) {
    Trial trial(gpu);
    Expr sum = 0;
    for (const char* name :
         {"", "9", "int", "status", "M_PI", "a; }\n#error \"", "\xff", "min_f32", "x", "x_0", "X"})
      sum = sum + trial.scalar(1, name);
    const Array out(I64, {1});
    trial.add_kernel(
        1, 1, [&](Expr, Expr) { return Block{Store{trial.pointer(out), 0, cast(I64, sum)}}; });
    trial.run();
    EXPECT_EQ(out.real_at(0), 11) << gpu;
  }
}

TEST(GpuKernels, ThePreludeHasOnlyWhatIsUsed) {
  Trial trial("opencl:dg2");
  const Expr x = trial.pointer(counting(F32, 64));
  trial.add_kernel(1, 64, [&](Expr, Expr thread) {
    const Expr value = exp(load(x, thread));
    return Block{Atomic{Op::Max, x, 0, value / (value + 1.0)}};
  });
  const std::string text = trial.text();
  EXPECT_THAT(text, HasSubstr("const float v_0 = exp(array_0[thread_0]);"));
  EXPECT_THAT(text, HasSubstr("v_0 / (v_0 + 1.0f)"));
  for (const char* absent : {"double", "fp64", "int64", "SUBGROUP", "#include", "half"})
    EXPECT_THAT(text, Not(HasSubstr(absent)));
}

TEST(GpuKernels, WhatADeviceLacksIsADeviceError) {
  Trial trial("opencl:dg2");
  const Expr x = trial.pointer(counting(F32, 1));
  trial.add_kernel(
      1, 1, [&](Expr, Expr) { return Block{Store{x, 0, cast(F32, exp(cast(F64, load(x, 0))))}}; });
  EXPECT_THAT([&] { trial.text(); },
              ThrowsMessage<DeviceError>(AllOf(HasSubstr("f64"), HasSubstr("dg2"))));
}

TEST(GpuKernels, WideAtomicsThatADeviceLacksAreADeviceError) {
  target::Gpu gpu = gpu_named("opencl:pvc");
  gpu.has_wide_atomics = false;
  Trial trial(gpu);
  trial.add_kernel(1, 1, [&](Expr, Expr) {
    return Block{Atomic{Op::Max, trial.pointer(counting(U64, 1)), 0, literal(U64, 1)}};
  });
  EXPECT_THAT([&] { trial.text(); }, ThrowsMessage<DeviceError>(HasSubstr("atomic max of u64")));
}

// Indices.

TEST(GpuIndices, AreExactOnEitherSideOf32Bits) {
  const auto formulas = [](Expr i, Expr n, Expr m) {
    return Exprs{i * n - 7,          (i * n + 3) / 7, (i - 5) * n % 9,
                 (i - 5) / m,        (i * n) % m,     i / (n + 1) * n,
                 min(i * n, n + 11), (i - 9) / 4,     select(i < 3, 65536, 1) * (n % 65536),
                 m * m * i};
  };
  for (const char* gpu : kDialects) {
    for (const int64_t size : {int64_t{1000}, int64_t{3} << 28}) {
      SCOPED_TRACE(std::string(gpu) + ", " + std::to_string(size));
      Trial trial(gpu);
      const Expr n = trial.scalar(size), m = trial.scalar(-3);
      const int count = std::ssize(formulas(0, 1, 1));
      const Array out(I64, {12, count});
      const Expr to = trial.pointer(out);
      trial.add_kernel(3, 4, [&](Expr group, Expr thread) {
        const Expr i = 4 * group + thread;
        Block block;
        for (const Expr formula : formulas(i, n, m))
          block.emplace_back(Store{to, i * count + block.size(), cast(I64, formula)});
        return block;
      });
      trial.run();
      for (int i = 0; i < 12; ++i) {
        for (int k = 0; k < count; ++k)
          EXPECT_EQ(out.integer_at(i * count + k), formulas(i, size, -3)[k].bits())
              << i << ", " << k;
      }
    }
  }
}

TEST(GpuIndices, TheReachOfATiledTensorIsNearItsSize) {
  Trial trial("cuda:sm_80");
  const Expr batch = trial.scalar(64), rows = trial.scalar(1000), columns = trial.scalar(3000);
  const Expr x = trial.pointer(counting(F32, 1));
  const Expr across = ceil_div(columns, 256);
  trial.add_kernel(batch * rows * across, 256, [&](Expr group, Expr thread) {
    const Expr row = group / across % rows, column = group % across * 256 + thread;
    const Expr at = (group / across / rows * rows + row) * columns + column;
    return Block{Store{x, at, literal(F32, 0), column < columns}};
  });
  EXPECT_THAT(trial.reaches(),
              ElementsAre(AllOf(testing::Ge(192'000'000), testing::Lt(250'000'000))));
}

TEST(GpuIndices, ThoseFromDataKeep64Bits) {
  Trial trial("cuda:sm_80");
  const Array cell = array_of(I32, {INT32_MAX});
  const Array out(I64, {1});
  trial.add_kernel(1, 1, [&](Expr, Expr) {
    const Expr index = cast(kIndex, load(trial.pointer(cell), 0));
    return Block{Store{trial.pointer(out), 0, cast(I64, 50'000 * trial.scalar(50'000) * index)}};
  });
  EXPECT_LT(trial.reaches()[0], INT32_MAX);
  trial.run();
  EXPECT_EQ(out.integer_at(0), int64_t{INT32_MAX} * 2'500'000'000);
}

// Threads that work together.

/// Reverses 64 runs of elements, the last few of which are guarded away, by way of shared memory
/// and registers.
struct Reversal {
  bool has_barrier = true;
  bool awaits = true;
  int misalignment = 0;
  int spare_elements = 0;
  bool is_for_vendor_too = false;

  static constexpr int kRuns = 64;
  static constexpr int kPresent = 60;

  bool is_right(const std::string& gpu) const {
    Trial trial(gpu);
    std::vector<std::pair<Array, Array>> arrays;
    trial.add_kernel(2, kRuns, [&](Expr group, Expr thread) {
      Block block;
      for (const auto& [dtype, count] :
           {std::pair{F32, 4}, {F16, 8}, {F16, 2}, {U8, 8}, {F64, 1}}) {
        const auto& [in, out] =
            arrays.emplace_back(counting(dtype, kRuns * count), Array(dtype, {2, kRuns, count}));
        const Expr tile = trial.allocate(
            block, dtype, kRuns * count + (arrays.size() == 1 ? spare_elements : 0), Shared);
        const Expr own = trial.allocate(block, dtype, count + 1, Stack);
        block.emplace_back(Copy{address(tile, thread * count),
                                address(trial.pointer(in), thread * count), count,
                                thread < kPresent, /*is_async=*/true});
        block.emplace_back(commit_copies(trial.context()));
        block.emplace_back(await_copies(trial.context(), awaits ? 0 : 1));
        if (has_barrier) block.emplace_back(Barrier{});
        block.emplace_back(Copy{address(own, 1),
                                address(tile, (kRuns - 1 - thread) * count + misalignment), count});
        block.emplace_back(Copy{address(trial.pointer(out), (group * kRuns + thread) * count),
                                address(own, 1), count});
      }
      return block;
    });
    trial.run();
    if (is_for_vendor_too) {
      EXPECT_EQ(trial.vendor_errors(), "");
    }
    return std::ranges::all_of(arrays, [](const auto& pair) {
      const auto& [in, out] = pair;
      const int64_t count = out.shape().back();
      for (int64_t i = 0; i < out.count(); ++i) {
        const int64_t run = kRuns - 1 - i / count % kRuns;
        if (out.real_at(i) != (run < kPresent ? in.real_at(run * count + i % count) : 0))
          return false;
      }
      return true;
    });
  }
};

TEST(GpuGroups, CopyThroughSharedMemory) {
  for (const char* gpu : {"cuda:sm_75", "cuda:sm_80", "hip:gfx90a"})
    EXPECT_TRUE(Reversal{.is_for_vendor_too = true}.is_right(gpu)) << gpu;
  EXPECT_TRUE(Reversal{}.is_right("opencl"));
  const Reversal beyond_48_kb{.spare_elements = 16 << 10, .is_for_vendor_too = true};
  EXPECT_TRUE(beyond_48_kb.is_right("cuda:sm_80"));
}

TEST(Emulation, ShowsAMissingBarrierOrWait) {
  EXPECT_FALSE(Reversal{.has_barrier = false}.is_right("cuda:sm_80"));
  EXPECT_FALSE(Reversal{.has_barrier = false}.is_right("hip:gfx90a"));
  EXPECT_FALSE(Reversal{.awaits = false}.is_right("cuda:sm_80"));
}

TEST(Emulation, ShowsAMisalignedAccess) {
  for (const char* gpu : {"cuda:sm_80", "hip:gfx90a"})
    EXPECT_THAT([&] { Reversal{.misalignment = 1}.is_right(gpu); }, is_faulted("misaligned"));
}

TEST(GpuGroups, ShuffleEveryType) {
  for (const char* gpu : {"cuda:sm_80", "hip:gfx90a", "hip:gfx1100", "opencl", "opencl:pvc"}) {
    SCOPED_TRACE(gpu);
    Trial trial(gpu);
    const int width = trial.gpu().subgroup;
    if (width == 1) continue;
    std::vector<std::array<Array, 3>> arrays;
    trial.add_kernel(1, 2 * width, [&](Expr, Expr thread) {
      Block block;
      for (const DType dtype : all_dtypes()) {
        Exprs values;
        while (std::ssize(values) < 2 * width) append(values, edge_values(dtype));
        const auto& [in, mirrored, first] = arrays.emplace_back(
            std::array{array_of(values), Array(dtype, {2 * width}), Array(dtype, {2 * width})});
        const Expr value = load(trial.pointer(in), thread);
        block.emplace_back(Store{trial.pointer(mirrored), thread, shuffle_xor(value, width - 1)});
        block.emplace_back(
            Store{trial.pointer(first), thread, shuffle_from(value, thread % width / 3)});
      }
      return block;
    });
    if (gpu != std::string("opencl") && gpu != std::string("hip:gfx1100")) {
      EXPECT_EQ(trial.vendor_errors(), "");
    }
    if (gpu == std::string("opencl:pvc")) continue;
    trial.run();
    for (const auto& [in, mirrored, first] : arrays) {
      for (int i = 0; i < 2 * width; ++i) {
        EXPECT_EQ(literal_at(mirrored, i), literal_at(in, i ^ (width - 1)));
        EXPECT_EQ(literal_at(first, i), literal_at(in, i / width * width + i % width / 3));
      }
    }
  }
}

Expr coordinate(const target::Coordinate& digits, Expr lane, int slot) {
  Expr sum = 0;
  for (const auto& [of, divisor, count, step] : digits)
    sum = sum + (of == target::Digit::Of::Lane ? lane : Expr(slot)) / divisor % count * step;
  return sum;
}

/// The target's description of the fragments is on trial here, against the emulation's.
TEST(GpuGroups, MatrixInstructionsMultiplyAsTheTargetDescribes) {
  for (const char* gpu : {"cuda:sm_75", "cuda:sm_80", "hip:gfx908", "hip:gfx90a", "hip:gfx942"}) {
    Trial trial(gpu);
    std::vector<std::array<Array, 3>> arrays;
    for (const target::MatrixInstruction& mma : trial.gpu().matrices) {
      const auto& [a, b, c] = arrays.emplace_back(
          std::array{counting(mma.operands, mma.m * mma.k), counting(mma.operands, mma.k * mma.n),
                     counting(is_float(mma.operands) ? F32 : I32, mma.m * mma.n)});
      const Exprs pointers{trial.pointer(a), trial.pointer(b), trial.pointer(c)};
      trial.add_kernel(1, trial.gpu().subgroup, [&](Expr, Expr lane) {
        Block block;
        const auto at = [&](const target::Fragment& fragment, int columns, int slot) {
          return coordinate(fragment.row, lane, slot) * columns +
                 coordinate(fragment.column, lane, slot);
        };
        const auto gather = [&](Expr from, const target::Fragment& fragment, int columns) {
          const Expr own = trial.allocate(block, from.dtype(), fragment.slots, Stack);
          // Rounding to tf32 undoes this, and cutting the low bits off would not.
          const bool is_tf32 = from.dtype() == F32 && from != pointers[2];
          for (int slot = 0; slot < fragment.slots; ++slot) {
            const Expr value = load(from, at(fragment, columns, slot));
            block.emplace_back(Store{own, slot, is_tf32 ? value * (1 - 0x1p-13) : value});
          }
          return own;
        };
        const Exprs own{gather(pointers[0], mma.a, mma.k), gather(pointers[1], mma.b, mma.n),
                        gather(pointers[2], mma.c, mma.n)};
        block.emplace_back(multiply_matrices(mma.name, own[2], own[0], own[1]));
        for (int slot = 0; slot < mma.c.slots; ++slot)
          block.emplace_back(Store{pointers[2], at(mma.c, mma.n, slot), load(own[2], slot)});
        return block;
      });
    }
    trial.run();
    // Debian's hiprtc is older than that one, which `make vendors` compiles for.
    if (gpu != std::string("hip:gfx942")) {
      EXPECT_EQ(trial.vendor_errors(), "");
    }
    for (size_t i = 0; i < arrays.size(); ++i) {
      const auto& [a, b, c] = arrays[i];
      const target::MatrixInstruction& mma = trial.gpu().matrices[i];
      for (int at = 0; at < mma.m * mma.n; ++at) {
        double sum = at + 1;
        for (int k = 0; k < mma.k; ++k)
          sum += a.real_at(at / mma.n * mma.k + k) * b.real_at(k * mma.n + at % mma.n);
        ASSERT_EQ(c.real_at(at), sum) << mma.name << " at " << at;
      }
    }
  }
}

TEST(GpuGroups, LoadMatricesAsTheBuiltinDescribes) {
  Trial trial("cuda:sm_80");
  const Array out(F16, {2, 32, 8});
  const Expr to = trial.pointer(out);
  trial.add_kernel(1, 32, [&](Expr, Expr lane) {
    Block block;
    const Expr row = address(trial.allocate(block, F16, 256, Shared), 8 * lane);
    const Expr own = trial.allocate(block, F16, 8, Stack);
    const Expr from = address(trial.pointer(counting(F16, 256)), 8 * lane);
    append(block,
           Block{Copy{row, from, 8, boolean(true), /*is_async=*/true},
                 commit_copies(trial.context()), await_copies(trial.context(), 0), Barrier{}});
    for (const int transposed : {0, 1}) {
      block.emplace_back(load_matrices(own, row, transposed == 1));
      block.emplace_back(Copy{address(to, 256 * transposed + 8 * lane), own, 8});
    }
    return block;
  });
  trial.run();
  EXPECT_EQ(trial.vendor_errors(), "");
  for (int i = 0; i < 256; ++i) {
    const int matrix = i % 8 / 2, row = i / 32, column = i / 8 % 4 * 2 + i % 2;
    EXPECT_EQ(out.real_at(i), 1 + 64 * matrix + 8 * row + column);
    EXPECT_EQ(out.real_at(256 + i), 1 + 64 * matrix + 8 * column + row);
  }
}

// The verifier.

/// `make` wraps its last argument in control flow. Returns what the verifier says of that.
std::string verdict(bool is_barrier, const std::function<Block(Trial&, Expr, Expr, Stmt)>& make) {
  Trial trial("cuda:sm_80");
  trial.add_kernel(4, 64, [&](Expr group, Expr thread) {
    const Let shuffle{trial.context().local("v", I32), shuffle_xor(cast(I32, thread), 1)};
    return make(trial, group, thread, is_barrier ? Stmt(Barrier{}) : Stmt(shuffle));
  });
  try {
    trial.text();
    return "";
  } catch (const InternalError& error) {
    return error.what();
  }
}

TEST(GpuVerifier, WantsBarriersAndShufflesReachedTogether) {
  const auto by_group = [](Trial& trial, Expr group, Expr, const Stmt& stmt) {
    return Block{If{load(trial.pointer(counting(I32, 4)), group) < 2, {stmt}}};
  };
  const auto by_subgroup = [](Trial&, Expr, Expr thread, const Stmt& stmt) {
    return Block{If{eq(thread / 32, 1), {}, {stmt}}};
  };
  const auto by_loaded_bound = [](Trial& trial, Expr, Expr thread, const Stmt& stmt) {
    const Expr end = cast(kIndex, load(trial.pointer(counting(I32, 64)), thread));
    return Block{For{trial.context().local("i", kIndex), 0, end, {stmt}}};
  };
  const auto by_later_assignment = [](Trial& trial, Expr, Expr thread, const Stmt& stmt) {
    const Expr again = trial.context().local("again", Bool);
    const Block body{stmt, If{thread < 5, {Assign{{again}, {boolean(false)}}}}};
    return Block{Let{again, boolean(true), true},
                 For{trial.context().local("i", kIndex), 0, 9, body, For::Kind::Serial, again}};
  };
  for (const bool is_barrier : {false, true}) {
    EXPECT_EQ(verdict(is_barrier, by_group), "");
    EXPECT_EQ(verdict(is_barrier, by_subgroup).empty(), !is_barrier);
    EXPECT_THAT(verdict(is_barrier, by_loaded_bound), HasSubstr("only some threads"));
    EXPECT_THAT(verdict(is_barrier, by_later_assignment), HasSubstr("only some threads"));
  }
}

TEST(GpuVerifier, WantsSharedMemoryToFit) {
  EXPECT_THAT([] { Reversal{.spare_elements = 16 << 10}.is_right("cuda:sm_75"); },
              ThrowsMessage<InternalError>(HasSubstr("bytes of shared memory")));
}

}  // namespace
}  // namespace plait
