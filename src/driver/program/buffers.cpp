#include "driver/program/buffers.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "base/error.hpp"
#include "base/support.hpp"
#include "runtime/abi.h"
#include "runtime/guard_pages.hpp"
#include "target/cpu.hpp"

namespace plait::driver {
namespace {

/// Below this, malloc reuses memory well enough by itself.
constexpr int64_t kSmallestPooled = 64 << 10;
constexpr int64_t kMostPooledBytes = 256 << 20;

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail<DeviceError>("out of memory: {} bytes were needed", bytes);
}

void* pages(int64_t bytes) {
  void* memory = plait_pages_allocate(bytes);
  if (memory == nullptr) out_of_memory(bytes);
  return memory;
}

/// Four classes to each power of two.
int64_t size_class(int64_t bytes) {
  return round_up(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 4);
}

/// It never waits for its lock, which a fork may have left held for good.
class Pool {
 public:
  void* take(int64_t bytes) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      const auto found = std::ranges::find(idle_, bytes, &Block::bytes);
      if (found != idle_.end()) {
        void* memory = found->memory;
        idle_bytes_ -= bytes;
        idle_.erase(found);
        return memory;
      }
    }
    return pages(bytes);
  }

  void give_back(void* memory, int64_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || bytes > kMostPooledBytes) {
      plait_pages_free(memory, bytes);
      return;
    }
    idle_.push_front({memory, bytes});
    for (idle_bytes_ += bytes; idle_bytes_ > kMostPooledBytes; idle_.pop_back()) {
      plait_pages_free(idle_.back().memory, idle_.back().bytes);
      idle_bytes_ -= idle_.back().bytes;
    }
  }

 private:
  struct Block {
    void* memory;
    int64_t bytes;
  };
  std::mutex mutex_;
  std::deque<Block> idle_;  ///< Newest first.
  int64_t idle_bytes_ = 0;
};

/// Never destroyed, since arrays may outlive static destructors.
Pool& pool() {
  static Pool& shared = *new Pool;
  return shared;
}

}  // namespace

Array fresh_pages(int64_t bytes) {
  const int64_t size = std::max<int64_t>(bytes, 1);
  const std::shared_ptr<void> owner(pages(size),
                                    [size](void* memory) { plait_pages_free(memory, size); });
  return {DType::U8, {bytes}, owner.get(), owner};
}

Array output_array(DType dtype, std::vector<int64_t> shape) {
  const auto bytes = static_cast<int64_t>(Array(dtype, shape, nullptr, nullptr).bytes());
  std::shared_ptr<void> owner;
  if (runtime::wants_guard_pages()) {
    const Array whole = fresh_pages(runtime::size_with_guards(bytes));
    owner = {whole.owner(), runtime::place_between_guards(whole.data(), bytes)};
    if (owner == nullptr) out_of_memory(bytes);
  } else if (bytes < kSmallestPooled) {
    owner = {std::aligned_alloc(target::kCacheLine, round_up(bytes + 1, target::kCacheLine)),
             std::free};
    if (owner == nullptr) out_of_memory(bytes);
  } else {
    const int64_t size = size_class(bytes);
    owner = {pool().take(size), [size](void* memory) { pool().give_back(memory, size); }};
  }
  void* data = owner.get();
  return {dtype, std::move(shape), data, std::move(owner)};
}

}  // namespace plait::driver
