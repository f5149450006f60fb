// Keeping a device's memory for reuse: asking its driver takes longer than a small model does.
#pragma once

#include <cstdint>

#include "runtime/list.hpp"

namespace plait::runtime {

class Device;

struct Block {
  void* memory;  ///< Null if there was none to be had.
  int64_t bytes;
  /// Another library may still be using it, on a stream that plait's queues do not wait for.
  bool is_lent;
};

/// Idle blocks, up to a sixteenth of the device's memory. They are freed when it runs out. One that
/// was lent is freed only after a wait for the whole device, which would spoil a graph that another
/// library is capturing. So that is left to the next request for memory.
class MemoryPool {
 public:
  explicit MemoryPool(Device& device) : device_(device) {}

  /// Of a size that is likely to be asked for again.
  Block take(int64_t bytes);
  void give_back(Block block);
  /// Memory that goes back to the device itself. It has just that size, in whole 32-bit words,
  /// since an atomic update of a narrower element swaps the word around it.
  void* allocate(int64_t bytes);

 private:
  int64_t most_idle_bytes() const;
  /// Frees the oldest blocks; but lent ones only if it `may_wait`.
  void trim(int64_t most_bytes, bool may_wait);

  Device& device_;
  Mutex mutex_;
  List<Block> idle_;  ///< Oldest first.
  int64_t idle_bytes_ = 0;
};

/// The memory of one run at a time. Its nth request gets the block that the last run's did, if that
/// is large enough, so that a run like the last has the same addresses.
class DeviceArena {
 public:
  /// If `is_exact`, each request gets new memory of just its size.
  DeviceArena(Device& device, bool is_exact) : device_(device), is_exact_(is_exact) {}
  ~DeviceArena() { keep(0); }

  void* reserve(int64_t bytes);
  /// Ends a run, whose kernels have all finished.
  void reset();

 private:
  struct Holding {
    Block block;
    int lean_runs;
  };
  void keep(int64_t count);

  Device& device_;
  bool is_exact_;
  List<Holding> held_;
  int64_t used_ = 0;
};

}  // namespace plait::runtime
