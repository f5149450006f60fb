#include "driver/sample/size_names.hpp"

#include <charconv>
#include <map>

#include "base/support.hpp"

namespace plait::driver {
namespace {

using ir::Expr;
using Symbols = std::map<std::string_view, Expr>;

/// Longer names are not read, which bounds the time and the numbers.
constexpr size_t kLongestName = 128;
constexpr int kMostFactors = 3;

/// No expression if it is not such a formula.
Expr parse(std::string_view text, const Symbols& symbols) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  for (const char* signs : {"+-", "*"}) {
    const size_t at = text.find_last_of(signs);
    if (at == std::string_view::npos) continue;
    if (text[at] == '*' && std::ranges::count(text, '*') >= kMostFactors) return {};
    const Expr left = parse(text.substr(0, at), symbols);
    const Expr right = parse(text.substr(at + 1), symbols);
    if (!left.defined() || !right.defined()) return {};
    return text[at] == '+' ? left + right : text[at] == '-' ? left - right : left * right;
  }
  if (symbols.contains(text)) return symbols.at(text);
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? Expr(number) : Expr();
}

}  // namespace

ir::Exprs equations_in_names(const ir::Graph& graph) {
  Symbols symbols;
  for (const ir::Tensor input : graph.inputs) {
    for (const Expr size : input.shape()) {
      if (!size.is_literal()) symbols.emplace(size.name(), size);
    }
  }
  ir::Exprs equations;
  for (const auto& [name, symbol] : symbols) {
    const Expr formula = name.size() <= kLongestName ? parse(name, symbols) : Expr();
    if (formula.defined() && formula != symbol) equations.push_back(eq(symbol, formula));
  }
  return equations;
}

}  // namespace plait::driver
