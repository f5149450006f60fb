#include "driver/store/digest.hpp"

#include <fmt/core.h>

#include <atomic>
#include <functional>
#include <future>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/mapped_file.hpp"
#include "base/support.hpp"
#include "runtime/abi.h"

namespace plait::driver {
namespace {

constexpr size_t kBlockBytes = size_t{2} << 20;
/// A thread takes as long to start as a small part of this takes to read.
constexpr size_t kBytesForAThread = size_t{8} << 20;
/// More do not get more from memory.
constexpr size_t kMostThreads = 8;
/// What is read from a file is digested while it is still in a core's own cache.
constexpr size_t kBufferBytes = size_t{128} << 10;

struct Block {
  size_t run;
  size_t start;
  size_t bytes;
};

/// A run's last block is short, or even empty, which marks where it ends.
size_t blocks_in(size_t bytes) { return bytes / kBlockBytes + 1; }

Digest joined(std::span<const Digest> digests) {
  return digest_of(
      std::string_view(reinterpret_cast<const char*>(digests.data()), digests.size_bytes()));
}

/// Of the blocks of runs of bytes with these sizes.
std::vector<Digest> digest_blocks(const std::vector<size_t>& sizes,
                                  const std::function<Digest(const Block&)>& digest_block) {
  std::vector<Block> blocks;
  size_t total = 0;
  for (size_t run = 0; run < sizes.size(); ++run) {
    for (size_t start = 0; start <= sizes[run]; start += kBlockBytes)
      blocks.push_back({run, start, std::min(kBlockBytes, sizes[run] - start)});
    total += sizes[run];
  }

  std::vector<Digest> digests(blocks.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t n = next++; n < blocks.size(); n = next++) digests[n] = digest_block(blocks[n]);
  };
  size_t threads = std::min(total / kBytesForAThread, kMostThreads);
  if (threads > 1) threads = std::min<size_t>(threads, plait_available_threads());
  std::vector<std::future<void>> others;
  for (size_t n = 1; n < threads; ++n) others.push_back(std::async(work));
  work();
  for (std::future<void>& other : others) other.get();
  return digests;
}

std::vector<Digest> digest_blocks(std::span<const Array> arrays, Pages pages) {
  const auto sizes = mapped(arrays, [](const Array& array) { return array.bytes(); });
  return digest_blocks(sizes, [&](const Block& block) {
    const std::string_view bytes = bytes_of(arrays[block.run]).substr(block.start, block.bytes);
    const Digest digest = digest_of(bytes);
    if (pages == Pages::Release) release_pages(array_of(bytes, arrays[block.run].owner()));
    return digest;
  });
}

Digest digest_from(XXH128_hash_t hash) { return {hash.high64, hash.low64}; }

}  // namespace

Digest digest_of(std::string_view bytes) {
  return digest_from(XXH3_128bits(bytes.data(), bytes.size()));
}

Digest digest_of(std::span<const Array> arrays, Pages pages) {
  return joined(digest_blocks(arrays, pages));
}

std::vector<Digest> digests_of(std::span<const Array> arrays, Pages pages) {
  const std::vector<Digest> blocks = digest_blocks(arrays, pages);
  const Digest* next = blocks.data();
  return mapped(arrays, [&](const Array& array) {
    const size_t count = blocks_in(array.bytes());
    return joined({std::exchange(next, next + count), count});
  });
}

Digest digest_of(const OpenFile& file, const std::map<size_t, size_t>& ranges) {
  const auto starts = mapped(ranges, [](const auto& range) { return range.first; });
  const auto sizes = mapped(ranges, [](const auto& range) { return range.second - range.first; });
  return joined(digest_blocks(sizes, [&](const Block& block) {
    std::vector<char> buffer(std::min(kBufferBytes, block.bytes));
    XXH3_state_t state{};
    XXH3_128bits_reset(&state);
    for (size_t done = 0; done < block.bytes; done += buffer.size()) {
      buffer.resize(std::min(buffer.size(), block.bytes - done));
      file.read(starts[block.run] + block.start + done, buffer);
      XXH3_128bits_update(&state, buffer.data(), buffer.size());
    }
    return digest_from(XXH3_128bits_digest(&state));
  }));
}

std::string hex(const Digest& digest) {
  return fmt::format("{:016x}{:016x}", digest[0], digest[1]);
}

}  // namespace plait::driver
