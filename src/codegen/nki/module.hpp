// A lowered module as one Python file: NKI kernels, NumPy functions for what the host computes, and
// `run`, which calls them in order.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/schedule.hpp"

namespace plait::codegen::nki {

/// The file beside the module that holds its weights.
inline constexpr const char* kWeightsFile = "weights.bin";

struct Interface {
  const ir::Schedule& schedule;
  /// Where each weight is in its file, and then the file's size.
  const std::vector<int64_t>& weight_offsets;
  std::string generation;
  /// For a comment on each function: what it computes.
  std::map<std::string, std::string> notes;
};

struct Source {
  std::string text;
  /// The part of it that defines each kernel or host function.
  std::map<std::string, std::string> functions;
};

/// The module is split, and its memory is not planned: each kernel makes its own result.
Source print(const ir::Module& module, const Interface& interface);

}  // namespace plait::codegen::nki
