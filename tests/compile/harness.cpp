#include "compile/harness.hpp"

#include <sys/mman.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>

#include "base/dispatch.hpp"
#include "base/support.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/compile/processor.hpp"
#include "driver/program/executable.hpp"
#include "interpret/interpret.hpp"
#include "ir/print.hpp"

namespace plait::testing {
namespace {

/// No test may use the user's compile cache, or be served by what an earlier one compiled.
[[gnu::constructor]] void turn_the_cache_off() { setenv("PLAIT_CACHE_SIZE", "0", 1); }

/// Its last byte is the last of a page, and the page after cannot be touched.
Array fenced_array(DType dtype, const std::vector<int64_t>& shape) {
  constexpr int64_t kPage = 1 << 16;
  const auto bytes = static_cast<int64_t>(Array(dtype, shape, nullptr, nullptr).bytes());
  const int64_t usable = round_up(bytes, kPage);
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, usable + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + kPage, usable, PROT_READ | PROT_WRITE);
  std::memset(pages + kPage, 0xff, usable);
  const std::shared_ptr<void> owner(pages,
                                    [usable](void* start) { munmap(start, usable + 2 * kPage); });
  return {dtype, shape, pages + kPage + usable - bytes, owner};
}

/// Floats are multiples of 1/8, so that comparisons and roundings do not hinge on a last bit.
Array random_array(DType dtype, const std::vector<int64_t>& shape, uint64_t seed) {
  std::mt19937_64 random(seed);
  Array array = fenced_array(dtype, shape);
  with_storage_type(dtype, [&]<class T>(T) {
    for (T& element : array.elements<T>()) {
      const int64_t drawn = static_cast<int64_t>(random() % 33) - 16;
      element = dtype == DType::Bool ? T(drawn & 1)
                : is_float(dtype)    ? T(double(drawn) / 8)
                                     : T(drawn);
    }
  });
  return array;
}

/// The first position at which they differ by more than rounding, or -1.
int64_t first_difference(const Array& found, const Array& expected, double tolerance) {
  double scale = 1;
  for (int64_t i = 0; i < expected.count(); ++i) {
    if (std::isfinite(expected.real_at(i))) scale = std::max(scale, std::abs(expected.real_at(i)));
  }
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double a = found.real_at(i);
    const double b = expected.real_at(i);
    const bool same = is_float(found.dtype()) ? a == b || (std::isnan(a) && std::isnan(b)) ||
                                                    std::abs(a - b) <= tolerance * scale
                                              : found.integer_at(i) == expected.integer_at(i);
    if (!same) return i;
  }
  return -1;
}

}  // namespace

ir::Tensor GraphBuilder::input(const ir::Shape& shape, DType dtype) {
  return graph_.inputs.emplace_back(
      ir::input(context(), "x" + std::to_string(graph_.inputs.size()), dtype, shape));
}

ir::Tensor GraphBuilder::weights(const std::vector<int64_t>& shape) {
  return ir::constant(context(), random_array(DType::F32, shape, seed_++));
}

ir::Graph GraphBuilder::finish(const std::vector<ir::Tensor>& outputs) {
  for (ir::Tensor output : outputs)
    graph_.outputs.push_back({"y" + std::to_string(graph_.outputs.size()), output, output.shape()});
  graph_.binders =
      mapped(context().binders(0), [](const ir::TensorNode* node) { return ir::Tensor(node); });
  return graph_;
}

target::Cpu host_like(std::string_view target) {
  const target::Cpu host = target::find_cpu("cpu");
  target::Cpu cpu = target::find_cpu(target);
  if (!driver::why_cannot_run(driver::processor_of(cpu)).empty()) {
    for (target::ProductInstruction& product : cpu.products) product.intrinsic.clear();
  }
  cpu.triple = host.triple;
  cpu.processor = host.processor;
  cpu.features = host.features;
  cpu.has_fma = host.has_fma;
  cpu.threads = 2;
  return cpu;
}

::testing::AssertionResult matches_evaluator(const ir::Graph& graph, const target::Target& target,
                                             const std::vector<Sizes>& sizes, double tolerance) {
  return matches_evaluator(graph, driver::compile_graph(graph, target), target, sizes, tolerance);
}

::testing::AssertionResult matches_evaluator(const ir::Graph& graph,
                                             const driver::Compilation& compiled,
                                             const target::Target& target,
                                             const std::vector<Sizes>& sizes, double tolerance) {
  const driver::Executable program(compiled.artifact, target.cpu.threads);
  const auto run = [&](const std::vector<Array>& inputs) {
    std::vector<Array> found(graph.outputs.size());
    program.run(inputs, {.allocate = [&](int output, DType, std::span<const int64_t> shape) {
                  found[output] = fenced_array(graph.outputs[output].tensor.dtype(),
                                               {shape.begin(), shape.end()});
                  return found[output].data();
                }});
    return found;
  };
  ::testing::AssertionResult result = runs_like_evaluator(graph, run, sizes, tolerance);
  return result ? result : result << fuse::to_string(compiled.forms.plan);
}

::testing::AssertionResult runs_like_evaluator(const ir::Graph& graph, const Runner& run,
                                               const std::vector<Sizes>& sizes, double tolerance) {
  for (const Sizes& size : sizes) {
    const std::vector<Array> inputs = mapped(graph.inputs, [&](ir::Tensor input) {
      const auto shape = mapped(input.shape(), [&](ir::Expr dim) {
        return dim.is_literal() ? dim.bits() : size.at(dim.name());
      });
      return random_array(input.dtype(), shape, input.id());
    });
    const std::vector<Array> found = run(inputs);
    const std::vector<Array> expected = interpret::evaluate(graph, inputs);
    for (size_t i = 0; i < found.size(); ++i) {
      const int64_t at = found[i].shape() == expected[i].shape()
                             ? first_difference(found[i], expected[i], tolerance)
                             : 0;
      if (at < 0) continue;
      auto failure = ::testing::AssertionFailure()
                     << "output " << i << " of shape " << shape_text(found[i].shape()) << " at "
                     << ::testing::PrintToString(size);
      if (at < std::min(found[i].count(), expected[i].count()))
        failure << " has " << found[i].real_at(at) << " at " << at << ", not "
                << expected[i].real_at(at);
      return failure << "\n" << ir::to_string(graph);
    }
  }
  return ::testing::AssertionSuccess();
}

void for_each_seed(uint64_t count, ir::Graph (*generate)(uint64_t),
                   const std::function<target::Target(uint64_t)>& target_for) {
  const std::vector<Sizes> sizes = {{{"m", 1}, {"n", 1}},
                                    {{"m", 19}, {"n", 6}},
                                    {{"m", 0}, {"n", 9}},
                                    {{"m", 8}, {"n", 37}},
                                    {{"m", 3}, {"n", 0}}};

  uint64_t first = 0;
  if (const char* seeds = std::getenv("PLAIT_SEEDS")) {
    char* comma = nullptr;
    first = std::strtoull(seeds, &comma, 10);
    count = *comma == ',' ? std::strtoull(comma + 1, nullptr, 10) : 1;
  }
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const ir::Graph graph = generate(seed);
    try {
      EXPECT_TRUE(matches_evaluator(graph, target_for(seed), sizes)) << "seed " << seed;
    } catch (const std::exception& error) {
      ADD_FAILURE() << "seed " << seed << ": " << error.what() << "\n" << ir::to_string(graph);
    }
  }
}

}  // namespace plait::testing
