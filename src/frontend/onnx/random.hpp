// Where a node's random numbers come from.
#pragma once

#include <cstdint>
#include <optional>

#include "frontend/onnx/node.hpp"

namespace plait::onnx {

/// Fractions in [0, 1), in f64 if that is asked for and otherwise in f32. They differ from node to
/// node, iteration to iteration and run to run. Without a seed, the program's is used.
Tensor random_uniform(Node& node, const Shape& shape, DType precision,
                      std::optional<uint64_t> seed);

}  // namespace plait::onnx
