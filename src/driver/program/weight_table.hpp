// The prepared weights of this process. Each exists once, however many variants and programs use
// it, and for as long as any does.
#pragma once

#include <optional>
#include <vector>

#include "plait/array.hpp"
#include "runtime/device_weights.hpp"

namespace plait::driver {

/// Where they start, and what their room is a multiple of.
inline constexpr int64_t kWeightAlignment = 64;

struct Weight {
  /// Its key is a digest of the bytes that it was made from, and of the formula that made it.
  runtime::WeightId id;
  Array bytes;
};

/// The bytes of that weight, if anything holds them.
std::optional<Array> find_weight(const runtime::WeightId& id);
/// Enters a weight in the table; or, if it is there already, gives it those bytes instead.
void share(Weight& weight);

/// Gives each weight zeroed bytes. They lie in order on the same huge pages, but each goes back to
/// the system when it is dropped.
void allocate(const std::vector<Weight*>& weights);

}  // namespace plait::driver
