// Packing for ir/block_scaled.hpp.
#pragma once

#include <optional>

#include "optimize/cpu/copies.hpp"
#include "target/cpu.hpp"

namespace plait::optimize {

/// For a constant `b`. Nothing unless both operands are small integers, with scales that hold for
/// runs of 16 or 32 terms, and the processor has a dot product for them.
std::optional<Factors> block_scaled_factors(const ir::Contraction& c, Copies& copies,
                                            const target::Cpu& cpu);

}  // namespace plait::optimize
