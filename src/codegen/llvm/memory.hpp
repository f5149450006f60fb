// Loads and stores: dense, strided or scattered, and guarded or not. None assumes any alignment,
// since weights are read where they lie in a model's file.
#pragma once

#include "codegen/llvm/builder.hpp"

namespace plait::codegen {

/// The elements that a load or a store reaches.
struct Access {
  ir::Type type;  ///< Of the value in a register.
  Value pointer;
  /// Either a vector with the index of each lane, or the first lane's index, with `stride` the
  /// distance to the next.
  Value index;
  Value stride = nullptr;
  Value guard = nullptr;  ///< A scalar or a vector; null for none.
};

Value element_address(Builder& builder, DType element, Value pointer, Value index);
/// `fill` stands in where the guard is false.
Value load(Builder& builder, const Access& access, Value fill);
void store(Builder& builder, const Access& access, Value value);
/// As `store`, but past the caches if it is a whole, aligned vector.
void stream(Builder& builder, const Access& access, Value value);
/// Must follow those, before another thread is told of them.
void finish_streams(Builder& builder);

}  // namespace plait::codegen
