#include "driver/store/digest.hpp"

#include <fmt/core.h>

#include <atomic>
#include <future>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/mapped_file.hpp"
#include "runtime/abi.h"

namespace plait::driver {
namespace {

constexpr size_t kBlockBytes = size_t{2} << 20;
/// A thread takes as long to start as a small part of this takes to read.
constexpr size_t kBytesForAThread = size_t{8} << 20;
/// More do not get more from memory.
constexpr size_t kMostThreads = 8;

}  // namespace

Digest digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

Digest digest_of(std::span<const Array> arrays, Pages pages) {
  std::vector<Array> blocks;
  size_t total = 0;
  for (const Array& array : arrays) {
    const std::string_view bytes = bytes_of(array);
    // The last block is short, or even empty, which marks where the array ends.
    for (size_t start = 0; start <= bytes.size(); start += kBlockBytes)
      blocks.push_back(array_of(bytes.substr(start, kBlockBytes), array.owner()));
    total += bytes.size();
  }

  std::vector<Digest> digests(blocks.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t n = next++; n < blocks.size(); n = next++) {
      digests[n] = digest_of(bytes_of(blocks[n]));
      if (pages == Pages::Release) release_pages(blocks[n]);
    }
  };
  size_t threads = std::min(total / kBytesForAThread, kMostThreads);
  if (threads > 1) threads = std::min<size_t>(threads, plait_available_threads());
  std::vector<std::future<void>> others;
  for (size_t n = 1; n < threads; ++n) others.push_back(std::async(work));
  work();
  for (std::future<void>& other : others) other.get();
  return digest_of(std::string_view(reinterpret_cast<const char*>(digests.data()),
                                    digests.size() * sizeof(Digest)));
}

std::string hex(const Digest& digest) {
  return fmt::format("{:016x}{:016x}", digest[0], digest[1]);
}

}  // namespace plait::driver
