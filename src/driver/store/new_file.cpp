#include "driver/store/new_file.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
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
constexpr const char* kAccessList = "system.posix_acl_access";
constexpr int kPrivateMode = 0600;

}  // namespace

void cannot_write(const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail<InputError>("cannot write {}: {}", quote(path.native()), reason);
}

NewFile::NewFile(fs::path path, int mode, const fs::path& like) : path_(std::move(path)) {
  const bool replaces = access(path_.c_str(), F_OK) == 0;
  if (!replaces && access(like.c_str(), F_OK) != 0) {
    create(mode);
    return;
  }
  create(kPrivateMode);
  copy_access(replaces ? path_ : like, replaces ? 0777 : mode);
}

NewFile::NewFile(fs::path path, Private) : path_(std::move(path)) { create(kPrivateMode); }

void NewFile::create(int mode) {
  struct stat old{};
  if (stat(path_.c_str(), &old) != 0) {
    require(errno == ENOENT && path_.has_filename());
  } else if (!S_ISREG(old.st_mode)) {
    fail<InputError>("cannot write {}: it is not a regular file", quote(path_.native()));
  }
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

/// Whatever the file system does not allow leaves the file more private than the other, not less.
void NewFile::copy_access(const fs::path& from, int most) const {
  struct stat old{};
  if (stat(from.c_str(), &old) != 0) return;
  mode_t mode = old.st_mode & most;
  const bool has_group =
      fchown(descriptor_, old.st_uid, old.st_gid) == 0 || fchown(descriptor_, -1, old.st_gid) == 0;
  // With a list, the group's bits are a bound on its entries, and not what the group may do.
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size());
  fremovexattr(descriptor_, kAccessList);
  if (!has_group || (size > 0 && fsetxattr(descriptor_, kAccessList, list.data(), size, 0) != 0))
    mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
  fchmod(descriptor_, mode);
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
  if (!succeeded) cannot_write(path_);
}

}  // namespace plait::driver
