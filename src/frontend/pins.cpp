#include "frontend/pins.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/context.hpp"

namespace plait::frontend {

std::optional<int64_t> Pins::meet(const std::string& name) {
  met_.insert(name);
  const auto pin = sizes_.find(name);
  if (pin == sizes_.end()) return std::nullopt;
  if (pin->second < 0 || pin->second > ir::kLargestSize) {
    fail<InputError>("the size {} is given as {}, and must be from 0 to 2^48", quote(name),
                     pin->second);
  }
  return pin->second;
}

void Pins::require_all_met() const {
  for (const auto& [name, size] : sizes_) {
    if (met_.contains(name)) continue;
    fail<InputError>(
        "no input has a size named {}; {}", quote(name),
        met_.empty() ? "all their sizes are fixed" : "the names are " + join(met_, ", ", quote));
  }
}

}  // namespace plait::frontend
