// Constants that need computing, packed weights above all, go through the same compiler, for this
// machine, and the resulting program runs once with the weights as its outputs.
#include "driver/compile/weights.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <unordered_map>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/private_copy.hpp"
#include "base/support.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/compile/weight_keys.hpp"
#include "driver/program/executable.hpp"

namespace plait::driver {
namespace {

/// A weight that needs no preparing and is as large as this is usually a table of embeddings, of
/// which a run reads a few rows. So it stays in a file, if it came from one.
constexpr int64_t kFewestMappedBytes = int64_t{1} << 20;

using Batch = WeightMaker::Batch;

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

void compute(const Batch& batch, const ir::Graph& main, int threads) {
  const auto [graph, sources] = optimize::preparation_of(main, batch.constants);
  const target::Cpu host = cpu_for({.threads = threads});
  const Forms forms = translate(graph, host);
  const Executable program(generate(forms, host), host.threads);
  const std::vector<std::vector<size_t>> finished = last_reads(forms.plan);
  const auto memory_of = [&](int output, DType, std::span<const int64_t>) {
    return batch.weights[output]->bytes.data();
  };
  const auto release_sources = [&](int launch, const int64_t*) {
    for (size_t source : finished[program.manifest().kernel_of_launch[launch]])
      release_pages(sources[source]);
  };
  program.run(sources, {.allocate = memory_of, .after_launch = release_sources});
}

void touch(const Batch& batch) {
  for (const Weight* weight : batch.weights) {
    const size_t into_page = reinterpret_cast<uintptr_t>(weight->bytes.data()) % getpagesize();
    madvise(weight->bytes.data() - into_page, into_page + weight->id.bytes, MADV_POPULATE_WRITE);
  }
}

void copy(const Batch& batch) {
  for (size_t n = 0; n < batch.weights.size(); ++n) {
    const Array& stored = batch.constants[n].data();
    std::copy_n(stored.data(), stored.bytes(), batch.weights[n]->bytes.data());
    release_pages(stored);
  }
}

/// To a file of their own, so that they keep no more of the model than themselves.
void map(const Batch& batch) {
  if (batch.weights.empty()) return;
  const std::optional<std::vector<Array>> copies =
      private_copy(mapped(batch.constants, [](ir::Tensor constant) {
        return array_of(bytes_of(constant.data()), constant.data().owner());
      }));
  if (!copies) fail<ModelError>("cannot read the model's weights: their file has been cut short");
  for (size_t n = 0; n < copies->size(); ++n) batch.weights[n]->bytes = (*copies)[n];
}

}  // namespace

int64_t bytes_in(ir::Tensor weight) {
  return product(weight.shape()).bits() * size_of(weight.dtype());
}

WeightMaker::WeightMaker(const optimize::Separated& graphs)
    : graphs_(graphs), keys_(keys_of(graphs.constants)) {
  std::vector<Weight*> in_memory;
  for (size_t n = 0; n < keys_.size(); ++n) {
    const ir::Tensor constant = graphs.constants[n];
    const auto [entry, is_new] = by_key_.emplace(keys_[n], Weight{{keys_[n], bytes_in(constant)}});
    Weight& weight = entry->second;
    if (!is_new) continue;
    if (std::optional<Array> held = find_weight(weight.id)) {
      weight.bytes = std::move(*held);
      continue;
    }
    const bool is_stored = constant.kind() == ir::TensorKind::Constant;
    const bool stays_in_file =
        is_stored && is_mapped(constant.data()) && weight.id.bytes >= kFewestMappedBytes;
    Batch& batch = stays_in_file ? in_file_ : is_stored ? copied_ : computed_;
    batch.weights.push_back(&weight);
    batch.constants.push_back(constant);
    if (!stays_in_file) in_memory.push_back(&weight);
  }
  allocate(in_memory);
  started_ = std::async([this] {
    touch(computed_);
    copy(copied_);
    map(in_file_);
  });
}

std::vector<Weight> WeightMaker::finish(int threads) {
  if (!computed_.weights.empty()) compute(computed_, graphs_.main, threads);
  started_.get();
  for (auto& [key, weight] : by_key_) share(weight);
  return mapped(keys_, [&](const Digest& key) { return by_key_.at(key); });
}

}  // namespace plait::driver
