// What every back end's operations and atomic updates are tried on, and judged by.
#pragma once

#include <vector>

#include "ir/expr.hpp"

namespace plait::harness {

/// A multiple of four, so that their pairs fill vectors of 16 lanes.
ir::Exprs edge_values(ir::Type type);
Array array_of(const ir::Exprs& literals);
Array array_of(DType dtype, const std::vector<double>& numbers);

/// Of two operands, less the math functions on f32.
ir::Exprs every_operation(const ir::Exprs& operands, bool has_fma);
/// Min and Max may give either zero when they are given both.
bool agree(ir::Expr formula, ir::Expr found, ir::Expr expected);

/// Small enough that floats stay finite, and odd so that integer products never stick at 0.
Array random_operands(DType dtype, int64_t count);
/// What an atomic update makes of two literals.
ir::Expr combined(ir::Op op, ir::Expr a, ir::Expr b);
/// An update takes a cell from one value to another, and a serial order is a path that uses each of
/// those steps once.
bool is_one_path(int64_t first, int64_t last, const std::vector<int64_t>& from,
                 const std::vector<int64_t>& to);

}  // namespace plait::harness
