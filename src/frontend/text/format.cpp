// A tree as text, with only the brackets that the grammar needs.
#include "base/support.hpp"
#include "frontend/text/lexer.hpp"
#include "frontend/text/text.hpp"

namespace plait::text {
namespace {

/// Below the operators' levels, which start at 1; and above them.
constexpr int kWhere = -1;
constexpr int kConditional = 0;
constexpr int kPrimary = 13;
/// Messages show this much of a node.
constexpr size_t kLongestSummary = 200;

std::string name_text(const std::string& name) { return is_plain_name(name) ? name : quote(name); }

int level_of(const Node& node) {
  if (node.is(Kind::Where) || node.is(Kind::Lambda)) return kWhere;
  if (node.is(Kind::If)) return kConditional;
  if (node.is(Kind::Number) && node.text.starts_with('-')) return precedence_of("-", 1);
  return node.is(Kind::Operator) ? precedence_of(node.text, node.parts.size()) : kPrimary;
}

class Formatter {
 public:
  explicit Formatter(bool with_blocks) : with_blocks_(with_blocks) {}

  /// In brackets, unless it binds at least so tightly.
  std::string operator()(const Node& node, int least = kWhere) {
    return level_of(node) < least ? "(" + bare(node) + ")" : bare(node);
  }

  /// The constants whose elements are not listed, in order.
  std::vector<const Node*> with_data;

 private:
  std::string list(std::span<const Node> nodes, int least = kWhere) {
    return join(nodes, ", ", [&](const Node& node) { return (*this)(node, least); });
  }

  std::string optional(const char* lead, const Node& node, int least = kWhere) {
    return node.is_present() ? lead + (*this)(node, least) : "";
  }

  static std::string message(const Node& node) {
    return node.is_present() ? ", " + quote(node.text) : "";
  }

  std::string block(const Node& statements) {
    if (!with_blocks_) return "{ ... }";
    std::string lines;
    for (const Node& statement : statements.parts) lines += bare(statement) + "\n";
    std::string text = braced(lines);
    text.pop_back();
    return text;
  }

  std::string operation(const Node& node) {
    const int level = level_of(node);
    if (level == 0) return quote(node.text) + "(" + list(node.parts) + ")";
    if (node.parts.size() == 1)
      return node.text + (node.text == "not" ? " " : "") + (*this)(node[0], level);
    const bool groups_left = node.text != "**" && !is_comparison(node.text);
    return (*this)(node[0], groups_left ? level : level + 1) + " " + node.text + " " +
           (*this)(node[1], level + 1);
  }

  /// Parts are printed in order, since that is the order of the data.
  std::string bare(const Node& node) {
    const auto part = [&](size_t position, int least = kWhere) {
      return (*this)(node[position], least);
    };
    std::string name = name_text(node.text);
    switch (node.kind) {
      case Kind::None: return "";
      case Kind::List: return "[" + list(node.parts) + "]";
      case Kind::Number: return node.text;
      case Kind::Name: return name;
      case Kind::Read: return name + "[" + list(node.parts) + "]";
      case Kind::Call: {
        if (node.text == "checked" && node.parts.size() == 3)
          return "checked(" + list(node.from(0).first(2)) + message(node[2]) + ")";
        return name + "(" + list(node.parts) + ")";
      }
      case Kind::Operator: return operation(node);
      case Kind::Tuple: return "(" + list(node.parts) + ")";
      case Kind::If:
        return part(0, 1) + " if " + part(1, 1) + optional(" else ", node[2], kConditional);
      case Kind::Where: return part(0, kConditional) + " where " + list(node.from(1));
      case Kind::Lambda: return "(" + list(node.from(1)) + ") => " + part(0);
      case Kind::Component: return part(0) + "." + part(1);
      case Kind::Branch: {
        const std::string first = "if " + part(0) + " " + block(node[1]);
        return first + " else " + block(node[2]);
      }
      case Kind::Loop:
        return fmt::format("for {} < {}{}{} {}", name, part(0, kConditional),
                           node[1].parts.empty() ? "" : ", ", list(node[1].parts), block(node[2]));
      case Kind::Binding: return name + " = " + part(0, kConditional);
      case Kind::Declaration:
        return name + ": " + part(0) +
               (node.parts.size() > 1 ? "[" + list(node.from(1)) + "]" : "");
      case Kind::Origin: return name + " " + part(0);
      case Kind::Define: return list(node[0].parts) + " = " + part(1) + optional(" @ ", node[2]);
      case Kind::Update:
        return fmt::format("{}{}{} {} {}{}{}", part(2), node[2].is_present() ? " = " : "", part(0),
                           node.text, part(1), node.parts.size() > 3 ? " for " : "",
                           list(node.from(3), kConditional));
      case Kind::Let: return "let " + list(node.parts);
      case Kind::Hint: return "hint " + list(node.parts);
      case Kind::Sizes: return name + " " + list(node.from(2)) + " = " + part(0) + message(node[1]);
      case Kind::Require: return "require " + part(0) + message(node[1]);
      case Kind::Const:
        if (node.data) with_data.push_back(&node);
        return "const " + part(0) + optional(" = ", node[1]);
      case Kind::Yield: return "yield " + list(node.from(1)) + optional(" while ", node[0]);
      case Kind::Kernel:
        return fmt::format("kernel {}({}) -> ({}) {}", name, list(node[0].parts),
                           list(node[1].parts), block(node[2]));
    }
    return "";
  }

  bool with_blocks_;
};

}  // namespace

std::string format(const Document& document) {
  Formatter formatter(true);
  std::string text = fmt::format("plait {}\n{}\n", kVersion, formatter(document.kernel));
  for (const Node* constant : formatter.with_data) {
    text += "data " + name_text((*constant)[0].text) + " \"";
    text += to_base64(*constant->data);
    text += "\"\n";
  }
  return text;
}

std::string summary_of(const Node& node) {
  std::string text = Formatter(false)(node);
  if (text.size() <= kLongestSummary) return text;
  size_t end = kLongestSummary;
  while ((static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80 && end > 0) --end;
  return text.substr(0, end) + "...";
}

}  // namespace plait::text
