// The one way to run a program: in the process that compiled it, from the cache or a pickle, or as
// a library.
#pragma once

#include "plait/plait.h"
#include "runtime/model/variant.hpp"

namespace plait::runtime {

/// Where a run puts what it returns. Its owner resets it once that is no longer needed.
struct Shelf {
  plait_arena* host = nullptr;
  DeviceArena* device = nullptr;  ///< Needed only by a GPU's run that has no allocator.
};

/// What one run at a time works in.
struct Workspace {
  plait_pool* pool = nullptr;
  plait_arena* temporaries = nullptr;
  Shelf shelf;
};

/// What random operators read.
struct Randomness {
  int64_t runs = 0;  ///< Those before this one. Threads count them together.
  int64_t salt = 0;
};

/// Where an allocator's memory lies.
enum class Allocated : uint8_t {
  Apart,        ///< Aligned, and apart from all else.
  ToBeChecked,  ///< Likewise, or else the run is refused.
  Anywhere,     ///< Wherever a destination may.
};

struct Request {
  const plait_value* inputs = nullptr;
  /// Optional. For each output, the caller's memory for it, or null.
  const plait_tensor* const* destinations = nullptr;
  /// Optional. It gives the memory for the other outputs, in place of the shelf.
  plait_allocator allocator = nullptr;
  Allocated allocated = Allocated::ToBeChecked;
  /// Optional, as in plait_call.
  void (*after_launch)(void* user, int64_t launch, const int64_t* args) = nullptr;
  void* user = nullptr;  ///< For those two.
  Randomness* randomness = nullptr;
  bool profiles = false;
};

struct KernelCounts {
  int64_t runs;
  int64_t tally[2];  ///< As in plait_call.
};

struct Reply {
  plait_value* outputs = nullptr;  ///< The caller gives room for these.
  int variant = 0;                 ///< Which has served.
  /// For a profile, by kernel.
  double* seconds = nullptr;
  KernelCounts* counts = nullptr;
};

/// The first of the variants whose terms and guards hold gives the answer. It returns one of
/// plait.h's results, with a fault unless that is PLAIT_SUCCESS. After PLAIT_NOT_COMPILED the
/// inputs are valid, nothing has been written, and the fault is what the nearest variant assumes.
int32_t run(Tables<Interface> interface, std::span<Variant* const> variants,
            const Workspace& workspace, const Request& request, Reply& reply);

}  // namespace plait::runtime
