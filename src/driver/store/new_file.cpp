#include "driver/store/new_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::driver {
namespace {

namespace fs = std::filesystem;

/// Through this, a file without a name can be given one.
constexpr const char* kOpenFiles = "/proc/self/fd";

}  // namespace

NewFile::NewFile(fs::path path, int mode) : path_(std::move(path)) {
  std::error_code ignored;
  if (fs::exists(path_, ignored) && !fs::is_regular_file(path_, ignored))
    fail<InputError>("cannot write {}: it is not a regular file", quote(path_.native()));
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  std::random_device random;
  partial_ = folder / fmt::format(".plait-{:08x}{:08x}{}", random(), random(), kPartial);
  if (access(kOpenFiles, F_OK) == 0)
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor_ >= 0) return;
  descriptor_ = open(partial_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  require(descriptor_ >= 0);
  has_name_ = true;
}

NewFile::~NewFile() {
  close(descriptor_);
  if (has_name_) unlink(partial_.c_str());
}

void NewFile::write(int64_t offset, std::string_view bytes) {
  // Past this limit the system would end the process, rather than fail the write.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes.size() > limit.rlim_cur) {
    errno = EFBIG;
    require(false);
  }
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    require(count > 0);
    offset += count;
    bytes.remove_prefix(count);
  }
}

void NewFile::sync() { require(fsync(descriptor_) == 0); }

void NewFile::commit() {
  if (!has_name_) {
    const std::string self = fmt::format("{}/{}", kOpenFiles, descriptor_);
    require(linkat(AT_FDCWD, self.c_str(), AT_FDCWD, partial_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    has_name_ = true;
  }
  require(rename(partial_.c_str(), path_.c_str()) == 0);
  has_name_ = false;
}

void NewFile::require(bool succeeded) const {
  if (succeeded) return;
  const std::string reason = std::generic_category().message(errno);
  fail<InputError>("cannot write {}: {}", quote(path_.native()), reason);
}

}  // namespace plait::driver
