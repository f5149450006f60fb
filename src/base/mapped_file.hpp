#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "plait/array.hpp"

namespace plait {

/// A read-only view of a whole file, alive as long as `owner` is.
struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// Throws a ModelError that names the path and the reason if the file cannot be read.
MappedFile map_file(const std::string& path);

/// If the array lies in a mapped file, hands its pages back to the system. It stays readable.
void release_pages(const Array& array);

}  // namespace plait
