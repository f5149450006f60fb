#include "runtime/device_weights.hpp"

#include "runtime/device.hpp"

namespace plait::runtime {
namespace {

constexpr int64_t kAlignment = 256;
/// Weights share allocations, since a driver is slow to make one and rounds it up to 2 MB. This
/// bounds what a weight that lives on can hold of those that have gone.
constexpr int64_t kSlabBytes = int64_t{64} << 20;

int64_t room_for(const WeightId& weight) {
  return (std::max<int64_t>(weight.bytes, 1) + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

bool DeviceWeights::acquire(std::span<const WeightId> weights, bool is_apart,
                            std::span<const void*> addresses) {
  const Lock lock(mutex_);
  const auto find = [&](const WeightId& id) {
    return std::ranges::find_if(
        held_, [&](const Held& held) { return held.id == id && held.is_apart == is_apart; });
  };
  const int64_t first_new = held_.size();
  bool succeeded = true;
  for (size_t n = 0; n < weights.size() && succeeded; ++n) {
    if (find(weights[n]) == held_.end())
      succeeded = held_.push({.id = weights[n], .is_apart = is_apart, .on_host = addresses[n]});
  }
  if (!succeeded || !upload(first_new)) {
    drop_unused();
    return false;
  }
  for (size_t n = 0; n < weights.size(); ++n) {
    Held& held = *find(weights[n]);
    ++held.users;
    addresses[n] = held.slab + held.offset;
  }
  return true;
}

bool DeviceWeights::upload(int64_t first) {
  Queue* const queue = device_.common_queue();
  bool succeeded = true;
  for (Held* next = held_.begin() + first; next != held_.end() && succeeded;) {
    Held* const start = next;
    int64_t bytes = 0;
    do {
      next->offset = bytes;
      bytes += room_for(next++->id);
    } while (next != held_.end() && !start->is_apart && bytes + room_for(next->id) <= kSlabBytes);
    auto* slab =
        static_cast<char*>(device_.pool().allocate(start->is_apart ? start->id.bytes : bytes));
    succeeded = slab != nullptr;
    for (Held& held : std::span(start, next)) {
      held.slab = slab;
      if (succeeded && held.id.bytes > 0)
        succeeded = device_.write(queue, slab + held.offset, held.on_host, held.id.bytes);
    }
  }
  // A transfer that fails may have begun.
  return device_.finish(queue) && succeeded;
}

void DeviceWeights::release(std::span<const void* const> addresses) {
  const Lock lock(mutex_);
  for (const void* address : addresses) {
    --std::ranges::find_if(held_, [&](const Held& held) {
        return held.slab + held.offset == address;
      })->users;
  }
  drop_unused();
}

void DeviceWeights::drop_unused() {
  Held* kept = held_.begin();
  for (Held* start = held_.begin(); start != held_.end();) {
    char* const slab = start->slab;
    Held* const end =
        std::find_if(start, held_.end(), [&](const Held& held) { return held.slab != slab; });
    if (std::any_of(start, end, [](const Held& held) { return held.users > 0; })) {
      for (const Held& held : std::span(start, end)) *kept++ = held;
    } else if (slab != nullptr) {
      device_.release(slab);
    }
    start = end;
  }
  held_.truncate(kept - held_.begin());
}

}  // namespace plait::runtime
