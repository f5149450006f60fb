// Versioned JSON files, read so that every mistake is a ModelError that says where it is.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

using Json = nlohmann::ordered_json;

/// An object with the keys "format" and "version".
Json json_file(std::string_view format, int version);
/// A string; or for text that is not UTF-8, the array of its bytes.
Json json_text(std::string_view text);

/// A value in a file, and the way to it. It must not outlive the view that it came from.
class JsonView {
 public:
  JsonView(const Json& value, std::string step, const JsonView* parent = nullptr)
      : value_(&value),
        step_(std::move(step)),
        parent_(parent),
        depth_(parent != nullptr ? parent->depth_ + 1 : 0) {}

  const Json& raw() const { return *value_; }
  int depth() const { return depth_; }
  bool has(std::string_view key) const;
  JsonView operator[](std::string_view key) const;
  std::vector<JsonView> items() const;
  /// The inverse of `json_text`.
  std::string text() const;
  bool flag() const;
  int64_t integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const;
  /// The position of this string among `names`.
  int choice(std::span<const std::string_view> names) const;
  /// Refuses an object with any other key, which is more likely a mistake than a remark.
  void require_only(const std::vector<std::string>& keys) const;

  [[noreturn]] void refuse(std::string_view expected) const;
  [[noreturn]] void report(std::string_view message) const;

 private:
  const Json* value_;
  std::string step_;  ///< From the parent; or at the root, the file's name.
  const JsonView* parent_;
  int depth_;
};

class JsonFile {
 public:
  /// `path` may be empty.
  JsonFile(std::string_view text, const std::string& path, std::string_view format, int version);
  JsonView root() const { return {json_, name_}; }

 private:
  Json json_;
  std::string name_;
};

}  // namespace plait
