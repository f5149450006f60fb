// The file of weights beside a library. What returns false has recorded a fault.
#pragma once

#include <climits>
#include <cstdint>

namespace plait::runtime {

class SideFile {
 public:
  SideFile() = default;
  SideFile(const SideFile&) = delete;
  SideFile& operator=(const SideFile&) = delete;
  ~SideFile();

  /// Maps it, and checks it on up to so many threads.
  bool open(const char* folder, int32_t threads);
  const char* bytes() const { return bytes_; }
  /// Whether it still holds the library's weights. It is read again only if it has been touched.
  bool is_intact();

 private:
  char path_[2 * PATH_MAX] = "";
  int32_t threads_ = 1;
  int descriptor_ = -1;
  const char* bytes_ = nullptr;
  int64_t checked_change_ = -1;  ///< The time of its last change, when it was last found right.
};

}  // namespace plait::runtime
