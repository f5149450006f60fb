// What kind of work a fold is. Fusion and scheduling both go by these answers. The expressions may
// hold Reads or Loads.
#pragma once

#include <optional>

#include "ir/product.hpp"

namespace plait::fuse {

/// Whether the largest operand of `values` has its closest elements along one of `axes`, rather
/// than one of `others`.
bool runs_along(const ir::Exprs& values, const ir::Exprs& axes, const ir::Exprs& others);

/// The product, if each element of either factor is used many times. `a` does not depend on the
/// last axis.
std::optional<ir::Product> match_product(const ir::Reduction& sum, const ir::Exprs& axes);
/// Why a sum of products is not such a one, as a clause for the user; or empty.
std::string why_no_product(const ir::Reduction& sum, const ir::Exprs& axes);
/// Whether the tensor's formula is one.
bool is_tiled_product(ir::Tensor tensor);

/// What a value is before it is widened, from 16 bits to f32 or from i8 to i32; otherwise itself.
ir::Expr narrow(ir::Expr value);

}  // namespace plait::fuse
