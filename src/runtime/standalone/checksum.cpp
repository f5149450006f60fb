// The sum of the blocks' hashes, each seeded with its place, so threads may take them in any order.
#include <pthread.h>

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/standalone/image.h"

namespace {

constexpr int64_t kBlockBytes = int64_t{2} << 20;
/// A thread takes as long to start as a small part of this takes to read.
constexpr int64_t kBytesForAThread = int64_t{8} << 20;
/// More do not get more from memory.
constexpr int64_t kMostThreads = 8;

struct Work {
  const char* bytes;
  int64_t size;
  int64_t next = 0;
  uint64_t sum = 0;
};

void* add_blocks(void* shared) {
  Work& work = *static_cast<Work*>(shared);
  for (;;) {
    const int64_t at = __atomic_fetch_add(&work.next, kBlockBytes, __ATOMIC_RELAXED);
    if (at >= work.size) return nullptr;
    const uint64_t hash =
        XXH3_64bits_withSeed(work.bytes + at, std::min(kBlockBytes, work.size - at), at);
    __atomic_fetch_add(&work.sum, hash, __ATOMIC_RELAXED);
  }
}

}  // namespace

uint64_t plait_own_checksum(const char* bytes, int64_t size, int32_t threads) {
  const int64_t allowed = threads > 0 ? threads : plait_available_threads();
  const int64_t wanted = std::min({allowed, size / kBytesForAThread, kMostThreads});
  Work work{bytes, size};
  pthread_t others[kMostThreads];
  int started = 0;
  while (started + 1 < wanted && pthread_create(&others[started], nullptr, add_blocks, &work) == 0)
    ++started;
  add_blocks(&work);
  while (started > 0) pthread_join(others[--started], nullptr);
  return work.sum;
}
