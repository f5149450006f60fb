#include "driver/store/cache_folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <ctime>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/support.hpp"
#include "driver/store/new_file.hpp"

namespace plait::driver {
namespace {

namespace fs = std::filesystem;

/// No file without it is ever removed, since the folder may hold others.
constexpr std::string_view kExtension = ".plait-cache";
constexpr int64_t kDefaultBytes = int64_t{4} << 30;
/// Each write looks at every file.
constexpr size_t kMostFiles = 2048;
constexpr int64_t kSecondsUntilAbandoned = 3600;

std::string_view setting(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : "";
}

int64_t size_setting() {
  const std::string_view text = setting("PLAIT_CACHE_SIZE");
  if (text.empty()) return kDefaultBytes;
  constexpr std::string_view kUnits[] = {"", "K", "M", "G", "T"};
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  const int shift = 10 * position_of(kUnits, std::string_view(end, text.end()));
  if (error != std::errc() || shift < 0 || count < 0 || count > INT64_MAX >> shift) {
    fail<InputError>("PLAIT_CACHE_SIZE is {}; it must be a number of bytes, such as 500M or 4G",
                     quote(text));
  }
  return count << shift;
}

fs::path folder_setting() {
  if (const std::string_view own = setting("PLAIT_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path xdg = setting("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "plait";
  if (const fs::path home = setting("HOME"); home.is_absolute()) return home / ".cache/plait";
  return {};
}

struct Listed {
  std::string name;
  int64_t bytes;
  std::pair<int64_t, int64_t> time;
  bool is_exposed;
};

/// Newest first.
std::vector<Listed> list(const fs::path& path, std::string_view prefix, std::string_view suffix) {
  std::vector<Listed> files;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (folder == nullptr) return files;
  while (const dirent* entry = readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    struct stat status{};
    if (name.starts_with(prefix) && name.ends_with(suffix) &&
        fstatat(dirfd(folder.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      files.push_back({entry->d_name,
                       status.st_size,
                       {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                       S_ISREG(status.st_mode) && (status.st_mode & (S_IRGRP | S_IROTH)) != 0});
    }
  }
  std::ranges::sort(files, std::greater(), &Listed::time);
  return files;
}

}  // namespace

std::optional<CacheFolder> CacheFolder::from_environment() {
  const int64_t most_bytes = size_setting();
  std::error_code error;
  fs::path path = fs::absolute(folder_setting(), error);
  if (error || path.empty() || most_bytes == 0) return std::nullopt;
  return CacheFolder(std::move(path), most_bytes, setting("PLAIT_CACHE_DIR").empty());
}

fs::path CacheFolder::path_of(const std::string& name) const {
  return path_ / (name + std::string(kExtension));
}

std::optional<Array> CacheFolder::read(const std::string& name) const {
  // It holds machine code, so no other user may have had a hand in it.
  struct stat status{};
  if (lstat(path_of(name).c_str(), &status) != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
      (status.st_uid != geteuid() && status.st_uid != 0)) {
    return std::nullopt;
  }
  try {
    const MappedFile file = map_file(path_of(name));
    return array_of(file.bytes, file.owner);
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

void CacheFolder::mark_used(const std::string& name) const {
  // The time that the system itself would set moves only every few milliseconds.
  timespec times[2] = {{0, UTIME_OMIT}, {}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  utimensat(AT_FDCWD, path_of(name).c_str(), times, 0);
}

void CacheFolder::remove(const std::string& name) const { unlink(path_of(name).c_str()); }

void CacheFolder::write(const std::string& name, const std::vector<Piece>& pieces) const {
  std::error_code error;
  fs::create_directories(path_, error);
  make_private();
  const int64_t bytes = pieces.back().end();
  // A cache should not be what fills a disk.
  if (bytes > most_bytes_ || fs::space(path_, error).available / 2 < static_cast<uint64_t>(bytes))
    return;
  try {
    NewFile file(path_of(name), NewFile::Private());
    for (const Piece& piece : pieces) file.write(piece.offset, bytes_of(piece.bytes));
    file.commit();
  } catch (const InputError&) {
    return;
  }
  mark_used(name);
  evict();
}

std::vector<std::string> CacheFolder::names_starting(std::string_view prefix) const {
  return mapped(list(path_, prefix, kExtension), [](const Listed& file) {
    return file.name.substr(0, file.name.size() - kExtension.size());
  });
}

void CacheFolder::make_private() const {
  bool has_other_files = false;
  for (const Listed& file : list(path_, "", "")) {
    if (file.name.ends_with(kExtension)) {
      // Taking away only the right to read keeps an entry that others could write from being
      // trusted.
      std::error_code ignored;
      constexpr fs::perms kReading = fs::perms::group_read | fs::perms::others_read;
      if (file.is_exposed)
        fs::permissions(path_ / file.name, kReading, fs::perm_options::remove, ignored);
    } else if (file.name != "." && file.name != ".." && !file.name.ends_with(NewFile::kPartial)) {
      has_other_files = true;
    }
  }
  // PLAIT_CACHE_DIR may name a folder that has other uses, and other users.
  struct stat status{};
  if ((is_default_ || !has_other_files) && stat(path_.c_str(), &status) == 0 &&
      S_ISDIR(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & S_ISVTX) == 0) {
    chmod(path_.c_str(), status.st_mode & S_IRWXU);
  }
}

void CacheFolder::evict() const {
  int64_t bytes = 0;
  size_t count = 0;
  for (const Listed& file : list(path_, "", kExtension)) {
    bytes += file.bytes;
    if (++count > kMostFiles || bytes > most_bytes_) unlink((path_ / file.name).c_str());
  }
  for (const Listed& file : list(path_, ".plait-", NewFile::kPartial)) {
    if (std::time(nullptr) - file.time.first > kSecondsUntilAbandoned)
      unlink((path_ / file.name).c_str());
  }
}

}  // namespace plait::driver
