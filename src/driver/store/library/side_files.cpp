#include "driver/store/library/side_files.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace plait::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".weights";
constexpr size_t kDigits = 16;

bool is_side_file(const fs::path& path) {
  const std::string digest = path.stem().extension();
  return path.extension() == kExtension && digest.size() == 1 + kDigits &&
         digest.find_first_not_of("0123456789abcdef", 1) == std::string::npos;
}

}  // namespace

std::string side_file_name(const fs::path& library, const Digest& contents) {
  return fmt::format("{}.{}{}", library.filename().native(), hex(contents).substr(0, kDigits),
                     kExtension);
}

Paths side_files_beside(const fs::path& library) {
  Paths files;
  std::error_code ignored;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(fs::absolute(library, ignored).parent_path(), ignored)) {
    if (is_side_file(entry.path())) files.push_back(entry.path());
  }
  return files;
}

fs::path holder_of_weights(const fs::path& library) {
  Paths own = side_files_beside(library);
  std::erase_if(own,
                [&](const fs::path& path) { return path.stem().stem() != library.filename(); });
  if (own.empty()) return library;
  return std::ranges::max(own, {}, [](const std::string& path) {
    std::error_code ignored;
    return fs::last_write_time(path, ignored);
  });
}

}  // namespace plait::driver
