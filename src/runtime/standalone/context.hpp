#pragma once

#include "runtime/lane.hpp"
#include "runtime/standalone/resources.hpp"

struct plait_context {
  /// Where one run's outputs live. Runs take turns with two, so that one can read the other's.
  struct Shelf {
    plait_arena* host = nullptr;
    plait::runtime::DeviceArena* device = nullptr;
  };

  explicit plait_context(plait::runtime::Resources& resources) : resources(resources) {}
  ~plait_context();

  /// False if out of memory.
  bool open(int32_t threads);

  plait::runtime::Resources& resources;
  plait_pool* pool = nullptr;
  plait_arena* temporaries = nullptr;
  plait::runtime::List<plait_lane*> lanes;  ///< By variant. Null until they are needed.
  Shelf shelves[2];
  int next_shelf = 0;
  int last_variant = 0;
  plait_allocator allocator = nullptr;
  void* user = nullptr;
  int32_t (*wants_stop)(void* user) = nullptr;
  void* stop_user = nullptr;
  /// For `run` to put its tensors in.
  plait::runtime::List<plait_value> values;
};

namespace plait::runtime {

/// plait_model's `run_values`.
int32_t run(plait_context& context, const plait_value* inputs, plait_value* outputs,
            const double** seconds);

}  // namespace plait::runtime
