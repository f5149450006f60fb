// Whose threads run a session's parts.
//
// ONNX Runtime's threads spin for a long while after their work, and a second pool would have to
// fight them for the cores. So plait borrows them, and uses its own only if they are too few.
#pragma once

#include <mutex>

#include "plait/guest.hpp"
#include "provider/ort.hpp"

namespace plait::provider {

class Threads {
 public:
  /// With 0, the session's threads are enough, however many they are.
  explicit Threads(int wanted) : wanted_(wanted) {}

  /// For one run of a part. It is empty if plait is to use its own threads.
  Spread for_run(Ort::KernelContext context) const;

 private:
  int wanted_;
  mutable std::once_flag counted_;
  mutable bool are_enough_ = true;
};

}  // namespace plait::provider
