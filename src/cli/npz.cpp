// A .npz file is a zip archive with a member NAME.npy for each array.
#include <utf8cpp/utf8/core.h>

#include <algorithm>
#include <cctype>
#include <deque>

#include "cli/file.hpp"
#include "cli/npy.hpp"
#include "cli/text.hpp"
#include "cli/zip.hpp"

namespace plait::cli {

std::string npz_key(const std::string& name) {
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
  return key;
}

std::vector<std::pair<std::string, std::string>> read_npz(const std::string& path) {
  constexpr std::string_view kSuffix = ".npy";
  const std::string bytes = read_file(path);
  try {
    if (!bytes.starts_with("PK")) {
      throw InputError(
          "it is not a .npz archive, as numpy.savez writes; one array is given as NAME=FILE.npy");
    }
    auto members = parse_zip(bytes);
    for (auto& [name, contents] : members) {
      if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    }
    return members;
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot read {}: {}", quote(path), error.what()));
  }
}

void write_npz(const std::string& path, const NamedArrays& arrays, const NamedTexts& texts) {
  std::deque<std::string> headers;
  std::vector<ZipMember> members;
  const auto add = [&](const std::string& name, const Array& array, std::string header) {
    const std::string_view elements(reinterpret_cast<const char*>(array.data()), array.bytes());
    const std::string key = npz_key(name);
    if (key != name) note(fmt::format("saving {} as {}", quote(name), quote(key)));
    members.push_back({key + ".npy", {headers.emplace_back(std::move(header)), elements}});
  };
  for (const auto& [name, array] : arrays) add(name, array, npy_header(array));
  for (const auto& [name, text] : texts) add(name, text, npy_text_header(text));
  write_zip(path, members);
}

}  // namespace plait::cli
