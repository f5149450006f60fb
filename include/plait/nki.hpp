// A program for Trainium is a Python module, so something else has to run it. The Python package
// sees to that; without it, such a program can be compiled, explained and emitted, but not run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plait/array.hpp"
#include "plait/export.hpp"

namespace plait {

struct NkiModule {
  std::string generation;  ///< "trn2"
  std::string text;
  Array weights;  ///< Bytes.
};

struct NkiOutcome {
  /// What the module's CheckFailed exception holds.
  struct Failure {
    int check = 0;
    int64_t found = 0;
    int64_t limit = 0;
  };
  std::vector<Array> outputs;
  std::optional<Failure> failure;
};

struct NkiRunner {
  /// Calls the module's `run`, on any thread.
  NkiOutcome (*run)(const NkiModule& module, const std::vector<Array>& inputs) = nullptr;
  /// What runs the kernels: "plait's simulator".
  std::string (*describe)() = nullptr;
};

/// For the whole process. Call it before anything is compiled.
PLAIT_API void set_nki_runner(NkiRunner runner);

}  // namespace plait
