#pragma once

#include "codegen/llvm/builder.hpp"

namespace plait::codegen {

/// These spell the functions of ir/masks.hpp.
Value count_lanes(Builder& builder, Value mask);
Value list_lanes(Builder& builder, Value to, Value first, Value mask);

/// Whether none holds.
Value no_lane(Builder& builder, Value mask);
/// The element of `values` in the first lane that holds. One must.
Value at_first_lane(Builder& builder, Value mask, Value values);

}  // namespace plait::codegen
