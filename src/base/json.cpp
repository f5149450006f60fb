#include "base/json.hpp"

#include <utf8cpp/utf8/core.h>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait {
namespace {

constexpr size_t kLongestShown = 60;
constexpr size_t kLongestWay = 200;
/// Copying a value recurses, and an object copies its values as it grows.
constexpr int kMostDepth = 2000;

std::string shortened(std::string_view text, size_t length) {
  return std::string(text.substr(0, length)) + (text.size() > length ? "..." : "");
}

std::string description_of(const Json& value) {
  if (value.is_structured()) return value.is_array() ? "an array" : "an object";
  return value.is_string() ? quote(shortened(value.get_ref<const std::string&>(), kLongestShown))
                           : value.dump();
}

/// The parser's callback could tell this too, but makes it quadratic in the length of an array.
int depth_of(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  bool is_in_string = false;
  for (size_t n = 0; n < text.size(); ++n) {
    const char c = text[n];
    if (c == '\\') ++n;
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (c == '[' || c == '{') deepest = std::max(deepest, ++depth);
    if (c == ']' || c == '}') --depth;
  }
  return deepest;
}

}  // namespace

Json json_file(std::string_view format, int version) {
  Json file = Json::object();
  file["format"] = format;
  file["version"] = version;
  return file;
}

Json json_text(std::string_view text) {
  if (utf8::is_valid(text.begin(), text.end())) return text;
  return std::vector<uint8_t>(text.begin(), text.end());
}

bool JsonView::has(std::string_view key) const {
  if (!value_->is_object()) refuse("an object");
  return value_->contains(std::string(key));
}

JsonView JsonView::operator[](std::string_view key) const {
  if (!has(key)) report("expected the key " + quote(key));
  return {value_->at(std::string(key)), std::string(key), this};
}

std::vector<JsonView> JsonView::items() const {
  if (!value_->is_array()) refuse("an array");
  std::vector<JsonView> views;
  views.reserve(value_->size());
  for (const Json& item : *value_) views.emplace_back(item, std::to_string(views.size()), this);
  return views;
}

std::string JsonView::text() const {
  if (value_->is_string()) return value_->get<std::string>();
  if (!value_->is_array()) refuse("a string");
  std::string bytes;
  for (const JsonView& byte : items()) bytes += static_cast<char>(byte.integer(0, UINT8_MAX));
  return bytes;
}

bool JsonView::flag() const {
  if (!value_->is_boolean()) refuse("true or false");
  return value_->get<bool>();
}

int64_t JsonView::integer(int64_t least, int64_t most) const {
  const bool fits = value_->is_number_unsigned() ? value_->get<uint64_t>() <= INT64_MAX
                                                 : value_->is_number_integer();
  if (!fits || value_->get<int64_t>() < least || value_->get<int64_t>() > most)
    refuse(fmt::format("a whole number from {} to {}", least, most));
  return value_->get<int64_t>();
}

int JsonView::choice(std::span<const std::string_view> names) const {
  const int position = position_of(names, text());
  if (position < 0) refuse("one of " + join(names, ", ", quote));
  return position;
}

void JsonView::require_only(const std::vector<std::string>& keys) const {
  for (auto entry = value_->begin(); entry != value_->end(); ++entry) {
    if (!contains(keys, entry.key()))
      report("did not expect the key " + description_of(entry.key()));
  }
}

void JsonView::refuse(std::string_view expected) const {
  report(fmt::format("expected {}, but found {}", expected, description_of(*value_)));
}

void JsonView::report(std::string_view message) const {
  std::string way;
  const JsonView* view = this;
  for (; view->parent_ != nullptr; view = view->parent_) way.insert(0, "/" + view->step_);
  fail<ModelError>("{}{}: {}", view->step_,
                   way.empty() ? "" : ", at " + shortened(way, kLongestWay), message);
}

JsonFile::JsonFile(std::string_view text, const std::string& path, std::string_view format,
                   int version)
    : name_(path.empty() ? "the JSON" : quote(path)) {
  if (depth_of(text) > kMostDepth)
    fail<ModelError>("{} is nested more than {} deep", name_, kMostDepth);
  try {
    json_ = Json::parse(text);
  } catch (const Json::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail<ModelError>("{} is damaged, or is not JSON: {}", name_,
                     reason.substr(0, reason.find("; last read")));
  }
  const JsonView file = root();
  if (!json_.is_object() || !file.has("format"))
    file.report(fmt::format("expected an object with \"format\": {}", quote(format)));
  if (file["format"].text() != format) file["format"].refuse(quote(format));
  if (const int64_t found = file["version"].integer(); found != version)
    file.report(fmt::format("this is version {} of the format, and this plait reads version {}",
                            found, version));
}

}  // namespace plait
