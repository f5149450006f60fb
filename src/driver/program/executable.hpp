// One graph as a program, with its inputs and outputs in order: for the compiler's own uses.
#pragma once

#include "driver/program/runner.hpp"
#include "driver/program/variant.hpp"

namespace plait::driver {

class Executable {
 public:
  /// If the artifact's processor or device is missing, it is `run` that throws.
  Executable(Artifact artifact, int threads, const ProgressCallback& progress = {});

  const Manifest& manifest() const { return variant_.manifest(); }

  std::vector<Array> run(const std::vector<Array>& inputs, const RunHooks& hooks = {}) const;
  /// Fills the array from an address that a launch was given.
  void read(const Array& into, int64_t address) const;

 private:
  Parameters parameters_;
  Variant variant_;
  Runner runner_;
};

}  // namespace plait::driver
