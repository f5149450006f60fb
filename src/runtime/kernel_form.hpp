// What the compiler and the runtime both know of a GPU's kernel, beside its name and its text.
#pragma once

#include <cstdint>

namespace plait::runtime {

/// It is launched on a one-dimensional grid, with these parameters in order:
/// - the pointers, each followed in OpenCL by a `long` number of bytes to add to it;
/// - the scalars, 64 bits each, as in a Launch's slots;
/// - a pointer to the run's status: four 64-bit integers, zero to begin with. The thread that first
///   swaps the low 32 bits of the first from 0 to 1 writes its check, found and limit after it.
struct KernelForm {
  int32_t pointers = 0;
  int32_t scalars = 0;
  int32_t threads = 0;  ///< In each group.
  /// Shared memory that the launch must ask for, beyond what the text declares.
  int32_t dynamic_shared_bytes = 0;
  /// Whether it may write to the status.
  bool checks = false;
  /// Whether it may be started while the kernel before it is running: see ir::await_earlier_kernel.
  bool starts_early = false;
  uint16_t padding = 0;  ///< Named, since the struct is stored as its bytes.

  int parameters() const { return pointers + scalars + 1; }
};

}  // namespace plait::runtime
