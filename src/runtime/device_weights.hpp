// The weights on one device. Each is uploaded once, however many variants and programs use it.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/list.hpp"

namespace plait::runtime {

class Device;

/// Weights with one key have the same bytes.
struct WeightId {
  std::array<uint64_t, 2> key{};
  int64_t bytes = 0;

  bool operator==(const WeightId&) const = default;
};

class DeviceWeights {
 public:
  explicit DeviceWeights(Device& device) : device_(device) {}

  /// Replaces each of the host's `addresses` with the device's. If `is_apart`, each weight has a
  /// buffer of just its size. After a failure, which records a fault, there is nothing to release.
  bool acquire(std::span<const WeightId> weights, bool is_apart, std::span<const void*> addresses);
  void release(std::span<const void* const> addresses);

 private:
  struct Held {
    WeightId id;
    bool is_apart;
    int64_t users;
    /// One allocation, which it may share with others; null until it is uploaded.
    char* slab;
    int64_t offset;
    const void* on_host;
  };

  /// Those from the first, for which there is no memory yet.
  bool upload(int64_t first);
  void drop_unused();

  Device& device_;
  Mutex mutex_;
  List<Held> held_;  ///< Those of one slab are neighbours.
};

}  // namespace plait::runtime
