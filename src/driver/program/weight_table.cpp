#include "driver/program/weight_table.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "base/fork.hpp"
#include "base/support.hpp"
#include "driver/program/buffers.hpp"
#include "driver/store/digest.hpp"

namespace plait::driver {
namespace {

class Table {
 public:
  /// If there is no such weight, `otherwise` becomes it, unless that is null.
  std::optional<Array> find(const runtime::WeightId& id, const Array* otherwise) {
    const DelayForks delay;
    const std::lock_guard lock(mutex_);
    if (const auto found = entries_.find(id.key); found != entries_.end()) {
      if (std::shared_ptr<const void> owner = found->second.owner.lock())
        return Array(DType::U8, {id.bytes}, found->second.data, std::move(owner));
    }
    if (otherwise == nullptr) return std::nullopt;
    entries_[id.key] = {otherwise->data(), otherwise->owner()};
    if (entries_.size() > 2 * swept_size_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.owner.expired(); });
      swept_size_ = entries_.size();
    }
    return std::nullopt;
  }

 private:
  struct Entry {
    std::byte* data;
    std::weak_ptr<const void> owner;
  };
  std::mutex mutex_;
  std::map<Digest, Entry> entries_;
  size_t swept_size_ = 0;
};

/// Never destroyed, since a daemon thread may be compiling as the process ends.
Table& table() {
  static Table& shared = *new Table;
  return shared;
}

/// Gives back the pages that lie wholly within one weight.
struct Discard {
  std::shared_ptr<const void> block;
  int64_t bytes;

  void operator()(const void* data) {
    const int64_t page = getpagesize();
    const auto start = reinterpret_cast<intptr_t>(data);
    const int64_t first = round_up(start, page);
    const int64_t end = (start + bytes) / page * page;
    if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
    block.reset();  // The table's weak pointer keeps this deleter alive.
  }
};

}  // namespace

std::optional<Array> find_weight(const runtime::WeightId& id) { return table().find(id, nullptr); }

void share(Weight& weight) {
  if (std::optional<Array> held = table().find(weight.id, &weight.bytes))
    weight.bytes = std::move(*held);
}

void allocate(const std::vector<Weight*>& weights) {
  if (weights.empty()) return;
  int64_t total = 0;
  for (const Weight* weight : weights) total += round_up(weight->id.bytes, kWeightAlignment);
  const Array block = fresh_pages(total);
  std::byte* next = block.data();
  for (Weight* weight : weights) {
    const int64_t bytes = weight->id.bytes;
    weight->bytes = {
        DType::U8, {bytes}, next, std::shared_ptr<const void>(next, Discard{block.owner(), bytes})};
    next += round_up(bytes, kWeightAlignment);
  }
}

}  // namespace plait::driver
