// Atomic updates: the table, the checks against it, and the CPU's code under contention.
#include "lower/atomics.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <thread>

#include "codegen/c_family/source.hpp"
#include "codegen/edge_cases.hpp"
#include "codegen/harness.hpp"
#include "lower/lower.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

using namespace ir;
using namespace harness;
using enum DType;
using target::atomic_method;
using target::AtomicMethod;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::array kTypes{I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64};
constexpr std::array kOps{Op::Add, Op::Sub, Op::Mul, Op::Min, Op::Max};

/// kernel(cell, values, previous, begin, end): for each i, updates the cell with values[i] and
/// records previous[i]. The operations take turns.
Module updater(DType dtype, const std::vector<Op>& ops) {
  auto context = std::make_shared<Context>();
  const auto pointer = [&] { return context->local("p", pointer_to(dtype)); };
  const auto index = [&] { return context->local("i", kIndex); };
  const Expr cell = pointer(), values = pointer(), previous = pointer();
  const Expr begin = index(), end = index(), turn = index();
  Block body;
  for (size_t n = 0; n < ops.size(); ++n) {
    const Expr i = turn * ops.size() + n;
    const Expr held = context->local("held", dtype);
    body.emplace_back(lower::make_atomic(Atomics::Cpu, ops[n], cell, 0, load(values, i), held));
    body.emplace_back(Store{previous, i, held});
  }
  Module module = kernel_module(context, {cell, values, previous, begin, end},
                                {For{turn, begin / ops.size(), end / ops.size(), body}});
  module.functions[0].no_alias = false;
  return module;
}

/// Whether the threads did overlap, as far as the system lets them.
bool run_together(int threads, const std::function<void(int)>& work) {
  std::atomic<int> waiting = threads;
  std::atomic<bool> has_any_finished = false;
  std::atomic<bool> overlapped = true;
  std::vector<std::thread> running;
  for (int thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      --waiting;
      while (waiting > 0) {
      }
      if (has_any_finished) overlapped = false;
      work(thread);
      has_any_finished = true;
    });
  }
  for (std::thread& thread : running) thread.join();
  return overlapped;
}

TEST(Atomics, ALostUpdateIsNoSerialOrder) {
  EXPECT_TRUE(is_one_path(0, 3, {1, 0, 2}, {2, 1, 3}));
  EXPECT_FALSE(is_one_path(0, 2, {0, 0, 1}, {1, 1, 2}));
  EXPECT_FALSE(is_one_path(0, 1, {0, 5, 6}, {1, 6, 5}));
}

class Contention : public testing::TestWithParam<std::tuple<DType, Op>> {};

// Every other update is an Add, without which a Min or a Max would soon stop changing anything.
TEST_P(Contention, PreviousValuesFormASerialOrder) {
  constexpr int64_t kEach = 4000;
  constexpr int kMostAttempts = 50;
  const auto [dtype, op] = GetParam();
  const int threads = std::clamp(plait_available_threads(), 2, 4);
  const std::vector<Op> ops{op, Op::Add};
  const Kernel kernel(updater(dtype, ops), target::find_cpu("cpu"));
  const Array values = random_operands(dtype, threads * kEach);
  const Array previous(dtype, values.shape());

  Array cells;
  const auto work = [&](int64_t thread) {
    kernel(cells.data() + size_of(cells.dtype()), values.data(), previous.data(), thread * kEach,
           (thread + 1) * kEach);
  };
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    cells = array_of(dtype, {7, 3, 7});
    if (run_together(threads, work)) break;
  }

  std::vector<int64_t> from;
  std::vector<int64_t> to;
  int interruptions = 0;
  for (int64_t i = 0; i < values.count(); ++i) {
    const Expr held = literal_at(previous, i);
    if (i % kEach != 0 && held.bits() != to.back()) ++interruptions;
    from.push_back(held.bits());
    to.push_back(combined(ops[i % 2], held, literal_at(values, i)).bits());
  }
  EXPECT_TRUE(is_one_path(literal(dtype, 3).bits(), literal_at(cells, 1).bits(), from, to));
  EXPECT_EQ(cells.real_at(0), 7);
  EXPECT_EQ(cells.real_at(2), 7);
  RecordProperty("interruptions", interruptions);
}

INSTANTIATE_TEST_SUITE_P(Atomics, Contention,
                         testing::Combine(testing::ValuesIn(kTypes), testing::ValuesIn(kOps)),
                         [](const auto& test) {
                           return std::string(name_of(std::get<0>(test.param))) + "_" +
                                  std::string(ir::info(std::get<1>(test.param)).name);
                         });

TEST(Atomics, TheOrderOfMinAndMaxNeverShows) {
  for (const DType dtype : {F16, BF16, F32, F64}) {
    for (const Op op : {Op::Min, Op::Max}) {
      const Kernel kernel(updater(dtype, {op}), target::find_cpu("cpu"));
      const auto either_way = [&](double a, double b) {
        const Array one = array_of(dtype, {a}), other = array_of(dtype, {b}), held(dtype, {1});
        kernel(one.data(), array_of(dtype, {b}).data(), held.data(), int64_t{0}, int64_t{1});
        kernel(other.data(), array_of(dtype, {a}).data(), held.data(), int64_t{0}, int64_t{1});
        EXPECT_EQ(std::memcmp(one.data(), other.data(), one.bytes()), 0) << a << " and " << b;
        return one.real_at(0);
      };
      EXPECT_TRUE(std::isnan(either_way(1, NAN)));
      EXPECT_TRUE(std::isnan(either_way(NAN, -NAN)));
      EXPECT_EQ(std::signbit(either_way(0.0, -0.0)), op == Op::Min);
      EXPECT_EQ(either_way(-INFINITY, 2), op == Op::Min ? -INFINITY : 2);
    }
  }
}

