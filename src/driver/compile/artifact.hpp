// A compiled model: all that running it takes, and nothing of the compiler.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/c_family/source.hpp"
#include "driver/compile/processor.hpp"
#include "driver/program/weight_table.hpp"
#include "lower/overlaps.hpp"
#include "plait/nki.hpp"
#include "plait/plait.hpp"

namespace plait::driver {

struct CheckInfo {
  std::string message;
  bool is_about_sizes = false;
};

struct Manifest {
  std::string target;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<KernelInfo> kernels;
  /// The kernel that each launch belongs to. One with size conditions has several to choose from.
  std::vector<int> kernel_of_launch;
  std::vector<CheckInfo> checks;
  lower::Overlaps overlaps;
};

/// Kernels as source, which the vendor's compiler takes on a device that their binaries do not
/// suit.
struct DeviceKernels {
  struct Binary {
    int first = 0;  ///< Of `sources.kernels`.
    int count = 0;
    std::string bytes;
  };

  target::Gpu gpu;
  codegen::Sources sources;
  std::vector<std::string> options;
  std::vector<int> source_of_launch;
  bool is_apart = false;  ///< Whether it was lowered with Placement::Apart.
  std::string built_for;  ///< A runtime::Traits::binary_kind.
  std::vector<Binary> binaries;
};

struct Artifact {
  Manifest manifest;
  /// Position-independent object files. For a GPU, they hold only the host function.
  std::vector<std::string> objects;
  std::vector<Weight> weights;
  std::optional<DeviceKernels> device;
  /// For Trainium, in place of any objects. Its own weights are left empty.
  std::optional<NkiModule> nki;
  /// What the objects need.
  Processor processor;
};

}  // namespace plait::driver
