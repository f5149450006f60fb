// A compiled model: all that running it takes, and nothing of the compiler.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/c_family/source.hpp"
#include "driver/processor.hpp"
#include "plait/nki.hpp"
#include "plait/plait.hpp"

namespace plait::driver {

struct CheckInfo {
  enum class About : uint8_t { Input, Sizes, Values };
  std::string message;
  About about = About::Values;
  int input = 0;
};

struct Manifest {
  std::string target;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<KernelInfo> kernels;
  /// The kernel that each launch belongs to. One with size conditions has several to choose from.
  std::vector<int> kernel_of_launch;
  std::vector<CheckInfo> checks;
};

/// Kernels as source, which the vendor's compiler takes when the artifact is loaded.
struct DeviceKernels {
  target::Gpu gpu;
  codegen::Sources sources;
  std::vector<std::string> options;
  std::vector<int> source_of_launch;
  /// Whether it was lowered with Placement::Apart; and then, each weight's offset and size.
  bool is_apart = false;
  std::vector<std::pair<int64_t, int64_t>> weight_spans;
};

struct Artifact {
  Manifest manifest;
  /// Position-independent object files. For a GPU, they hold only the host function.
  std::vector<std::string> objects;
  /// Bytes.
  Array weights;
  std::optional<DeviceKernels> device;
  /// For Trainium, in place of any objects. Its weights are left for the Executable to fill in.
  std::optional<NkiModule> nki;
  /// What the objects need.
  Processor processor;
};

}  // namespace plait::driver
