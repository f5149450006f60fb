// Recursive descent, with a function for each rule. No expression goes on with a name, so line ends
// matter only to tell a forgotten operator from a new statement.
#include <algorithm>
#include <map>

#include "base/support.hpp"
#include "frontend/text/lexer.hpp"
#include "frontend/text/text.hpp"

namespace plait::text {
namespace {

constexpr int kMostNesting = 200;
/// The middle of `a < b < c` is copied, so chains within chains would grow exponentially.
constexpr int kMostChainedHeight = 8;
constexpr std::string_view kUpdates[] = {"+=", "-=", "*=", "min=", "max="};

int height_of(const Node& node) {
  int height = 0;
  for (const Node& part : node.parts) height = std::max(height, height_of(part));
  return height + 1;
}

Node placed(Place at, Node node) {
  node.at = at;
  return node;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  Nodes file() {
    if (accept("plait")) version();
    Nodes kernels;
    do {
      kernels.push_back(kernel());
      std::map<std::string, Node*> constants;
      collect_constants(kernels.back(), constants);
      while (accept("data")) data(constants);
    } while (peek().type != Token::Type::End);
    return kernels;
  }

 private:
  // Tokens.

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[next_++]; }

  bool accept(std::string_view text) {
    if (!peek().is(text)) return false;
    ++next_;
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    refuse(peek().at, "expected {}, but found {}", what, peek().description());
  }

  void expect(std::string_view text) {
    if (!accept(text)) expected(quote(text));
  }

  Node name(std::string_view what) {
    if (!peek().is_name()) expected(what);
    const Token& token = take();
    return placed(token.at, name_node(token.name()));
  }

  /// Items separated by commas, up to and with the closing bracket.
  template <class Item>
  Nodes items_until(std::string_view closer, Item item) {
    Nodes items;
    while (!accept(closer)) {
      items.push_back(item());
      if (!accept(",") && !peek().is(closer)) expected("\",\" or " + quote(closer));
    }
    return items;
  }

  template <class Item>
  Nodes items(Item item) {
    Nodes items;
    do {
      items.push_back(item());
    } while (accept(","));
    return items;
  }

  Nodes expressions_until(std::string_view closer) {
    return items_until(closer, [&] { return expression(); });
  }

  template <class Rule>
  Node nested(Rule rule) {
    if (++nesting_ > kMostNesting)
      refuse(peek().at, "this is nested more than {} deep; give its parts names", kMostNesting);
    Node node = rule();
    --nesting_;
    return node;
  }

  // Kernels.

  void version() {
    if (peek().type != Token::Type::Number) expected("the language's version");
    if (!peek().is(std::to_string(kVersion))) {
      refuse(peek().at, "this is version {} of the language, and this plait reads version {}",
             peek().description(), kVersion);
    }
    take();
  }

  Node kernel() {
    expect("kernel");
    Node kernel = name("the kernel's name");
    kernel.kind = Kind::Kernel;
    expect("(");
    kernel.parts.push_back(
        list_of(items_until(")", [&] { return declaration("a parameter's name"); })));
    expect("->");
    const auto output = [&] { return peek(1).is("=") ? binding() : name("an output's name"); };
    const Place at = peek().at;
    kernel.parts.push_back(
        placed(at, list_of(accept("(") ? items_until(")", output) : items(output))));
    kernel.parts.push_back(block());
    return kernel;
  }

  Node declaration(std::string_view what) {
    Node node = name(what);
    node.kind = Kind::Declaration;
    expect(":");
    node.parts.push_back(name("an element type, such as f32"));
    return accept("[") ? extended(std::move(node), expressions_until("]")) : std::move(node);
  }

  static void collect_constants(Node& node, std::map<std::string, Node*>& constants) {
    if (node.is(Kind::Const) && !node[1].is_present()) constants[node[0].text] = &node;
    for (Node& part : node.parts) collect_constants(part, constants);
  }

  void data(std::map<std::string, Node*>& constants) {
    const Node constant = name("a constant's name");
    const auto found = constants.find(constant.text);
    if (found == constants.end())
      refuse(constant.at, "expected a constant without elements, but found {}",
             quote(constant.text));
    if (peek().type == Token::Type::Quoted) found->second->data = from_base64(peek().text);
    if (!found->second->data) expected("the constant's bytes in base 64, between quotes");
    take();
    constants.erase(found);
  }

  // Statements.