TEST(Atomics, EveryEntryHasCodeForAArch64ThatCallsNothing) {
  for (const DType dtype : kTypes) {
    const std::string code = codegen::emit_assembly(updater(dtype, {kOps.begin(), kOps.end()}),
                                                    target::find_cpu("cpu:aarch64"));
    EXPECT_THAT(code, testing::AnyOf(HasSubstr("ldxr"), HasSubstr("\tcas"))) << name_of(dtype);
    EXPECT_THAT(code, testing::Not(HasSubstr("\tbl\t"))) << name_of(dtype);
  }
}

TEST(Atomics, TheTableSaysHow) {
  for (const Atomics machine : {Atomics::Cpu, Atomics::Cuda, Atomics::Hip, Atomics::OpenCl}) {
    for (const DType dtype : all_dtypes()) {
      for (const Op op : kOps) {
        EXPECT_EQ(atomic_method(machine, info(op).name, dtype) != AtomicMethod::Unsupported,
                  contains(kTypes, dtype));
      }
      EXPECT_EQ(atomic_method(machine, "div", dtype), AtomicMethod::Unsupported);
    }
    EXPECT_EQ(atomic_method(machine, "max", F32), AtomicMethod::Swap);
    EXPECT_EQ(atomic_method(machine, "mul", I32), AtomicMethod::Swap);
  }
  EXPECT_EQ(atomic_method(Atomics::Cpu, "add", U8), AtomicMethod::Native);
  EXPECT_EQ(atomic_method(Atomics::Cuda, "add", U8), AtomicMethod::SwapOfWord);
  EXPECT_EQ(atomic_method(Atomics::Cuda, "sub", I32), AtomicMethod::Native);
  EXPECT_EQ(atomic_method(Atomics::Hip, "sub", F64), AtomicMethod::NegatedAdd);
  EXPECT_EQ(atomic_method(Atomics::OpenCl, "add", F32), AtomicMethod::Swap);
}

TEST(Atomics, AreCheckedWhenMadeRetargetedVerifiedAndEmitted) {
  Module module = updater(I64, {Op::Sub});
  const auto body = [&]() -> Block& { return std::get<For>(module.functions[0].body[0]).body; };
  const auto first = [&]() -> Atomic& { return std::get<Atomic>(body()[0]); };
  lower::retarget(module, Atomics::OpenCl);
  EXPECT_EQ(first().implementation, Atomics::OpenCl);
  EXPECT_THROW(codegen::emit_llvm_ir(module, target::find_cpu("cpu")), InternalError);
  lower::retarget(first(), Atomics::Cpu);
  EXPECT_THROW(lower::make_atomic(Atomics::Cpu, Op::Add, first().pointer, 0, 1.0), InternalError);

  const Expr flags = module.context->local("flags", pointer_to(Bool));
  const auto refuses = [](const char* machine) {
    return ThrowsMessage<UnsupportedError>(
        HasSubstr(std::string(machine) + " has no atomic max of bool"));
  };
  EXPECT_THAT([&] { lower::make_atomic(Atomics::Hip, Op::Max, flags, 0, boolean(true)); },
              refuses("hip"));
  Atomic bad{Op::Max, flags, 0, boolean(true)};
  EXPECT_THAT([&] { lower::retarget(bad, Atomics::Cuda); }, refuses("cuda"));
  EXPECT_EQ(bad.implementation, Atomics::Cpu);

  body().emplace_back(bad);
  module.functions[0].params.push_back(flags);
  EXPECT_THAT([&] { lower::retarget(module, Atomics::Cuda); }, refuses("cuda"));
  EXPECT_EQ(first().implementation, Atomics::Cpu);
  EXPECT_THAT([&] { lower::verify_atomics(module); }, refuses("cpu"));
  EXPECT_THAT([&] { codegen::emit_llvm_ir(module, target::find_cpu("cpu")); }, refuses("cpu"));
}

TEST(Atomics, AreCheckedWhenPrintedForAGpu) {
  const auto print = [](DType dtype, Atomics implementation) {
    const auto context = std::make_shared<Context>();
    const Expr cells = context->local("cells", pointer_to(dtype));
    const Expr group = context->local("group", kIndex), thread = context->local("thread", kIndex);
    const Atomic update{Op::Max, cells, 0, load(cells, thread), {}, implementation};
    const For members{thread, 0, 32, {update}, For::Kind::Member};
    const Device region{{For{group, 0, 1, {members}, For::Kind::Thread}}, 0};
    Module module{context, {{.name = "f", .params = {cells}, .body = {region}}}};
    lower::split_host_and_device(module);
    return codegen::emit_sources(module, target::find_gpu("cuda:sm_80")).kernels.at(0).text;
  };
  EXPECT_THAT(print(I32, Atomics::Cuda), HasSubstr("atomic_max_i32"));
  EXPECT_THAT([&] { print(I32, Atomics::Cpu); },
              ThrowsMessage<InternalError>(HasSubstr("has not been retargeted")));
  EXPECT_THAT([&] { print(Bool, Atomics::Cuda); },
              ThrowsMessage<UnsupportedError>(HasSubstr("cuda has no atomic max of bool")));
}

}  // namespace
}  // namespace plait
