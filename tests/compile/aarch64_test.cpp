// AArch64's own machine code, linked with the runtime by Debian's cross compiler and run by QEMU.
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/support.hpp"
#include "compile/harness.hpp"
#include "compile/shuffled_graphs.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/store/library/embedded.hpp"
#include "ir/operation.hpp"
#include "ops/packing.hpp"
#include "ops/quantize.hpp"

namespace plait::testing {
namespace {

using namespace ir;
namespace fs = std::filesystem;

/// Speaks to runner.c.
class EmulatedProgram {
 public:
  EmulatedProgram(const Graph& graph, const target::Cpu& cpu)
      : artifact_(driver::compile_graph(graph, cpu).artifact) {
    std::string folder = (fs::temp_directory_path() / "plait-aarch64-XXXXXX").string();
    ensure(mkdtemp(folder.data()) != nullptr, "cannot make {}", folder);
    folder_ = folder;
    for (size_t i = 0; i < artifact_.objects.size(); ++i)
      std::ofstream(folder_ / fmt::format("{}.o", i), std::ios::binary) << artifact_.objects[i];
    fs::create_directory_symlink(PLAIT_SOURCE_DIR, folder_ / "plait");
    std::ofstream(folder_ / "runtime.a", std::ios::binary) << driver::runtime_archive("aarch64");
    shell(
        "aarch64-linux-gnu-gcc -static -pthread -w -Iplait/src -o runner *.o "
        "plait/tests/compile/runner.c runtime.a -lm");
  }
  EmulatedProgram(const EmulatedProgram&) = delete;
  ~EmulatedProgram() { fs::remove_all(folder_); }

  std::vector<Array> run(const std::vector<Array>& inputs) const {
    write_request(inputs);
    shell("qemu-aarch64 -cpu max ./runner < in > out");
    std::ifstream file(folder_ / "out", std::ios::binary);
    const auto read_string = [&](const auto& allocate) {
      int64_t bytes = 0;
      file.read(reinterpret_cast<char*>(&bytes), sizeof bytes);
      file.read(reinterpret_cast<char*>(allocate(bytes)), bytes);
    };
    return mapped(artifact_.manifest.outputs, [&](const TensorInfo& output) {
      std::vector<int64_t> shape(output.shape.size());
      read_string([&](int64_t) { return shape.data(); });
      Array array(output.dtype, shape);
      read_string([&](int64_t) { return array.data(); });
      return array;
    });
  }

 private:
  void shell(const std::string& command) const {
    const std::string line = fmt::format("cd '{}' && {}", folder_.string(), command);
    ensure(std::system(line.c_str()) == 0, "this failed: {}", command);
  }

  void write_request(const std::vector<Array>& inputs) const {
    std::ofstream file(folder_ / "in", std::ios::binary);
    const auto number = [&](size_t value) {
      file.write(reinterpret_cast<const char*>(&value), sizeof value);
    };
    const auto string = [&](const void* data, size_t bytes) {
      number(bytes);
      file.write(static_cast<const char*>(data), static_cast<std::streamsize>(bytes));
    };
    number(artifact_.weights.size());
    for (const driver::Weight& weight : artifact_.weights)
      string(weight.bytes.data(), weight.id.bytes);
    number(inputs.size());
    for (const Array& input : inputs) {
      number(static_cast<size_t>(input.dtype()));
      string(input.shape().data(), input.shape().size() * sizeof(int64_t));
      string(input.data(), input.bytes());
    }
    number(artifact_.manifest.outputs.size());
    for (const TensorInfo& output : artifact_.manifest.outputs) number(size_of(output.dtype));
  }

  driver::Artifact artifact_;
  fs::path folder_;
};

class AArch64 : public ::testing::Test, public GraphBuilder {
 protected:
  const Expr rows = symbol("rows");

  Tensor conv(Tensor x, int64_t channels, int64_t groups) {
    const ops::Window window{
        .size = {3, 3}, .strides = {1, 1}, .dilations = {1, 1}, .padding = {{1, 1}, {1, 1}}};
    return ops::conv(x, weights({channels, x.dim(1).bits() / groups, 3, 3}), window, groups);
  }

  Tensor bytes(const std::vector<int64_t>& shape) {
    return ops::map(weights(shape), [](Expr v) { return cast(DType::U8, (v + 2.0) * 63.0); });
  }
};

TEST_F(AArch64, EveryKindOfScheduleIsRight) {
  const Tensor x = input({rows, 64});
  const Tensor keys = ops::map(ops::matmul(x, weights({64, 37})), [](Expr v) { return erf(v); });
  const Tensor attention =
      ops::matmul(ops::softmax(ops::matmul(keys, ops::transpose(keys, {1, 0})), {-1}), keys);
  const Tensor image = conv(conv(conv(input({1, 32, 17, 18}), 32, 8), 34, 1), 34, 34);

  const ops::Quantized codes{input({rows, 67}, DType::U8), {}, input({}, DType::U8)};
  const Tensor nibbles = ops::unpack(bytes({21, 32}), 1, ops::Packing::of_bits(4), 64);
  const Tensor decoded =
      ops::dequantize({nibbles, ops::per_block(weights({21, 2}), nibbles, 1, 32), {}});
  const Tensor halves = ops::astype(ops::astype(weights({64, 21}), DType::F16), DType::F32);

  const Graph graph =
      finish({attention, image, ops::standardize(x, {-1}, 1e-5).value, ops::sum(x, {0}),
              ops::transpose(x, {1, 0}), ops::matmul(codes, {bytes({67, 21}), {}, {}}).codes,
              ops::matmul(x, ops::transpose(decoded, {1, 0})), ops::matmul(x, halves)});
  target::Cpu cpu = target::find_cpu("cpu:aarch64+dot");
  cpu.threads = 3;
  const EmulatedProgram program(graph, cpu);
  EXPECT_TRUE(runs_like_evaluator(graph, [&](const auto& inputs) { return program.run(inputs); },
                                  {{{"rows", 1}}, {{"rows", 45}}}));
}

TEST_F(AArch64, SortsAndPartitionsAreRight) {
  const Tensor keys = input({rows});
  const Tensor signs = ops::map(keys, [](Expr key) { return key > 0; });
  const Graph graph =
      finish({argsort(keys, 0, rows, /*descending=*/false),
              argsort(input({2, rows}, DType::I64), 1, rows / 9, /*descending=*/true),
              argsort(input({rows, 9}), 1, 3, /*descending=*/true),
              argsort(signs, 0, rows - rows / 4, /*descending=*/true)});
  const EmulatedProgram program(graph, target::find_cpu("cpu:aarch64"));
  EXPECT_TRUE(runs_like_evaluator(graph, [&](const auto& inputs) { return program.run(inputs); },
                                  {{{"rows", 11}}, {{"rows", 1203}}}));
}

TEST_F(AArch64, ShufflesAndDoublesAreRight) {
  const Tensor x = input({symbol("m"), symbol("n")}, DType::F64);
  const Graph doubles = finish({ops::map(x, [](Expr v) {
    return exp(v) + log(v + 3.0) + tanh(v) + erf(v) + sin(v) + cos(v * 0x1p40) + v % 0.3;
  })});
  for (const Graph& graph :
       {transposes(), strided_reads(), short_row_maps(3), short_row_reductions(3), doubles}) {
    const EmulatedProgram program(graph, target::find_cpu("cpu:aarch64"));
    EXPECT_TRUE(runs_like_evaluator(graph, [&](const auto& inputs) { return program.run(inputs); },
                                    {{{"m", 69}, {"n", 83}}}));
  }
}

}  // namespace
}  // namespace plait::testing
