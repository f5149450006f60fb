// The test on the weights of a paired product, and what the test on its rows needs to know of them.
#pragma once

#include <optional>

#include "ir/contraction.hpp"

namespace plait::optimize {

/// The table of ir/paired.hpp, for a constant `b` without batch axes, in panels of `width` columns.
/// Nothing if hardly a row could pass; or if some column is huge or not finite, or has so few
/// digits that its sums might be exact.
std::optional<Array> pairing_table(const ir::Contraction& c, int lanes, int width);

}  // namespace plait::optimize
