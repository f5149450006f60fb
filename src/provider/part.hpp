// A part of a graph, compiled, which ONNX Runtime runs as one node.
#pragma once

#include <atomic>
#include <mutex>

#include "plait/guest.hpp"
#include "plait/labels.hpp"
#include "provider/excerpt.hpp"
#include "provider/stand_in.hpp"

namespace plait::provider {

/// Any number of threads may run it at once.
class Part {
 public:
  /// It keeps nothing of the excerpt or of its graph. The salt is for its random operators.
  Part(const Excerpt& excerpt, Ort::ConstGraph graph, Options options, uint64_t salt);

  size_t weight_bytes() const;
  void run(Ort::KernelContext context, const Spread& spread) const;

 private:
  Program compile_model(const std::string& bytes, const Options& options) const;
  const Program& program_for(const std::vector<Array>& inputs) const;
  void run_program(Ort::KernelContext context, const Spread& spread) const;

  Options options_;
  uint64_t salt_;
  /// The model for inputs of any shape. Its data is the part's own copy.
  Written any_shape_;
  std::vector<TensorInfo> expected_;
  std::optional<Program> program_;
  /// By output: the strings among which the program gives positions, or else null.
  std::vector<const Labels*> labels_;

  // A file may be wrong about the shapes inside it, which ONNX Runtime lets pass.
  mutable std::once_flag met_other_shape_;
  mutable std::optional<Program> program_for_any_shape_;

  // A graph whose structure depends on the inputs may be refused only once they come.
  mutable std::once_flag met_refusal_;
  mutable std::optional<StandIn> stand_in_;
  mutable std::atomic<bool> has_stand_in_ = false;
};

}  // namespace plait::provider
