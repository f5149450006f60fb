// Memory accesses, statements, launches, and the instructions that they become.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <numeric>

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/harness.hpp"

namespace plait {
namespace {

using namespace ir;
using harness::Kernel;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Memory whose neighbouring pages fault when they are touched.
class FencedPage {
 public:
  FencedPage() { mprotect(begin(), size_, PROT_READ | PROT_WRITE); }
  FencedPage(const FencedPage&) = delete;
  FencedPage& operator=(const FencedPage&) = delete;
  ~FencedPage() { munmap(pages_, 3 * size_); }

  char* begin() const { return pages_ + size_; }
  char* end() const { return begin() + size_; }

 private:
  size_t size_ = sysconf(_SC_PAGESIZE);
  char* pages_ =
      static_cast<char*>(mmap(nullptr, 3 * size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

class Codegen : public testing::Test {
 protected:
  Expr pointer(DType dtype) { return context->local("p", pointer_to(dtype)); }
  Expr index() { return context->local("i", kIndex); }
  Expr lane(int lanes) { return context->lane(lanes); }
  Module module_of(Exprs params, Block body) {
    return harness::kernel_module(context, std::move(params), std::move(body));
  }

  /// c = a * b for six rows of a and a packed panel of b, in the registers of `cpu`.
  Function product_tile(const target::Cpu& cpu) {
    const int lanes = cpu.lanes(DType::F32);
    const int columns = cpu.registers / 8;
    const Expr b = pointer(DType::F32), c = pointer(DType::F32), depth = index(), k = index();
    Function tile = {.name = "tile", .kind = Function::Kind::Shared};
    Assign step;
    Block stores;
    for (int row = 0; row < 6; ++row) {
      const Expr a = tile.params.emplace_back(pointer(DType::F32));
      for (int column = 0; column < columns; ++column) {
        const Expr sum = context->local("sum", Type(DType::F32).with_lanes(lanes));
        const Expr at = column * lanes + lane(lanes);
        tile.body.emplace_back(Let{sum, literal(DType::F32, 0), /*is_mutable=*/true});
        step.vars.push_back(sum);
        step.values.push_back(fma(load(a, k), load(b, k * columns * lanes + at), sum));
        stores.emplace_back(Store{c, row * columns * lanes + at, sum});
      }
    }
    append(tile.params, Exprs{b, c, depth});
    tile.body.emplace_back(
        For{k, 0, depth, {Prefetch{address(b, k * columns * lanes + 4096)}, step}});
    append(tile.body, stores);
    return tile;
  }

  /// output[i] = 0.5 * weights[input[i]], for four weights and at most 1000 inputs, launched twice.
  Module gather_program() {
    const Expr from = pointer(DType::I64), table = pointer(DType::F32), to = pointer(DType::F32);
    const Expr scale = context->local("scale", DType::F32), i = index();
    const Expr position = checked(cast(kIndex, load(from, i)), 4, /*check=*/7);
    const Function kernel = {
        .name = "gather",
        .kind = Function::Kind::Device,
        .params = {from, table, to, scale},
        .thread_axes = {i},
        .body = {For{i, 0, {}, {Store{to, i, scale * load(table, position)}}, For::Kind::Thread}}};

    const Expr run = pointer(DType::U8), size = index(), shape = pointer(DType::I64);
    const Expr output = pointer(DType::F32);
    const auto runtime = [&](Type type, const char* name, Exprs args) {
      args.insert(args.begin(), run);
      return call(*context, type, name, args);
    };
    const Exprs args = {runtime(from.type(), "plait_rt_input", {0}),
                        runtime(table.type(), "plait_rt_weight", {0}), output,
                        literal(DType::F32, 0.5)};
    const Function host = {
        .name = "host",
        .kind = Function::Kind::Host,
        .params = {run},
        .body = {Let{size, runtime(kIndex, "plait_rt_input_size", {0, 0})},
                 Check{size <= 1000, 3, size, 1000}, Allocate{shape, 1, Allocate::Memory::Stack},
                 Store{shape, 0, cast(DType::I64, size)},
                 Let{output, runtime(output.type(), "plait_rt_output", {0, shape, 1})},
                 Check{eq(runtime(kIndex, "plait_rt_status", {}), 0), Check::kAlreadyReported},
                 Launch{"gather", args, {size}, 0}, Launch{"gather", args, {size}, 1}}};
    return {context, {host, kernel}};
  }

  struct Outcome {
    plait_call call{};
    std::vector<float> output;
    int launches = 0;
  };

  Outcome run_gather(const std::vector<int64_t>& positions, bool has_memory = true) {
    const codegen::LoadedCode code(codegen::emit_objects(gather_program(), host_cpu, 2));
    const int64_t size = std::ssize(positions);
    const plait_argument input = {positions.data(), &size, 1, static_cast<int>(DType::I64)};
    const float table[] = {2, 4, 6, 8};
    const void* const weights[] = {table};
    Outcome outcome;
    if (has_memory) outcome.output.resize(size);
    outcome.call = {.inputs = &input,
                    .weights = weights,
                    .pool = plait_pool_create(2),
                    .allocate_output = [](void* user, int64_t, const int64_t*, int64_t) -> void* {
                      return static_cast<Outcome*>(user)->output.data();
                    },
                    .after_launch = [](void* user, int64_t,
                                       const int64_t*) { ++static_cast<Outcome*>(user)->launches; },
                    .user = &outcome};
    reinterpret_cast<plait_host_function>(code.address_of("host"))(&outcome.call);
    plait_pool_destroy(outcome.call.pool);
    return outcome;
  }

  std::shared_ptr<Context> context = std::make_shared<Context>();
  target::Cpu host_cpu = target::find_cpu("cpu");
};

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_F(Codegen, MaskedTailsStopAtTheEndOfMemory) {
  const FencedPage source;
  const FencedPage target;
  std::memset(source.begin(), 1, source.end() - source.begin());
  for (const target::Cpu& cpu : harness::runnable_cpus()) {
    for (const DType dtype : {DType::F32, DType::I64, DType::I16, DType::Bool}) {
      for (const int lanes : {3, 4, 16}) {
        const Expr from = pointer(dtype), to = pointer(dtype), count = index();
        const Expr inside = lane(lanes) < count;
        const Kernel copy(
            module_of({from, to, count},
                      {Store{to, lane(lanes), load(from, lane(lanes), inside, 0), inside}}),
            cpu);
        for (int n = 0; n <= lanes; ++n) {
          const int bytes = n * size_of(dtype);
          std::memset(target.end() - bytes, 0, bytes);
          copy(source.end() - bytes, target.end() - bytes, n);
          EXPECT_THAT(std::string(target.end() - bytes, bytes), Each(1)) << name_of(dtype) << lanes;
        }
      }
    }
  }
}

TEST_F(Codegen, GuardedLanesTakeTheFillAndTouchNoMemory) {
  const FencedPage page;
  auto* const first = reinterpret_cast<int32_t*>(page.begin());
  std::iota(first, first + 5, 10);
  for (const target::Cpu& cpu : harness::runnable_cpus()) {
    for (const int stride : {1, 2, -1}) {
      const Expr from = pointer(DType::I32), to = pointer(DType::I32), start = index();
      const Expr at = start + stride * lane(8);
      const Kernel pad(module_of({from, to, start},
                                 {Store{to, lane(8), load(from, at, (at >= 0) & (at < 5), -1)}}),
                       cpu);
      // The far ones would look near in 32 bits.
      for (const int64_t offset : {-(1L << 32), -20L, -14L, -7L, -3L, 0L, 4L, 11L, 12L, 1L << 32}) {
        int32_t found[8];
        pad(first, found, offset);
        for (int i = 0; i < 8; ++i) {
          const int64_t position = offset + stride * i;
          EXPECT_EQ(found[i], position >= 0 && position < 5 ? 10 + position : -1) << offset;
        }
      }
    }
  }
}

TEST_F(Codegen, AScalarGuardProtectsAWholeVector) {
  const Expr from = pointer(DType::F32), to = pointer(DType::F32), mode = index();
  const Kernel kernel(
      module_of({from, to, mode}, {Store{to, lane(4), load(from, lane(4), mode > 1, 9), mode > 0}}),
      host_cpu);
  const float source[] = {1, 2, 3, 4};
  float found[4];
  kernel(nullptr, nullptr, 0);
  kernel(nullptr, found, 1);
  EXPECT_THAT(found, Each(9));
  kernel(source, found, 2);
  EXPECT_THAT(found, ElementsAre(1, 2, 3, 4));
}

TEST_F(Codegen, GathersAndScatters) {
  for (const target::Cpu& cpu : harness::runnable_cpus()) {
    const Expr from = pointer(DType::F32), order = pointer(DType::I32), to = pointer(DType::F32);
    const Expr stride = index();
    const Expr shuffled = cast(kIndex, load(order, lane(4)));
    const Kernel kernel(module_of({from, order, to, stride},
                                  {Store{to, lane(4), load(from, shuffled)},
                                   Store{to, 4 + shuffled, load(from, stride * lane(4))},
                                   Store{to, 11 - lane(4), load(from, lane(4) / 2)},
                                   Store{to, 12 + 2 * lane(4), load(from, 7), lane(4) < 2}}),
                        cpu);
    const float source[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const int32_t positions[] = {2, 0, 3, 1};
    float found[16] = {};
    kernel(source, positions, found, 2);
    EXPECT_THAT(found, ElementsAre(2, 0, 3, 1, 2, 6, 0, 4, 1, 1, 0, 0, 7, 0, 7, 0));
  }
}

TEST_F(Codegen, MemoryNeedNotBeAligned) {
  const Expr from = pointer(DType::F32), to = pointer(DType::F32);
  const Kernel twice(module_of({from, to}, {Store{to, lane(4), load(from, lane(4)) * 2}}),
                     harness::runnable_cpus().back());
  float values[] = {1, 2, 3, 4};
  alignas(16) char bytes[40];
  std::memcpy(bytes + 1, values, sizeof values);
  twice(bytes + 1, bytes + 19);
  std::memcpy(values, bytes + 19, sizeof values);
  EXPECT_THAT(values, ElementsAre(2, 4, 6, 8));
}

TEST_F(Codegen, Shuffles) {
  const Expr from = pointer(DType::I32), to = pointer(DType::I32);
  const Expr a = load(from, lane(4)), b = load(from, 4 + lane(4));
  const Kernel kernel(
      module_of({from, to},
                {Store{to, lane(3), shuffle(a, b, {7, 0, 4})}, Store{to, 3, shuffle(a, b, {6})},
                 Store{to, 4 + lane(2), shuffle(load(from, 1), load(from, 2), {1, 0})}}),
      host_cpu);
  const int32_t source[] = {10, 11, 12, 13, 14, 15, 16, 17};
  int32_t found[6];
  kernel(source, found);
  EXPECT_THAT(found, ElementsAre(17, 10, 14, 16, 12, 11));
}

TEST_F(Codegen, VariablesChangeTogetherAndLoadsAreRepeated) {
  const Expr to = pointer(DType::I32), scratch = pointer(DType::I32), second = pointer(DType::I32);
  const Expr count = index(), i = index();
  const Expr a = context->local("a", DType::I32), b = context->local("b", DType::I32);
  const Store increment = {scratch, 0, load(scratch, 0) + 1};
  const Kernel fibonacci(
      module_of({to, count}, {Allocate{scratch, 1, Allocate::Memory::Stack},
                              Let{second, address(to, 1)}, Let{a, literal(DType::I32, 0), true},
                              Let{b, literal(DType::I32, 1), true}, Store{scratch, 0, a},
                              For{i,
                                  2,
                                  count,
                                  {Assign{{a, b}, {b, a + b}},
                                   If{eq(i % 2, 0), {increment, increment}, {increment}}}},
                              Store{to, 0, a}, Store{second, 0, load(scratch, 0)}}),
      host_cpu);
  int32_t found[2];
  fibonacci(found, 12);
  EXPECT_THAT(found, ElementsAre(55, 15));
  fibonacci(found, -5);
  EXPECT_THAT(found, ElementsAre(0, 0));
}

TEST_F(Codegen, SizesDivideWithoutSignsButMayBeZero) {
  const Expr to = pointer(DType::I64), a = context->symbol("a", 1), b = context->symbol("b", 1);
  const Module module = module_of(
      {to, a, b}, {Store{to, 0, cast(DType::I64, a / b)}, Store{to, 1, cast(DType::I64, a % b)}});
  EXPECT_THAT(codegen::emit_llvm_ir(module, host_cpu), Not(HasSubstr("sdiv")));
  const Kernel kernel(module, host_cpu);
  int64_t found[2];
  kernel(found, 17, 5);
  EXPECT_THAT(found, ElementsAre(3, 2));
  kernel(found, 17, 0);
  EXPECT_THAT(found, ElementsAre(0, 0));
}

TEST_F(Codegen, AKernelCallsASharedFunctionInAnotherObject) {
  const Expr a = pointer(DType::F32), b = pointer(DType::F32), c = pointer(DType::F32);
  Exprs args;
  for (int row = 0; row < 6; ++row) args.push_back(address(a, 3 * row));
  append(args, Exprs{b, c, 3});
  Module module = module_of({a, b, c}, {Evaluate{call(*context, kIndex, "tile", args)}});
  module.functions.push_back(product_tile(host_cpu));

  const int width = host_cpu.lanes(DType::F32) * host_cpu.registers / 8;
  std::vector<float> left(6 * 3), right(3 * width), found(6 * width), expected(6 * width);
  std::iota(left.begin(), left.end(), -5);
  std::iota(right.begin(), right.end(), 1);
  for (int i = 0; i < 6 * width; ++i) {
    for (int k = 0; k < 3; ++k)
      expected[i] += left[i / width * 3 + k] * right[k * width + i % width];
  }
  Kernel(module, host_cpu)(left.data(), right.data(), found.data());
  EXPECT_EQ(found, expected);
  EXPECT_THAT(codegen::emit_assembly(module, target::find_cpu("cpu:x86-64-v3")),
              HasSubstr("callq\ttile"));
}

TEST_F(Codegen, TheHostLaunchesKernelsOnThePool) {
  std::vector<int64_t> positions(1000);
  std::vector<float> expected(1000);
  for (int i = 0; i < 1000; ++i) {
    positions[i] = i % 4;
    expected[i] = static_cast<float>(i % 4 + 1);
  }
  const Outcome outcome = run_gather(positions);
  EXPECT_EQ(outcome.call.status, PLAIT_OK);
  EXPECT_EQ(outcome.launches, 2);
  EXPECT_EQ(outcome.output, expected);
}

TEST_F(Codegen, AFailedCheckInTheHostStopsTheRun) {
  const auto [call, output, launches] = run_gather(std::vector<int64_t>(1001));
  EXPECT_EQ(call.status, PLAIT_CHECK_FAILED);
  EXPECT_THAT((std::vector{call.check, call.found, call.limit}), ElementsAre(3, 1001, 1000));
  EXPECT_THAT(output, Each(0));
  EXPECT_EQ(run_gather({1}, /*has_memory=*/false).call.status, PLAIT_OUT_OF_MEMORY);
}

TEST_F(Codegen, AFailedCheckInAKernelReadsElementZeroAndStopsTheRun) {
  for (const int64_t position : {4L, -1L, 1L << 40}) {
    const auto [call, output, launches] = run_gather({position});
    EXPECT_EQ(call.status, PLAIT_CHECK_FAILED);
    EXPECT_THAT((std::vector{call.check, call.found, call.limit}), ElementsAre(7, position, 4));
    EXPECT_THAT(output, ElementsAre(1));
    EXPECT_EQ(launches, 0);
  }
}

TEST_F(Codegen, ObjectsAreForTheTargetAndDoNotDependOnTheThreads) {
  for (const target::Cpu& cpu : target::all_cpus()) {
    Module module = gather_program();
    module.functions.push_back(product_tile(cpu));
    std::vector<int> reports;
    const auto objects = codegen::emit_objects(module, cpu, 3, [&](int done, int total) {
      EXPECT_EQ(total, 3);
      reports.push_back(done);
    });
    EXPECT_EQ(reports.back(), 3);
    EXPECT_EQ(objects, codegen::emit_objects(module, cpu, 1));
    constexpr int kMachineOffset = 18;
    for (const std::string& object : objects) {
      EXPECT_EQ(object.substr(1, 3), "ELF");
      EXPECT_EQ(uint8_t(object[kMachineOffset]), cpu.triple.starts_with("aarch64") ? 183 : 62);
    }
  }
}

TEST_F(Codegen, AnExceptionFromTheProgressCallbackEndsTheCompilation) {
  const auto stop = [](int, int) { throw std::runtime_error("stop"); };
  EXPECT_THROW(codegen::emit_objects(gather_program(), host_cpu, 2, stop), std::runtime_error);
}

TEST_F(Codegen, AMissingSymbolIsNamed) {
  const Module module = module_of({}, {Evaluate{call(*context, kIndex, "no_such_function", {})}});
  EXPECT_THAT([&] { Kernel(module, host_cpu); },
              testing::ThrowsMessage<InternalError>(HasSubstr("no_such_function")));
}

TEST_F(Codegen, AProductTileStaysInRegisters) {
  const auto expect = [&](const char* name, const char* fma, int fmas, const char* stack) {
    const target::Cpu cpu = target::find_cpu(name);
    const std::string assembly = codegen::emit_assembly({context, {product_tile(cpu)}}, cpu);
    const size_t top = assembly.find("Inner Loop Header");
    const std::string loop = assembly.substr(top, assembly.find(".LBB", top) - top);
    EXPECT_EQ(occurrences(loop, fma), fmas) << loop;
    EXPECT_THAT(loop, Not(HasSubstr(stack)));
  };
  expect("cpu:x86-64-v3", "vfmadd231ps\t%ymm", 12, "%rsp");
  expect("cpu:x86-64-v4", "vfmadd231ps\t%zmm", 24, "%rsp");
  expect("cpu:aarch64", "fmla\t", 24, "[sp");
}

TEST_F(Codegen, AClampIsTwoInstructionsAndATailMaskIsNarrow) {
  const Expr from = pointer(DType::F32), to = pointer(DType::F32), count = index();
  const Store store = {to, lane(8), clamp(load(from, lane(8)), 0.0, 6.0), lane(8) < count};
  const std::string assembly = codegen::emit_assembly(module_of({from, to, count}, {store}),
                                                      target::find_cpu("cpu:x86-64-v3"));
  for (const char* wanted : {"vmaxps", "vminps", "vpcmpgtd", "vmaskmovps"}) {
    EXPECT_EQ(occurrences(assembly, wanted), 1) << assembly;
  }
  for (const char* unwanted : {"vcmp", "vblend", "vpcmpgtq"}) {
    EXPECT_THAT(assembly, Not(HasSubstr(unwanted)));
  }
}

TEST_F(Codegen, ALoadLeavesALoopOnlyIfParametersDoNotAlias) {
  const Expr from = pointer(DType::F32), to = pointer(DType::F32), count = index(), i = index();
  Module module =
      module_of({from, to, count}, {For{i, 0, count, {Store{to, i, load(from, 0) + 1}}}});
  const std::string listing = codegen::emit_llvm_ir(module, host_cpu);
  EXPECT_LT(listing.find("load float"), listing.find("phi i64")) << listing;

  module.functions[0].no_alias = false;
  float values[3] = {};
  Kernel(module, host_cpu)(values, values, 3);
  EXPECT_THAT(values, ElementsAre(1, 2, 2));
}

}  // namespace
}  // namespace plait