  Node block() {
    return nested([&] {
      expect("{");
      Nodes statements;
      while (!peek().is("}")) {
        const Place at = peek().at;
        statements.push_back(placed(at, statement()));
        if (!accept(";") && !peek().starts_line && !peek().is("}"))
          expected("an operator or the end of the line");
      }
      return placed(take().at, list_of(std::move(statements)));
    });
  }

  Node statement() {
    const auto bindings = [&] { return items([&] { return binding(); }); };
    // These words start a statement only before a name, so a tensor may be called "size".
    if (peek(1).is_name()) {
      if (accept("let")) return {Kind::Let, "", bindings()};
      if (accept("hint")) return {Kind::Hint, "", bindings()};
      if (accept("const")) return constant();
      if (peek().is("size") || peek().is("offset")) return sizes();
    }
    if (accept("require")) {
      Node condition = expression();
      return make(Kind::Require, "", std::move(condition), message());
    }
    if (accept("yield")) {
      Nodes values = peek().is("while") ? Nodes() : items([&] { return expression(); });
      return extended(make(Kind::Yield, "", accept("while") ? expression() : Node()),
                      std::move(values));
    }
    return assignment();
  }

  Node message() {
    if (!accept(",")) return {};
    if (peek().type != Token::Type::Quoted) expected("a message, between quotes");
    return name("");
  }

  Node binding() {
    Node node = name("a name");
    node.kind = Kind::Binding;
    expect("=");
    node.parts.push_back(conditional());
    return node;
  }

  Node constant() {
    Node node = make(Kind::Const, "", declaration("the constant's name"), Node());
    if (accept("=")) node.parts[1] = elements();
    return node;
  }

  Node elements() {
    const Place at = peek().at;
    if (!accept("[")) return conditional();
    return nested(
        [&] { return placed(at, list_of(items_until("]", [&] { return elements(); }))); });
  }

  Node sizes() {
    std::string keyword = take().name();
    Nodes names = items([&] { return name("a size's name"); });
    expect("=");
    Node value = expression();
    return extended(make(Kind::Sizes, std::move(keyword), std::move(value), message()),
                    std::move(names));
  }

  Node target() {
    Node node = name("a statement or \"}\"");
    if (!accept("[")) return node;
    node.kind = Kind::Read;
    return extended(std::move(node), expressions_until("]"));
  }

  bool is_at_update() const {
    return std::ranges::any_of(kUpdates,
                               [&](std::string_view symbol) { return peek().is(symbol); });
  }

  Node assignment() {
    Nodes targets = items([&] { return target(); });
    if (targets.size() == 1 && is_at_update()) return update(std::move(targets[0]), Node());
    if (!accept("=")) expected(R"("=", "+=", "-=", "*=", "min=" or "max=")");
    Node value = peek().is("if") ? branch() : peek().is("for") ? loop() : expression();
    if (targets.size() == 1 && is_at_update())
      return update(std::move(value), std::move(targets[0]));
    if (targets.size() == 1 && peek().is("for")) {
      return extended(make(Kind::Update, "=", std::move(targets[0]), std::move(value), Node()),
                      ranges());
    }
    return make(Kind::Define, "", list_of(std::move(targets)), std::move(value), origin());
  }

  Node update(Node target, Node previous) {
    std::string symbol(take().text);
    Node value = expression();
    return extended(make(Kind::Update, std::move(symbol), std::move(target), std::move(value),
                         std::move(previous)),
                    ranges());
  }

  Nodes ranges() {
    return accept("for") ? items([&] { return conditional(); }) : Nodes();
  }

  Node origin() {
    if (!accept("@")) return {};
    std::string op = name("the name of an operator").text;
    return make(Kind::Origin, std::move(op), name("the name of a node"));
  }

  Node branch() {
    Node node = placed(take().at, {Kind::Branch});
    node.parts.push_back(expression());
    node.parts.push_back(block());
    expect("else");
    node.parts.push_back(block());
    return node;
  }

  Node loop() {
    take();
    Node node = name("the name of the loop's counter");
    node.kind = Kind::Loop;
    expect("<");
    node.parts.push_back(conditional());
    node.parts.push_back(list_of(accept(",") ? items([&] { return binding(); }) : Nodes()));
    node.parts.push_back(block());
    return node;
  }

  // Expressions.

  Node expression() {
    Node value = conditional();
    if (!peek().is("where")) return value;
    Node node = placed(take().at, make(Kind::Where, "", std::move(value), Node()));
    node.parts[1] = binding();
    while (peek().is(",") && peek(2).is("=") && accept(",")) node.parts.push_back(binding());
    return node;
  }

