// Many threads on one program, through the public interface alone, for ThreadSanitizer to watch.
// PLAIT_LARGE_TESTS=1 makes it 100,000 calls.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <thread>

#include "plait/interrupt.hpp"
#include "plait/plait.hpp"

namespace plait {
namespace {

using protozero::pbf_writer;
using Axes = std::vector<int64_t>;

constexpr int kThreads = 8;

void add_node(pbf_writer& graph, const char* op, const char* a, const char* b, const char* result) {
  pbf_writer node(graph, 1);
  node.add_string(1, a);
  node.add_string(1, b);
  node.add_string(2, result);
  node.add_string(4, op);
}

void add_port(pbf_writer& graph, int field, const char* name, DType dtype,
              std::initializer_list<const char*> sizes) {
  pbf_writer port(graph, field);
  port.add_string(1, name);
  pbf_writer type(port, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, static_cast<int>(dtype));
  pbf_writer shape(tensor, 2);
  for (const char* size : sizes) pbf_writer(shape, 1).add_string(2, size);
}

/// y = x * x - sum(x, axes). The axes are [1] unless a call gives others, which takes a variant.
Model centring() {
  std::string bytes;
  {
    pbf_writer model(bytes);
    model.add_int64(1, 8);
    pbf_writer(model, 8).add_int64(2, 17);
    pbf_writer graph(model, 7);
    add_node(graph, "ReduceSum", "x", "axes", "sum");
    add_node(graph, "Mul", "x", "x", "square");
    add_node(graph, "Sub", "square", "sum", "y");
    add_port(graph, 11, "x", DType::F32, {"rows", "columns"});
    add_port(graph, 11, "axes", DType::I64, {"count"});
    add_port(graph, 12, "y", DType::F32, {"rows", "columns"});
    pbf_writer axes(graph, 5);
    axes.add_int64(1, 1);
    axes.add_int32(2, static_cast<int>(DType::I64));
    axes.add_int64(7, 1);
    axes.add_string(8, "axes");
  }
  return Model::from_bytes(bytes);
}

/// Its elements are small integers, so that sums are exact in any order.
Array random_matrix(int64_t longest, std::minstd_rand& random) {
  std::uniform_int_distribution<int64_t> size(1, longest);
  Array x(DType::F32, {size(random), size(random)});
  for (float& element : x.elements<float>()) element = static_cast<float>(random() % 16);
  return x;
}

bool is_right(const Array& x, const Axes& axes, const Array& y) {
  if (y.shape() != x.shape()) return false;
  bool is_summed[2] = {};
  for (const int64_t axis : axes) is_summed[axis & 1] = true;
  const int64_t columns = x.shape()[1];
  const auto group_of = [&](int64_t i) {
    return (is_summed[0] ? 0 : i - i % columns) + (is_summed[1] ? 0 : i % columns);
  };
  const int64_t count = x.count();
  const float* given = x.elements<float>().data();
  const float* found = y.elements<float>().data();
  std::vector<float> sums(count);
  for (int64_t i = 0; i < count; ++i) sums[group_of(i)] += given[i];
  for (int64_t i = 0; i < count; ++i) {
    if (found[i] != given[i] * given[i] - sums[group_of(i)]) return false;
  }
  return true;
}

bool gives_right_result(const Program& program, const Array& x, Axes axes) {
  NamedArrays inputs{{"x", x}};
  if (!axes.empty()) inputs["axes"] = {DType::I64, {std::ssize(axes)}, axes.data(), nullptr};
  return is_right(x, axes.empty() ? Axes{1} : axes, program.run(inputs).at(0));
}

/// Most calls are small, some are large enough for the pool, and a few need a rare variant.
int count_right_results(const Program& program, int thread, int calls) {
  const std::vector<Axes> common{{}, {0}, {0, 1}};
  const std::vector<Axes> rare{{1},     {-1},     {-2},     {1, 0},  {-1, 0},
                               {0, -1}, {-1, -2}, {-2, -1}, {-2, 1}, {1, -2}};
  std::minstd_rand random(thread + 1);
  int right = 0;
  for (int call = 1; call <= calls; ++call) {
    const Array x = random_matrix(call % 50 == 0 ? 400 : 24, random);
    const std::vector<Axes>& choices = call % 2000 == 0 ? rare : common;
    right += gives_right_result(program, x, choices[random() % choices.size()]) ? 1 : 0;
    if (call % 100 != 0) continue;
    EXPECT_FALSE(program.kernels().empty());
    EXPECT_THROW(program.run(std::vector{Array(DType::F32, {3})}), InputError);
  }
  return right;
}

TEST(Stress, EightThreadsCallOneProgramAtChangingSizes) {
  const int calls = std::getenv("PLAIT_LARGE_TESTS") != nullptr ? 100'000 : 4'000;
  const Program program = compile(centring(), {.threads = 3, .cache = false});
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int n = 0; n < kThreads; ++n)
      threads.emplace_back([&, n] { right += count_right_results(program, n, calls / kThreads); });
  }
  EXPECT_EQ(right, calls);
  RecordProperty("compilations", program.compilations());
}

TEST(Stress, InterruptingOneThreadLeavesTheOthersAlone) {
  struct Stop {};
  const Program program = compile(centring(), {.threads = 3, .cache = false});
  const std::jthread other([&](const std::stop_token& token) {
    std::minstd_rand random(1);  // NOLINT(cert-msc51-cpp)
    while (!token.stop_requested())
      EXPECT_TRUE(gives_right_result(program, random_matrix(100, random), {}));
  });
  const std::vector inputs{Array(DType::F32, {2000, 1000})};
  const auto run_until_stopped = [&] {
    const Interruptible interruptible([] { throw Stop(); });
    while (true) program.run(inputs);
  };
  for (int round = 0; round < 4; ++round) EXPECT_THROW(run_until_stopped(), Stop);
  EXPECT_TRUE(gives_right_result(program, inputs[0], {}));
}

}  // namespace
}  // namespace plait
