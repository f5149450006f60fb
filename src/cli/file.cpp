#include "cli/file.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "cli/text.hpp"
#include "plait/error.hpp"

namespace plait::cli {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

[[noreturn]] void cannot_read(const std::string& path) {
  const char* reason = std::strerror(errno);
  throw InputError(fmt::format("cannot read {}: {}", quote(path), reason));
}

}  // namespace

std::string read_file(const std::string& path) {
  std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rb"));
  if (!file) cannot_read(path);
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) cannot_read(path);
  return bytes;
}

}  // namespace plait::cli
