#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait {
namespace {

struct Unmap {
  size_t size;
  void operator()(void* address) const { munmap(address, size); }
};

FileStamp stamp_from(const struct stat& status) {
  return {static_cast<int64_t>(status.st_dev),
          static_cast<int64_t>(status.st_ino),
          status.st_size,
          status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec,
          status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::optional<MappedFile> Descriptor::map(size_t size) const {
  if (size == 0) return MappedFile();
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, number_, 0);
  if (address == MAP_FAILED) return std::nullopt;
  return MappedFile{{static_cast<const char*>(address), size},
                    std::shared_ptr<void>(address, Unmap{size})};
}

FileStamp stamp_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? stamp_from(status) : FileStamp();
}

OpenFile::OpenFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_.number() < 0 || fstat(descriptor_.number(), &status) != 0) cannot_read();
  if (!S_ISREG(status.st_mode)) {
    fail<ModelError>("cannot read {}: it is {}, and a regular file was expected", quote(path_),
                     S_ISDIR(status.st_mode) ? "a folder" : "a device or a pipe");
  }
  size_ = static_cast<size_t>(status.st_size);
  stamp_ = stamp_from(status);
}

void OpenFile::read(size_t offset, std::span<char> into) const {
  while (!into.empty()) {
    const ssize_t count =
        pread(descriptor_.number(), into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) cannot_read();
    if (count == 0) fail<ModelError>("cannot read {}: it has been cut short", quote(path_));
    offset += count;
    into = into.subspan(count);
  }
}

std::string OpenFile::read(size_t offset, size_t most) const {
  std::string bytes(std::min(most, size_ - std::min(offset, size_)), '\0');
  read(offset, bytes);
  return bytes;
}

MappedFile OpenFile::map() const {
  std::optional<MappedFile> file = descriptor_.map(size_);
  if (!file) cannot_read();
  return std::move(*file);
}

void OpenFile::cannot_read() const {
  const std::string reason = std::generic_category().message(errno);
  fail<ModelError>("cannot read {}: {}", quote(path_), reason);
}

bool is_mapped(const Array& array) { return std::get_deleter<Unmap>(array.owner()) != nullptr; }

void release_pages(const Array& array) {
  if (!is_mapped(array)) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(array.data()) % sysconf(_SC_PAGESIZE);
  madvise(array.data() - into_page, into_page + array.bytes(), MADV_DONTNEED);
}

}  // namespace plait
