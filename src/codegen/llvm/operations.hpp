// The IR's elementwise operations, on LLVM values. None traps, and none gives poison.
#pragma once

#include "codegen/llvm/builder.hpp"

namespace plait::codegen {

/// An operation that `ir::apply` builds, other than Select. All the operands are of `type`.
Value elementwise(Builder& builder, ir::Op op, ir::Type type, const Values& operands);
/// FloorDiv or FloorMod, where neither operand is negative.
Value divide_naturals(Builder& builder, ir::Op op, ir::Type type, Value a, Value b);
/// Likewise, of any index.
Value divide_by_power_of_two(Builder& builder, ir::Op op, ir::Type type, Value a, int64_t divisor);
/// Whether a condition holds in some lane.
Value any_lane(Builder& builder, Value condition);
/// Op::Cast.
Value convert(Builder& builder, Value value, ir::Type from, ir::Type to);

/// Between a value in a register and its form in memory, which differ for bools.
Value to_stored(Builder& builder, Value value, ir::Type type);
Value from_stored(Builder& builder, Value value, ir::Type type);

}  // namespace plait::codegen
