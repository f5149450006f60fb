#pragma once

#include <optional>

#include "driver/store/digest.hpp"
#include "frontend/source.hpp"

namespace plait::driver {

/// The model that a program keeps, to compile further variants of. Its files may change meanwhile,
/// and must not then be taken for it.
class KeptModel {
 public:
  /// One that is lost.
  KeptModel() = default;
  /// One that maps its file, if it has one.
  explicit KeptModel(frontend::Source source);
  /// A copy, whose external data is still in files.
  KeptModel(frontend::Source source, Digest external_data)
      : source_(std::move(source)), external_data_(external_data) {}

  /// A ModelError if it is no longer to be had.
  const frontend::Source& source() const;
  /// Makes it independent of the working folder.
  void anchor();

 private:
  struct FileState {
    std::pair<uint64_t, uint64_t> identity;
    std::array<int64_t, 3> size_and_time;
  };
  std::optional<FileState> file_state() const;

  std::optional<frontend::Source> source_;
  std::optional<FileState> first_state_;
  std::optional<Digest> external_data_;
};

}  // namespace plait::driver
