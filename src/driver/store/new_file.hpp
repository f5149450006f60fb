#pragma once

#include <filesystem>
#include <string_view>

namespace plait::driver {

/// With errno's reason.
[[noreturn]] void cannot_write(const std::filesystem::path& path);

/// A file that takes its path on `commit()`, whole, or else leaves no trace. Where the file system
/// allows, it has no name until then, so that even a killed process leaves nothing behind.
/// Each failure is an InputError that names the path and the reason.
class NewFile {
 public:
  /// Ends the names that it has in passing.
  static constexpr std::string_view kPartial = ".partial";

  /// For a file that only its owner can use, whatever it replaces.
  struct Private {};

  /// It has the owner and the permissions of the file that it replaces; failing that, those of the
  /// file `like`, as far as `mode` allows; and failing that, `mode` less the umask.
  explicit NewFile(std::filesystem::path path, int mode = 0666,
                   const std::filesystem::path& like = {});
  NewFile(std::filesystem::path path, Private);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  const std::filesystem::path& path() const { return path_; }
  void write(int64_t offset, std::string_view bytes);
  /// Waits for the disk, which may only now turn out to be full.
  void sync();
  void commit();

 private:
  void create(int mode);
  void copy_access(const std::filesystem::path& from, int most) const;
  void require(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  bool has_name_ = false;
  int descriptor_ = -1;
};

}  // namespace plait::driver
