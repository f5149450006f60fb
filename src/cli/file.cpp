#include "cli/file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "cli/text.hpp"
#include "plait/error.hpp"

namespace plait::cli {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::string& path) {
  const char* reason = std::strerror(errno);
  throw InputError(fmt::format("cannot {} {}: {}", verb, quote(path), reason));
}

}  // namespace

std::string read_file(const std::string& path) {
  std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rb"));
  if (!file) fail_to("read", path);
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail_to("read", path);
  return bytes;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    file_.reset(std::fopen(path_.c_str(), "wb"));
  } else {
    std::array<char, PATH_MAX> resolved;
    destination_ = realpath(path_.c_str(), resolved.data()) != nullptr ? resolved.data() : path_;
    temporary_ = fmt::format("{}.{}.partial", destination_, getpid());
    file_.reset(std::fopen(temporary_.c_str(), "wbx"));
  }
  require(file_ != nullptr);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  require(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
  size_ += bytes.size();
}

void AtomicFile::commit() {
  require(std::fflush(file_.get()) == 0);
  if (temporary_.empty()) return;
  require(fsync(fileno(file_.get())) == 0);
  require(std::rename(temporary_.c_str(), destination_.c_str()) == 0);
  temporary_.clear();
}

void AtomicFile::require(bool succeeded) const {
  if (!succeeded) fail_to("write", path_);
}

}  // namespace plait::cli
