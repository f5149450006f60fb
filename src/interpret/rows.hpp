// What each operation does to rows of values, one typed loop for each.
//
// A row holds elements in the C++ type that stores their DType. In a row, a bool is 0 or 1.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ir/expr.hpp"

namespace plait::interpret {

using Operands = std::array<const void*, 3>;
using RowFunction = void (*)(void* result, const Operands& operands, int64_t count);

/// For an elementwise operation other than Cast and Bitcast. `dtype` is that of its last operand.
RowFunction row_function(ir::Op op, DType dtype);
/// A narrow type converts only to its carrier, and only from f64 or, if it is an integer, i64.
RowFunction cast_function(DType from, DType to);

/// Reads elements, which need not be aligned, `stride` elements apart. A stride of 0 repeats one.
using LoadFunction = void (*)(void* row, const void* elements, int64_t stride, int64_t count);
LoadFunction load_function(DType dtype);

/// Writes aligned elements, `stride` elements apart.
using StoreFunction = void (*)(void* elements, const void* row, int64_t stride, int64_t count);
StoreFunction store_function(DType dtype);

/// Adds a row of floats to as many totals, or all of it to one total.
using SumFunction = void (*)(double* totals, const void* row, int64_t count);
SumFunction sum_function(DType dtype, bool into_one);

}  // namespace plait::interpret
