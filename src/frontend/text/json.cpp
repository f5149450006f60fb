// A tree as JSON: an object for each node, whose keys `layout_of` gives. A name is just a string, a
// small whole number is a number, and a list is an array.
#include "base/json.hpp"

#include <charconv>

#include "base/support.hpp"
#include "frontend/text/text.hpp"

namespace plait::text {
namespace {

constexpr std::string_view kFormat = "plait.graph";
/// Every reader of JSON holds these exactly.
constexpr int64_t kLargestPlain = int64_t{1} << 53;

std::string key_of(std::string_view part) {
  return std::string(part.substr(0, part.find_first_of("?[")));
}

Json write(const Node& node);

Json write_all(std::span<const Node> nodes) {
  Json array = Json::array();
  for (const Node& node : nodes) array.push_back(write(node));
  return array;
}

Json write(const Node& node) {
  if (node.is(Kind::List)) return write_all(node.parts);
  if (node.is(Kind::Name) && json_text(node.text).is_string()) return node.text;
  if (node.is(Kind::Number)) {
    int64_t whole = 0;
    std::from_chars(node.text.data(), node.text.data() + node.text.size(), whole);
    if (std::to_string(whole) == node.text && whole > -kLargestPlain && whole < kLargestPlain)
      return whole;
  }
  const Layout& layout = layout_of(node.kind);
  Json object = Json::object();
  object["kind"] = layout.kind;
  if (!layout.text.empty()) object[std::string(layout.text)] = json_text(node.text);
  for (size_t n = 0; n < layout.parts.size(); ++n) {
    if (node[n].is_present()) object[key_of(layout.parts[n])] = write(node[n]);
  }
  if (!layout.rest.empty())
    object[std::string(layout.rest)] = write_all(node.from(layout.parts.size()));
  if (node.data) object["data"] = to_base64(*node.data);
  return object;
}

Node read(const JsonView& json);

Nodes read_all(const JsonView& json) { return mapped(json.items(), read); }

Kind kind_of(const JsonView& json) {
  const std::string name = json.text();
  for (auto kind = static_cast<int>(Kind::Number); kind <= static_cast<int>(Kind::Kernel); ++kind) {
    if (layout_of(static_cast<Kind>(kind)).kind == name) return static_cast<Kind>(kind);
  }
  json.refuse("a kind of node, such as \"define\" or \"read\"");
}

Node read(const JsonView& json) {
  if (json.depth() > 2 * kMostHeight) json.refuse("less deep nesting");
  if (json.raw().is_string()) return name_node(json.text());
  if (json.raw().is_number() || json.raw().is_boolean()) return {Kind::Number, json.raw().dump()};
  if (json.raw().is_array()) return list_of(read_all(json));
  Node node{kind_of(json["kind"])};
  const Layout& layout = layout_of(node.kind);
  std::vector<std::string> keys{"kind", std::string(layout.text), std::string(layout.rest)};
  if (!layout.text.empty()) node.text = json[layout.text].text();
  for (const std::string_view part : layout.parts) {
    const std::string& key = keys.emplace_back(key_of(part));
    node.parts.push_back(part.ends_with('?') && !json.has(key) ? Node()
                         : part.ends_with("[]")                ? list_of(read_all(json[key]))
                                                               : read(json[key]));
  }
  if (node.is(Kind::Const) && json.has(keys.emplace_back("data"))) {
    node.data = from_base64(json["data"].text());
    if (!node.data) json["data"].refuse("base 64");
  }
  if (!layout.rest.empty()) node = extended(std::move(node), read_all(json[layout.rest]));
  json.require_only(keys);
  return node;
}

}  // namespace

Document from_json(std::string_view text, std::string path) {
  const JsonFile file(text, path, kFormat, kVersion);
  const JsonView root = file.root();
  Node kernel = read(root["graph"]);
  if (!kernel.is(Kind::Kernel)) root["graph"].refuse("a node of the kind \"kernel\"");
  return {std::move(kernel), path.empty() ? "<JSON>" : std::move(path)};
}

std::string to_json(const Document& document) {
  Json file = json_file(kFormat, kVersion);
  file["graph"] = write(document.kernel);
  return file.dump() + "\n";
}

}  // namespace plait::text
