// How much work a program's kernels have, and how fast this machine's CPU could do it.
#pragma once

#include <vector>

#include "plait/plait.hpp"

namespace plait {

struct KernelWork {
  double operations = 0;  ///< A multiply-add is two.
  double bytes = 0;       ///< Read from memory and left there, each once.
  /// Whether it has a size that is read from a tensor, which then counts as a typical one.
  bool is_estimate = false;
};

/// For one launch of each kernel of the variant that serves these inputs.
PLAIT_API std::vector<KernelWork> work_of_kernels(const Model& model, const NamedValues& inputs,
                                                  const Options& options = {});

struct KernelProfile {
  double seconds = 0;
  /// The terms of the sums that have a guarded shortcut, and those of them whose test failed, so
  /// that they took the plain form. A saved library counts neither.
  int64_t guarded_terms = 0;
  int64_t plain_terms = 0;
  /// How often it ran: in a loop, many times, and in a branch, perhaps never. A library counts
  /// none.
  int64_t launches = 0;
};

/// Runs once, and describes each of the program's `kernels()`.
PLAIT_API std::vector<KernelProfile> profile_kernels(const Program& program,
                                                     const NamedValues& inputs);

struct Limits {
  double operations_per_second = 0;  ///< In f32 multiply-adds on registers.
  double bytes_per_second = 0;       ///< Read from main memory.
  /// Whether there are more threads than cores. These are then scaled up from the cores' own, and a
  /// profile's times are predicted from those of each task.
  bool is_predicted = false;
};

/// The limits, with that of arithmetic raised to the rate of any of these kernels that is faster: a
/// core's clock varies, so it may be that they ran at a better time than the measurement did.
PLAIT_API Limits raised_by(Limits limits, const std::vector<KernelWork>& work,
                           const std::vector<KernelProfile>& profile);

/// Takes about half a second. With 0 threads, it uses as many as a program would.
PLAIT_API Limits measure_limits(int threads = 0);

}  // namespace plait
