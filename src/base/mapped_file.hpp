#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "plait/array.hpp"

namespace plait {

/// A read-only view of a whole file, alive as long as `owner` is. It shows whatever is written to
/// the file later, and to touch a part that has been cut off ends the process.
struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// Closes it. A negative number stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }
  /// Of the file's first bytes. If there is none, `errno` says why.
  std::optional<MappedFile> map(size_t size) const;

 private:
  int number_;
};

/// Which file it is, its size and its times. While they stay the same, it has been left alone.
using FileStamp = std::array<int64_t, 7>;
/// Zeros if the path leads to no file.
FileStamp stamp_of(const std::string& path);

/// A regular file, to be read. Each failure is a ModelError that names the path and the reason.
class OpenFile {
 public:
  explicit OpenFile(std::string path);

  /// These two are as of its opening.
  size_t size() const { return size_; }
  const FileStamp& stamp() const { return stamp_; }

  /// Any number of threads may read at once.
  void read(size_t offset, std::span<char> into) const;
  /// Fewer bytes if the file ends before them.
  std::string read(size_t offset, size_t most) const;
  MappedFile map() const;

 private:
  [[noreturn]] void cannot_read() const;

  std::string path_;
  Descriptor descriptor_;
  size_t size_ = 0;
  FileStamp stamp_{};
};

inline MappedFile map_file(const std::string& path) { return OpenFile(path).map(); }

bool is_mapped(const Array& array);
/// If the array lies in a mapped file, hands its pages back to the system. It stays readable.
void release_pages(const Array& array);

}  // namespace plait
