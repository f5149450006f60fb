// The execution provider of one session, which ONNX Runtime asks what it takes, and to compile
// that.
#pragma once

#include "provider/partition.hpp"
#include "provider/settings.hpp"
#include "provider/threads.hpp"

namespace plait::provider {

class Provider : public OrtEp {
 public:
  Provider(Settings settings, ControlFlow control_flow, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  OrtNodeComputeInfo* compile(Ort::ConstGraph graph, Ort::ConstNode fused);

  Settings settings_;
  ControlFlow control_flow_;
  Ort::Logger logger_;
  Threads threads_;
  /// Those of the main graph's inputs.
  std::optional<std::vector<std::string>> size_names_;
  /// Each part takes the next, so that no two draw the same random numbers.
  uint64_t salt_;
  std::vector<std::shared_ptr<OrtNodeComputeInfo>> kernels_;
};

}  // namespace plait::provider
