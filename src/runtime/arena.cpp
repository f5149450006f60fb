// Memory for temporaries.
//
// A run takes memory from the newest of a list of chunks, and adds a chunk when that is full. The
// first touch of a fresh page costs more than most kernels do, so the arena settles on one chunk
// that fits a whole run, and keeps it.
#include "runtime/arena.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "runtime/guard_pages.hpp"

namespace plait::runtime {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kSmallestChunk = int64_t{64} << 10;
/// More than any address space, and little enough that sums of sizes cannot overflow.
constexpr int64_t kMostBytes = int64_t{1} << 57;
/// A chunk is given back once this many runs in a row have used under a quarter of it.
constexpr int kLeanRunsBeforeShrinking = 256;

constexpr int64_t round_up(int64_t a, int64_t multiple) {
  return (a + multiple - 1) / multiple * multiple;
}

int64_t mapped_size(int64_t bytes) {
  return round_up(std::max<int64_t>(bytes, 1), bytes >= kHugePage ? kHugePage : getpagesize());
}

char* map(int64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : static_cast<char*>(pages);
}

/// The start of a mapping. Both sizes include it.
struct alignas(kAlignment) Chunk {
  Chunk* older;
  int64_t size;
  int64_t used = sizeof(Chunk);
};

}  // namespace
}  // namespace plait::runtime

struct plait_arena {
  plait::runtime::Chunk* newest;
  int64_t reserved;  ///< By this run.
  int64_t expected;  ///< What the next chunk should have room for, at least.
  int lean_runs;
};

namespace plait::runtime {
namespace {

void release_chunks(plait_arena& arena) {
  while (Chunk* chunk = arena.newest) {
    arena.newest = chunk->older;
    plait_pages_free(chunk, chunk->size);
  }
}

bool add_chunk(plait_arena& arena, int64_t room) {
  const int64_t size = mapped_size(room + int64_t{sizeof(Chunk)});
  void* pages = plait_pages_allocate(size);
  if (pages == nullptr) return false;
  arena.newest = new (pages) Chunk{.older = arena.newest, .size = size};
  return true;
}

bool grow(plait_arena& arena, int64_t bytes) {
  if (arena.reserved == 0) release_chunks(arena);
  // The slack is for sizes that creep up from run to run, as a decoder's do.
  const int64_t wanted = std::max({bytes, arena.reserved, arena.expected, kSmallestChunk});
  arena.expected = 0;
  return add_chunk(arena, wanted + wanted / 4) || add_chunk(arena, bytes);
}

void* reserve_between_guards(plait_arena& arena, int64_t bytes) {
  if (!add_chunk(arena, size_with_guards(bytes))) return nullptr;
  return place_between_guards(arena.newest, bytes);
}

}  // namespace

void* reserve(plait_arena& arena, int64_t bytes) {
  if (bytes < 0 || bytes > kMostBytes) return nullptr;
  bytes = round_up(bytes, kAlignment);
  if (wants_guard_pages()) return reserve_between_guards(arena, bytes);
  const bool fits = arena.newest != nullptr && arena.newest->used + bytes <= arena.newest->size;
  if (!fits && !grow(arena, bytes)) return nullptr;
  void* memory = reinterpret_cast<char*>(arena.newest) + arena.newest->used;
  arena.newest->used += bytes;
  arena.reserved += bytes;
  return memory;
}

int64_t footprint(const plait_arena& arena) {
  int64_t bytes = 0;
  for (const Chunk* chunk = arena.newest; chunk != nullptr; chunk = chunk->older) {
    bytes += chunk->size;
  }
  return bytes;
}

extern "C" {

plait_arena* plait_arena_create() {
  return static_cast<plait_arena*>(std::calloc(1, sizeof(plait_arena)));
}

void plait_arena_reset(plait_arena* arena) {
  Chunk* const chunk = arena->newest;
  if (chunk == nullptr) return;
  const bool lean = chunk->size > kHugePage && arena->reserved < chunk->size / 4;
  arena->lean_runs = lean ? arena->lean_runs + 1 : 0;
  if (chunk->older != nullptr || arena->lean_runs == kLeanRunsBeforeShrinking) {
    release_chunks(*arena);
    arena->expected = arena->reserved;
    arena->lean_runs = 0;
  } else {
    chunk->used = sizeof(Chunk);
  }
  arena->reserved = 0;
}

void plait_arena_destroy(plait_arena* arena) {
  if (arena == nullptr) return;
  release_chunks(*arena);
  std::free(arena);
}

void* plait_pages_allocate(int64_t bytes) {
  if (bytes < 0 || bytes > kMostBytes) return nullptr;
  const int64_t size = mapped_size(bytes);
  if (size < kHugePage) return map(size);

  // Huge pages must be aligned: map one more than is needed, and trim both ends.
  char* const start = map(size + kHugePage);
  if (start == nullptr) return nullptr;
  const auto address = reinterpret_cast<intptr_t>(start);
  const int64_t lead = round_up(address, kHugePage) - address;
  if (lead > 0) munmap(start, lead);
  munmap(start + lead + size, kHugePage - lead);
  madvise(start + lead, size, MADV_HUGEPAGE);
  return start + lead;
}

void plait_pages_free(void* pages, int64_t bytes) {
  if (pages != nullptr) munmap(pages, mapped_size(bytes));
}

}  // extern "C"
}  // namespace plait::runtime
