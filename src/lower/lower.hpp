// From loop trees to functions that need nothing but spelling.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "ir/function.hpp"
#include "ir/schedule.hpp"
#include "lower/overlaps.hpp"

namespace plait::lower {

/// The name of the mixed function, and later of the host function.
inline constexpr const char* kEntry = "plait_main";

/// Where tensors are kept.
enum class Placement : uint8_t {
  Host,
  Device,
  /// Each in a buffer of its own of just its size, so that a tool can see an overrun.
  Apart,
};

/// In bytes, of each temporary.
constexpr int alignment_of(Placement placement) { return placement == Placement::Host ? 64 : 256; }

struct Lowered {
  ir::Module module;
  Placement placement = Placement::Host;
  Overlaps overlaps;
};

/// One mixed function, which checks its arguments, binds the sizes, checks the facts, obtains the
/// outputs' memory, and holds every kernel in order; followed by the shared functions.
Lowered make_mixed(const ir::Schedule& schedule, Placement placement = Placement::Host);

/// Replaces a mixed function's Global and Worker allocations with places in one reservation; or,
/// if they are to be Apart, with a reservation each, of just its size.
void plan_memory(ir::Function& mixed, Placement placement = Placement::Host);

/// Makes each Device region a function named `<name>_kernel<k>`, and launches it in the region's
/// place. Regions that come out identical share a function.
void split_host_and_device(ir::Module& module);

}  // namespace plait::lower
