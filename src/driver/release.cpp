#include "driver/release.hpp"

#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace plait::driver {
namespace {

constexpr size_t kFewestWeightBytes = 1 << 20;

/// Whether the file holds all that these pages do. A debugger's breakpoints, or a tool that moves
/// code to huge pages, leave the process with copies of its own.
bool are_unchanged(uintptr_t first_page, size_t pages) {
  // Bits of an entry in Linux's page map.
  constexpr uint64_t kPresent = uint64_t{1} << 63U, kSwapped = kPresent / 2, kOfFile = kPresent / 4;
  std::vector<uint64_t> entries(pages);
  const auto bytes = static_cast<ssize_t>(pages * sizeof(uint64_t));
  const int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (map < 0) return false;
  const bool was_read =
      pread(map, entries.data(), bytes, static_cast<off_t>(first_page * sizeof(uint64_t))) == bytes;
  close(map);
  return was_read && std::ranges::all_of(entries, [](uint64_t entry) {
           return (entry & (kPresent | kSwapped)) == 0 || (entry & kOfFile) != 0;
         });
}

int release_if_ours(dl_phdr_info* object, size_t /*size*/, void* /*user*/) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const auto ours = reinterpret_cast<uintptr_t>(&kFewestWeightBytes) - object->dlpi_addr;
  const auto holds_ours = [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD && ours - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_ours)) return 0;

  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    const uintptr_t first = (start + page - 1) / page;
    const uintptr_t end = (start + segment.p_filesz) / page;
    if (first < end && are_unchanged(first, end - first))
      madvise(reinterpret_cast<void*>(first * page), (end - first) * page, MADV_DONTNEED);
  }
  return 1;
}

}  // namespace

void release_after_compiling(size_t weight_bytes) {
  if (weight_bytes < kFewestWeightBytes) return;
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
  dl_iterate_phdr(release_if_ours, nullptr);
}

}  // namespace plait::driver