  Node conditional() {
    return nested([&] {
      Node value = binary(1);
      if (!peek().is("if")) return value;
      const Place at = take().at;
      Node condition = binary(1);
      return placed(at, make(Kind::If, "", std::move(value), std::move(condition),
                             accept("else") ? conditional() : Node()));
    });
  }

  int precedence_ahead(size_t operands) const {
    return peek().type == Token::Type::Quoted ? 0 : precedence_of(peek().text, operands);
  }

  static Node applied(const Token& symbol, Node a, Node b) {
    return placed(symbol.at,
                  make(Kind::Operator, std::string(symbol.text), std::move(a), std::move(b)));
  }

  /// Operators that bind at least so tightly.
  Node binary(int least) {
    Node left = unary();
    int height = 0;
    Node compared;  // The b of `a < b`, for a further `< c`.
    for (int level = 0; (level = precedence_ahead(2)) >= least;) {
      const Token& symbol = take();
      Node right = nested([&] { return binary(symbol.is("**") ? level : level + 1); });
      height = std::max(height == 0 ? height_of(left) : height, height_of(right)) + 1;
      if (height > kMostHeight / 2 ||
          (is_comparison(symbol.text) && height_of(compared) > kMostChainedHeight))
        refuse(symbol.at, "this formula is too long; give its parts names");
      if (!is_comparison(symbol.text)) {
        left = applied(symbol, std::move(left), std::move(right));
        compared = {};
      } else if (!compared.is_present()) {
        left = applied(symbol, std::move(left), compared = std::move(right));
      } else {
        Node next = applied(symbol, std::move(compared), right);
        left = applied({Token::Type::Word, "and", symbol.at}, std::move(left), std::move(next));
        compared = std::move(right);
      }
    }
    return left;
  }

  Node unary() {
    const int level = precedence_ahead(1);
    if (level == 0) return primary();
    const Token& symbol = take();
    Node operand = nested([&] { return binary(level); });
    const bool is_magnitude = operand.is(Kind::Number) && operand.text[0] != '-';
    if (symbol.is("-") && is_magnitude)
      return placed(symbol.at, {Kind::Number, "-" + operand.text});
    return placed(symbol.at, make(Kind::Operator, std::string(symbol.text), std::move(operand)));
  }

  Node primary() {
    const Token& first = peek();
    if (first.type == Token::Type::Number || first.is("true") || first.is("false") ||
        first.is("inf") || first.is("nan")) {
      return placed(first.at, {Kind::Number, std::string(take().text)});
    }
    if (accept("(")) return placed_group(first.at);
    Node node = name("an expression");
    if (accept("[")) {
      node.kind = Kind::Read;
      return extended(std::move(node), expressions_until("]"));
    }
    if (first.type != Token::Type::Word || !accept("(")) return node;
    node.kind = Kind::Call;
    node = extended(std::move(node), expressions_until(")"));
    if (!accept(".")) return node;
    if (peek().type != Token::Type::Number) expected("the number of a component");
    return placed(first.at, make(Kind::Component, "", std::move(node), primary()));
  }

  Node placed_group(Place at) {
    Nodes items = expressions_until(")");
    if (accept("=>"))
      return placed(at, extended(make(Kind::Lambda, "", expression()), std::move(items)));
    return items.size() == 1 ? std::move(items[0])
                             : placed(at, {Kind::Tuple, "", std::move(items)});
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int nesting_ = 0;
};

Node chosen_from(Nodes kernels, std::string_view name) {
  if (name.empty() && kernels.size() == 1) return std::move(kernels[0]);
  const std::string names = join(kernels, ", ", [](const Node& node) { return quote(node.text); });
  if (name.empty())
    refuse(kernels[1].at, "expected one kernel, or the name of the one wanted, but found {}",
           names);
  const auto found = std::ranges::find(kernels, name, &Node::text);
  if (found == kernels.end())
    refuse(kNowhere, "there is no kernel named {}; the text has {}", quote(name), names);
  return std::move(*found);
}

}  // namespace

Document parse(std::string_view text, std::string path, std::string_view kernel) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Document document{.path = std::move(path), .text = std::string(text)};
  try {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
        text.substr(0, 2).find('\0') != std::string::npos)
      refuse(kNowhere, "expected UTF-8, but this looks like UTF-16; save it as UTF-8");
    document.kernel = chosen_from(Parser(document.text).file(), kernel);
  } catch (const Fault& fault) {
    throw ModelError(fault_text(document, fault));
  }
  return document;
}

}  // namespace plait::text
