// The cache's folder: named files of bounded size, which any number of processes use at once.
//
// It needs no lock. A file appears whole by renaming, is never changed, and lives on in the
// mappings of those who use it once it is removed. Whatever goes wrong with the folder is only a
// miss. The files hold weights, so they are for their owner alone.
#pragma once

#include <filesystem>

#include "driver/store/archive.hpp"

namespace plait::driver {

class CacheFolder {
 public:
  /// The one that the environment names, unless that gives it no room or no home.
  static std::optional<CacheFolder> from_environment();

  /// The file, mapped.
  std::optional<Array> read(const std::string& name) const;
  /// Puts the file last among those to be evicted.
  void mark_used(const std::string& name) const;
  void remove(const std::string& name) const;
  void write(const std::string& name, const std::vector<Piece>& pieces) const;
  /// Most recently used first.
  std::vector<std::string> names_starting(std::string_view prefix) const;

 private:
  CacheFolder(std::filesystem::path path, int64_t most_bytes, bool is_default)
      : path_(std::move(path)), most_bytes_(most_bytes), is_default_(is_default) {}

  std::filesystem::path path_of(const std::string& name) const;
  void make_private() const;
  void evict() const;

  std::filesystem::path path_;
  int64_t most_bytes_;
  bool is_default_;
};

}  // namespace plait::driver
