// The pages are write-protected through userfaultfd in its asynchronous mode, in which Linux itself
// lifts the protection at the first write, so the writer notices nothing. PAGEMAP_SCAN then finds
// the pages without it. See Documentation/admin-guide/mm/pagemap.rst; both came with Linux 6.7.
#include "pages.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace plait::python {
namespace {

// What Debian 12's headers lack.
constexpr uint64_t kProtectUnpopulated = 1 << 13;  // UFFD_FEATURE_WP_UNPOPULATED
constexpr uint64_t kProtectAsync = 1 << 15;        // UFFD_FEATURE_WP_ASYNC
constexpr uint64_t kFailIfUntracked = 1 << 1;      // PM_SCAN_CHECK_WPASYNC
constexpr uint64_t kIsWritten = 1 << 1;            // PAGE_IS_WRITTEN
struct PageRegion {
  uint64_t start, end, categories;
};
struct ScanArguments {
  uint64_t size, flags, start, end, walk_end, vec, vec_len, max_pages;
  uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};
constexpr unsigned long kPagemapScan = _IOWR('f', 16, ScanArguments);

struct Tracker {
  pid_t process = 0;
  int faults = -1;
  int pagemap = -1;
  bool works = false;
  std::vector<TrackedPages*> live;
};

/// Descriptors that a child has inherited act on its parent's memory, so it opens its own.
Tracker& tracker() {
  static Tracker& state = *new Tracker;  // Python may free a watch after static destructors.
  if (state.process != getpid()) {
    state.process = getpid();
    state.faults = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    state.pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    uffdio_api api{.api = UFFD_API, .features = kProtectAsync | kProtectUnpopulated};
    state.works = state.pagemap >= 0 && ioctl(state.faults, UFFDIO_API, &api) == 0;
  }
  return state;
}

bool protect(Span pages) {
  const uffdio_range range{pages.first, pages.size()};
  uffdio_register registration{.range = range, .mode = UFFDIO_REGISTER_MODE_WP};
  uffdio_writeprotect protection{.range = range, .mode = UFFDIO_WRITEPROTECT_MODE_WP};
  return ioctl(tracker().faults, UFFDIO_REGISTER, &registration) == 0 &&
         ioctl(tracker().faults, UFFDIO_WRITEPROTECT, &protection) == 0;
}

bool is_protected(Span pages) {
  PageRegion found{};
  ScanArguments scan{.size = sizeof(scan),
                     .flags = kFailIfUntracked,
                     .start = pages.first,
                     .end = pages.end,
                     .vec = reinterpret_cast<uintptr_t>(&found),
                     .vec_len = 1,
                     .max_pages = 1,
                     .category_mask = kIsWritten,
                     .return_mask = kIsWritten};
  return ioctl(tracker().pagemap, kPagemapScan, &scan) == 0;
}

/// RDMA and io_uring write to pinned pages past the page tables. Linux does not say which they are.
bool has_pinned_pages() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmPin:") return status >> word && word != "0";
  }
  return true;
}

struct Mapping {
  Span span;
  bool is_private_and_writable;
  bool has_file;
};

/// Each is cut to the span.
std::vector<Mapping> mappings_in(Span span) {
  std::vector<Mapping> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Span whole;
    std::string permissions, offset, device, inode;
    char dash = 0;
    std::istringstream(line) >> std::hex >> whole.first >> dash >> whole.end >> permissions >>
        offset >> device >> inode;
    if (whole.first >= span.end) break;
    if (!whole.overlaps(span)) continue;
    const Span part{std::max(whole.first, span.first), std::min(whole.end, span.end)};
    found.push_back({part, permissions == "rw-p", inode != "0"});
  }
  return found;
}

/// A private mapping goes on showing what others write to its file, and a copy does not.
bool replace_by_copy(Span pages) {
  void* place = reinterpret_cast<void*>(pages.first);
  const size_t size = pages.size();
  void* copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return false;
  std::memcpy(copy, place, size);
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) != MAP_FAILED) return true;
  munmap(copy, size);
  return false;
}

/// Whether only this process can change the pages from now on.
bool make_own(Span pages) {
  const std::vector<Mapping> mappings = mappings_in(pages);
  return !mappings.empty() && std::ranges::all_of(mappings, [](const Mapping& mapping) {
    return mapping.is_private_and_writable && (!mapping.has_file || replace_by_copy(mapping.span));
  });
}

}  // namespace

std::unique_ptr<TrackedPages> TrackedPages::inside(Span bytes) {
  if (!tracker().works || has_pinned_pages()) return nullptr;
  const uintptr_t page = getpagesize();
  const auto down = [&](uintptr_t address) { return address / page * page; };
  const auto up = [&](uintptr_t address) { return down(address + page - 1); };
  // Even what is too small to track leaves its file, so that no model is part old and part new.
  if (!make_own({down(bytes.first), up(bytes.end)})) return nullptr;
  const Span pages{up(bytes.first), down(bytes.end)};
  if (pages.first >= pages.end) return nullptr;
  // Protecting erases the evidence of writes, so the others look first.
  for (TrackedPages* other : tracker().live) {
    if (other->pages_.overlaps(pages)) other->were_written();
  }
  return protect(pages) ? std::make_unique<TrackedPages>(pages) : nullptr;
}

TrackedPages::TrackedPages(Span pages) : pages_(pages) { tracker().live.push_back(this); }

TrackedPages::~TrackedPages() {
  std::vector<TrackedPages*>& live = tracker().live;
  std::erase(live, this);
  const auto shares = [&](const TrackedPages* other) { return other->pages_.overlaps(pages_); };
  if (std::ranges::any_of(live, shares)) return;
  uffdio_range range{pages_.first, pages_.size()};
  ioctl(tracker().faults, UFFDIO_UNREGISTER, &range);
}

bool TrackedPages::were_written() {
  were_written_ = were_written_ || !is_protected(pages_);
  return were_written_;
}

}  // namespace plait::python
