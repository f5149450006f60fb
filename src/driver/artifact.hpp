// A compiled model: all that running it takes, and nothing of the compiler.
#pragma once

#include <string>
#include <vector>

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

struct Artifact {
  Manifest manifest;
  /// Position-independent object files.
  std::vector<std::string> objects;
  /// Bytes.
  Array weights;
};

}  // namespace plait::driver
