// Whose threads run a session's parts.
//
// ONNX Runtime's threads spin for a long while after their work, and a second pool would have to
// fight them for the cores. So where they have work, plait borrows them. Its own launch sooner.
#pragma once

#include <mutex>

#include "plait/guest.hpp"
#include "provider/settings.hpp"

namespace plait::provider {

class Threads {
 public:
  explicit Threads(const Settings& settings)
      : wanted_(settings.options.threads), session_spins_(settings.session_spins) {}

  /// Says that ONNX Runtime has nodes of its own to run.
  void expect_company() { has_company_ = true; }

  /// For one run of a part. It is empty if plait is to use its own threads.
  Spread for_run(Ort::KernelContext context) const;

 private:
  int wanted_;  ///< 0: whichever the session has.
  bool session_spins_;
  bool has_company_ = false;
  mutable std::once_flag decided_;
  mutable bool borrows_ = false;
};

}  // namespace plait::provider
