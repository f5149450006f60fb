#pragma once

#include "runtime/standalone/resources.hpp"

struct plait_context {
  explicit plait_context(plait::runtime::Resources& resources) : resources(resources) {}
  ~plait_context();

  /// False if out of memory.
  bool open(int32_t threads);
  /// plait_model's `run_values_into`.
  int32_t run(const plait_value* inputs, const plait_tensor* const* destinations,
              plait_value* outputs, const double** seconds);

  plait::runtime::Resources& resources;
  plait_pool* pool = nullptr;
  plait_arena* temporaries = nullptr;
  /// Runs take turns with two, so that one can read the other's outputs.
  plait::runtime::Shelf shelves[2];
  int next_shelf = 0;
  int last_variant = 0;
  plait_allocator allocator = nullptr;
  void* user = nullptr;
  int32_t (*wants_stop)(void* user) = nullptr;
  void* stop_user = nullptr;
  /// For the functions that take tensors to put them in.
  plait::runtime::List<plait_value> values;
};
