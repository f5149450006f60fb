// A .npz file is a zip archive with a member NAME.npy for each array.
#include <utf8cpp/utf8/core.h>

#include <algorithm>
#include <cctype>
#include <deque>

#include "cli/npy.hpp"
#include "cli/text.hpp"
#include "cli/zip.hpp"

namespace plait::cli {
namespace {

/// The name itself, unless NumPy could not read it back, or an unzipping tool might print its
/// control characters or be led out of its folder. Then it is percent-encoded.
std::string key_for(const std::string& name) {
  const auto is_control = [](unsigned char c) {
    return std::iscntrl(c) != 0 && std::isspace(c) == 0;
  };
  if (utf8::is_valid(name.begin(), name.end()) && std::ranges::none_of(name, is_control) &&
      name.find("../") == std::string::npos) {
    return name;
  }
  std::string key;
  for (unsigned char byte : name) {
    key += std::isalnum(byte) != 0 ? std::string(1, byte) : fmt::format("%{:02X}", byte);
  }
  note(fmt::format("saving {} as {}", quote(name), quote(key)));
  return key;
}

}  // namespace

void write_npz(const std::string& path, const NamedArrays& arrays) {
  std::deque<std::string> headers;
  std::vector<ZipMember> members;
  for (const auto& [name, array] : arrays) {
    const std::string_view elements(reinterpret_cast<const char*>(array.data()), array.bytes());
    members.push_back(
        {key_for(name) + ".npy", {headers.emplace_back(npy_header(array)), elements}});
  }
  write_zip(path, members);
}

}  // namespace plait::cli
