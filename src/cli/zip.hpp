// Zip archives, through minizip.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plait::cli {

struct ZipMember {
  std::string name;  ///< In UTF-8.
  std::vector<std::string_view> parts;
};

/// Each member's name and contents. An InputError says what is wrong with the archive.
std::vector<std::pair<std::string, std::string>> parse_zip(std::string_view bytes);

/// Without compression. The file appears whole or not at all.
void write_zip(const std::string& path, const std::vector<ZipMember>& members);

}  // namespace plait::cli
