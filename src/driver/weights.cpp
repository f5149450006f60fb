// Constants that need computing, packed weights above all, go through the same compiler, for this
// machine, and the resulting program runs once with the blob as its outputs.
#include <cstring>
#include <future>
#include <unordered_map>

#include "base/mapped_file.hpp"
#include "base/support.hpp"
#include "driver/buffers.hpp"
#include "driver/executable.hpp"
#include "driver/pipeline.hpp"

namespace plait::driver {
namespace {

/// For each kernel, the inputs that no later one reads.
std::vector<std::vector<size_t>> last_reads(const fuse::Plan& plan) {
  std::unordered_map<ir::Tensor, size_t> last_reader;
  for (size_t kernel = 0; kernel < plan.kernels.size(); ++kernel) {
    for (const fuse::Stage& stage : plan.kernels[kernel].stages) {
      for (ir::Tensor operand : stage.tensor.operands()) last_reader[operand] = kernel;
    }
  }
  std::vector<std::vector<size_t>> inputs(plan.kernels.size());
  for (size_t input = 0; input < plan.graph.inputs.size(); ++input)
    inputs[last_reader[plan.graph.inputs[input]]].push_back(input);
  return inputs;
}

void compute(const optimize::Separated& graphs, const std::vector<void*>& destinations,
             int threads) {
  const target::Cpu host = cpu_for({.threads = threads});
  const Forms forms = translate(graphs.preparation, host);
  const Executable program(generate(forms, host), host.threads);
  const std::vector<std::vector<size_t>> finished = last_reads(forms.plan);
  program.run(
      graphs.sources,
      {.allocate = [&](int output, std::span<const int64_t>) { return destinations[output]; },
       .after_launch =
           [&](int launch, const int64_t*) {
             for (size_t source : finished[program.manifest().kernel_of_launch[launch]])
               release_pages(graphs.sources[source]);
           }});
}

}  // namespace

Array prepare_weights(const optimize::Separated& graphs, const std::vector<int64_t>& offsets,
                      const target::Target& target) {
  Array blob = fresh_pages(offsets.back());
  const auto copy_stored = [&] {
    for (size_t weight = 0; weight < graphs.stored.size(); ++weight) {
      const std::optional<Array>& stored = graphs.stored[weight];
      if (!stored) continue;
      std::memcpy(blob.data() + offsets[weight], stored->data(), stored->bytes());
      release_pages(*stored);
    }
  };
  std::vector<void*> computed;
  for (size_t weight = 0; weight < graphs.stored.size(); ++weight) {
    if (!graphs.stored[weight]) computed.push_back(blob.data() + offsets[weight]);
  }
  // Copying has a core to itself while the kernels that compute the rest are being scheduled.
  std::future<void> copying = std::async(copy_stored);
  if (!computed.empty()) compute(graphs, computed, target.cpu.threads);
  copying.get();
  return blob;
}

}  // namespace plait::driver
