// Running a part on ONNX Runtime's own kernels after all, in a session inside the user's.
#pragma once

#include "provider/excerpt.hpp"

namespace plait::provider {

class StandIn {
 public:
  /// The model's data must outlive it.
  StandIn(const Written& model, int threads);

  void run(Ort::KernelContext context);

 private:
  Ort::Env environment_;  ///< A process has only one, so this is the user's.
  Ort::Session session_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
};

}  // namespace plait::provider
