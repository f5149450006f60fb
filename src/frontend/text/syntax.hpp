// The kernel language as a tree. It is what `.plait` text and JSON are both read into, and what a
// graph is written as on its way to either, so one checker stands behind every format.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "frontend/weights.hpp"
#include "plait/array.hpp"

namespace plait::text {

/// Of the text and of the JSON alike.
inline constexpr int kVersion = 1;
/// Readers refuse trees much higher than this, so walks may recurse.
inline constexpr int kMostHeight = 800;

/// `layout_of` gives the parts of each kind.
enum class Kind : uint8_t {
  None,  ///< An optional part that is absent.
  List,

  Number,  ///< Or true, false, inf or nan.
  Name,
  Read,
  Call,
  Operator,
  Tuple,
  If,
  Where,
  Lambda,
  Component,
  Branch,
  Loop,

  Binding,
  Declaration,
  Origin,

  Define,
  Update,
  Let,
  Hint,
  Sizes,
  Require,
  Const,
  Yield,

  Kernel,
};

/// An offset in the text.
using Place = int64_t;
inline constexpr Place kNowhere = -1;

struct Node {
  Kind kind = Kind::None;
  std::string text;
  std::vector<Node> parts;
  Place at = kNowhere;
  /// The bytes of a Const whose elements are not listed.
  std::shared_ptr<const Array> data;

  bool is(Kind other) const { return kind == other; }
  bool is(Kind other, std::string_view its_text) const { return is(other) && text == its_text; }
  bool is_present() const { return kind != Kind::None; }
  const Node& operator[](size_t position) const { return parts[position]; }
  std::span<const Node> from(size_t first) const { return std::span(parts).subspan(first); }
};
using Nodes = std::vector<Node>;

/// A node of one of the kinds, without a copy of its parts.
template <class... Parts>
Node make(Kind kind, std::string text, Parts... parts) {
  Node node{kind, std::move(text)};
  (node.parts.push_back(std::move(parts)), ...);
  return node;
}
/// `node`, with further parts.
Node extended(Node node, Nodes more);
inline Node list_of(Nodes items) { return {Kind::List, "", std::move(items)}; }
inline Node name_node(std::string name) { return {Kind::Name, std::move(name)}; }

struct Layout {
  std::string_view kind;
  std::string_view text;  ///< What the node's text is; empty if it has none.
  /// A part's name may end in "?" if it is optional, or in "[]" if it is a List.
  std::vector<std::string_view> parts;
  std::string_view rest;  ///< What any further parts are; empty if there are none.
};
const Layout& layout_of(Kind kind);

/// How tightly an operator binds, from 1 for `or`; 0 if there is no such operator.
int precedence_of(std::string_view symbol, size_t operands);
bool is_comparison(std::string_view symbol);
/// A word that is a name only in quotes.
bool is_reserved(std::string_view word);

/// A kernel, and where it came from.
struct Document {
  Node kernel;
  std::string path;  ///< Empty if it did not come from a file.
  std::string text;  ///< What its places are in, if it was text.
  /// Whether `unchecked(x)` is believed. If not it is plain x, which is checked like anything else.
  bool is_trusted = false;
  /// In place of the parameters and the constants that have these names.
  frontend::Weights weights;
};

/// A mistake in a document. It is no ModelError, which a branch would put off until it is taken.
struct Fault {
  Place at;
  std::string message;
};

template <class... Args>
[[noreturn]] void refuse(Place at, fmt::format_string<Args...> format, Args&&... args) {
  throw Fault{at, fmt::format(format, std::forward<Args>(args)...)};
}

/// "rmsnorm.plait:3:14"; or just the document's name, for no place.
std::string position_text(const Document& document, Place at);
/// The position and the message, then the line with a caret under the place.
std::string fault_text(const Document& document, const Fault& fault);

std::string to_base64(const Array& array);
/// A vector of bytes; or null if the text is not base 64.
std::shared_ptr<const Array> from_base64(std::string_view text);

}  // namespace plait::text
