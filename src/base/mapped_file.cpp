#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait {
namespace {

struct Unmap {
  size_t size;
  void operator()(void* address) const { munmap(address, size); }
};

class Descriptor {
 public:
  explicit Descriptor(const std::string& path)
      : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

[[noreturn]] void cannot_read(const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  fail<ModelError>("cannot read {}: {}", quote(path), reason);
}

}  // namespace

MappedFile map_file(const std::string& path) {
  const Descriptor file(path);
  struct stat status{};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) cannot_read(path);
  if (!S_ISREG(status.st_mode)) {
    fail<ModelError>("cannot read {}: it is {}, and a regular file was expected", quote(path),
                     S_ISDIR(status.st_mode) ? "a folder" : "a device or a pipe");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) cannot_read(path);
  return {{static_cast<const char*>(address), size}, std::shared_ptr<void>(address, Unmap{size})};
}

void release_pages(const Array& array) {
  if (std::get_deleter<Unmap>(array.owner()) == nullptr) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(array.data()) % sysconf(_SC_PAGESIZE);
  madvise(array.data() - into_page, into_page + array.bytes(), MADV_DONTNEED);
}

}  // namespace plait
