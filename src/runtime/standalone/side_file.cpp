#include "runtime/standalone/side_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

#include "runtime/fault.hpp"
#include "runtime/standalone/image.hpp"

namespace plait::runtime {

bool SideFile::open(const char* folder, int32_t threads) {
  threads_ = threads;
  std::snprintf(path_, sizeof(path_), "%s/%s", folder, kImage.side_file.name);
  descriptor_ = ::open(path_, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) return fault("cannot open %s, which holds the library's weights: %m", path_);
  void* pages = mmap(nullptr, kImage.weights_bytes, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (pages == MAP_FAILED) return fault("cannot map %s: %m", path_);
  bytes_ = static_cast<const char*>(pages);
  return is_intact();
}

SideFile::~SideFile() {
  if (bytes_ != nullptr) munmap(const_cast<char*>(bytes_), kImage.weights_bytes);
  if (descriptor_ >= 0) close(descriptor_);
}

bool SideFile::is_intact() {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) return fault("cannot read %s: %m", path_);
  if (status.st_size != kImage.weights_bytes) {
    return fault("%s has %" PRId64 " bytes, but the library's weights take %" PRId64, path_,
                 static_cast<int64_t>(status.st_size), kImage.weights_bytes);
  }
  const int64_t change = status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
  if (change == __atomic_load_n(&checked_change_, __ATOMIC_RELAXED)) return true;
  for (const plait_part& part : items_of(kImage.side_file.parts)) {
    if (kImage.side_file.checksum(bytes_ + part.offset, part.bytes, threads_) == part.checksum)
      continue;
    return fault(
        "%s holds other weights than the library's; it is damaged, or another model's. Restore "
        "it, or save the library again",
        path_);
  }
  __atomic_store_n(&checked_change_, change, __ATOMIC_RELAXED);
  return true;
}

}  // namespace plait::runtime
