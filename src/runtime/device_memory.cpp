#include "runtime/device_memory.hpp"

#include <bit>

#include "runtime/device.hpp"

namespace plait::runtime {
namespace {

constexpr int64_t kSmallestBlock = 512;
/// Bounds the search for a block of the right size.
constexpr int64_t kMostIdleBlocks = 1024;
/// More than any device has, and little enough to round up.
constexpr int64_t kMostBytes = int64_t{1} << 57;
/// A block is given back once this many runs in a row have used under a quarter of it.
constexpr int kLeanRunsBeforeShrinking = 256;

/// Eight classes to each power of two.
int64_t size_class(int64_t bytes) {
  bytes = std::max(bytes, kSmallestBlock);
  const int64_t step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 8;
  return (bytes + step - 1) / step * step;
}

/// A size that has overflowed is more than there is.
int64_t bounded(int64_t bytes) { return bytes < 0 ? kMostBytes : std::min(bytes, kMostBytes); }

}  // namespace

Block MemoryPool::take(int64_t bytes) {
  Block block{.bytes = size_class(bounded(bytes))};
  {
    const Lock lock(mutex_);
    for (int64_t n = idle_.size() - 1; n >= 0 && block.memory == nullptr; --n) {
      if (idle_[n].bytes != block.bytes) continue;
      block = idle_.remove(n);
      idle_bytes_ -= block.bytes;
    }
    trim(most_idle_bytes(), true);
  }
  if (block.memory == nullptr) return {allocate(block.bytes), block.bytes};
  if (!block.is_lent || device_.finish_others()) return {block.memory, block.bytes};
  device_.release(block.memory);
  return {};
}

void MemoryPool::give_back(Block block) {
  if (block.memory == nullptr) return;
  const Lock lock(mutex_);
  if ((block.bytes > most_idle_bytes() && !block.is_lent) || !idle_.push(block)) {
    if (block.is_lent) device_.finish_others();
    device_.release(block.memory);
    return;
  }
  idle_bytes_ += block.bytes;
  trim(most_idle_bytes(), false);
}

int64_t MemoryPool::most_idle_bytes() const { return device_.traits().memory_bytes / 16; }

void* MemoryPool::allocate(int64_t bytes) {
  bytes = (std::max<int64_t>(bounded(bytes), 1) + 3) / 4 * 4;
  if (void* memory = device_.allocate(bytes)) return memory;
  const Lock lock(mutex_);
  if (idle_.empty()) return nullptr;
  trim(0, true);
  return device_.allocate(bytes);
}

void MemoryPool::trim(int64_t most_bytes, bool may_wait) {
  int64_t kept = 0;
  while (kept < idle_.size() && (idle_bytes_ > most_bytes || idle_.size() > kMostIdleBlocks)) {
    if (idle_[kept].is_lent && !may_wait) {
      ++kept;
      continue;
    }
    const Block oldest = idle_.remove(kept);
    idle_bytes_ -= oldest.bytes;
    if (oldest.is_lent) device_.finish_others();
    device_.release(oldest.memory);
  }
}

void* DeviceArena::reserve(int64_t bytes) {
  if (used_ == held_.size() && !held_.push({})) return nullptr;
  auto& [block, lean_runs] = held_[used_++];
  if (is_exact_) return block.memory = device_.pool().allocate(bytes);
  bytes = bounded(bytes);
  lean_runs = size_class(bytes) < block.bytes / 4 ? lean_runs + 1 : 0;
  if (block.memory == nullptr || bytes > block.bytes || lean_runs == kLeanRunsBeforeShrinking) {
    device_.pool().give_back(block);
    block = device_.pool().take(bytes);
    lean_runs = 0;
  }
  return block.memory;
}

void DeviceArena::reset() {
  keep(is_exact_ ? 0 : used_);
  used_ = 0;
}

void DeviceArena::keep(int64_t count) {
  while (held_.size() > count) {
    const Block block = held_.pop().block;
    if (!is_exact_) {
      device_.pool().give_back(block);
    } else if (block.memory != nullptr) {
      device_.release(block.memory);
    }
  }
}

}  // namespace plait::runtime
