// Stopping a compile or a run from outside, as Ctrl-C should.
#pragma once

#include <cstdint>
#include <exception>

#include "plait/export.hpp"

namespace plait {

/// While one exists, whatever its thread compiles or runs calls `check` about twenty times a
/// second; shorter work never does. An exception from `check` abandons the work and reaches its
/// caller. Models and programs stay usable. They may nest, and the innermost counts.
class PLAIT_API Interruptible {
 public:
  explicit Interruptible(void (*check)());
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  /// Calls this thread's `check`, if it has one and that is due. Returns whether it has thrown,
  /// now or before.
  static bool has_fired() noexcept;
  /// Likewise, but throws what it threw.
  static void poll();

 private:
  void (*check_)();
  Interruptible* outer_;
  int64_t due_ = 0;  ///< In nanoseconds, from the first poll on.
  std::exception_ptr thrown_;
};

}  // namespace plait
