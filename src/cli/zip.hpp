// Zip archives without compression, through minizip.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plait::cli {

struct ZipMember {
  std::string name;  ///< In UTF-8.
  std::vector<std::string_view> parts;
};

/// The file appears whole or not at all.
void write_zip(const std::string& path, const std::vector<ZipMember>& members);

}  // namespace plait::cli
