#include "provider/provider.hpp"

#include <fmt/format.h>
#include <malloc.h>

#include <random>

#include "provider/part.hpp"

namespace plait::provider {
namespace {

/// Trimming the heap takes milliseconds.
constexpr size_t kFewestTrimmedBytes = 1 << 20;

/// A part, as ONNX Runtime calls it.
struct Kernel : OrtNodeComputeInfo {
  Kernel(std::unique_ptr<const Part> compiled, const Threads& sessions)
      : OrtNodeComputeInfo{ORT_API_VERSION}, part(std::move(compiled)), threads(sessions) {
    CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      // ONNX Runtime has freed its copy of the weights by now, but the heap would keep the pages.
      if (static_cast<Kernel*>(self)->part->weight_bytes() >= kFewestTrimmedBytes) malloc_trim(0);
      *state = nullptr;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return status_of([&] { static_cast<Kernel*>(self)->run(Ort::KernelContext(context)); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  }

  void run(Ort::KernelContext context) const { part->run(context, threads.for_run(context)); }

  std::unique_ptr<const Part> part;
  const Threads& threads;
};

uint64_t random_salt() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

Provider::Provider(Settings settings, ControlFlow control_flow, const OrtLogger* logger)
    : OrtEp{ORT_API_VERSION},
      settings_(std::move(settings)),
      control_flow_(control_flow),
      logger_(logger),
      threads_(settings_),
      salt_(settings_.has_seed ? 0 : random_salt()) {
  GetName = [](const OrtEp*) noexcept { return kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode**) noexcept {
    return status_of([&] {
      for (size_t n = 0; n < count; ++n) {
        kernels[n] = static_cast<Provider*>(self)->compile(Ort::ConstGraph(graphs[n]),
                                                           Ort::ConstNode(fused[n]));
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) noexcept {};
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  if (graph.GetParentNode() == nullptr) size_names_ = size_names_of(graph.GetInputs());
  const auto [parts, refusals] = partition(graph, control_flow_);
  if (!refusals.empty()) threads_.expect_company();
  for (const std::string& refusal : refusals)
    log(logger_, ORT_LOGGING_LEVEL_INFO, "plait leaves " + refusal);
  const OrtNodeFusionOptions fusion{ORT_API_VERSION, /*drop_constant_initializers=*/true};
  for (const std::vector<Ort::ConstNode>& part : parts) {
    log(logger_, ORT_LOGGING_LEVEL_INFO, fmt::format("plait takes {} nodes as one", part.size()));
    const std::vector<const OrtNode*> nodes(part.begin(), part.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                        nodes.size(), &fusion));
  }
}

OrtNodeComputeInfo* Provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused) {
  // Not in `claim`, whose errors ONNX Runtime only logs.
  if (size_names_) require_known_sizes(settings_.options, *size_names_);
  const Excerpt excerpt{graph.GetNodes(), fused.GetInputs(), fused.GetOutputs()};
  auto part = std::make_unique<const Part>(excerpt, graph, settings_.options, salt_++);
  return kernels_.emplace_back(std::make_shared<Kernel>(std::move(part), threads_)).get();
}

}  // namespace plait::provider
