#include "codegen/c_family/prelude.hpp"

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "codegen/c_family/spelling.hpp"

namespace plait::codegen::c_family {
namespace {

using ir::Type;

/// What fills the holes of a pattern.
struct Match {
  std::vector<Type> types;
  std::string_view number;
  std::string_view operation;
  Space space = Space::Global;
};

bool is_of_kind(Type type, std::string_view kind) {
  const DType dtype = type.element;
  if (kind == "index") return dtype == DType::I64;
  if (type.is_index()) return false;
  if (kind == "any") return true;
  if (is_narrow(dtype)) return kind == "narrow";
  if (kind == "wide") return size_of(dtype) == 8;
  if (kind == "signed") return is_signed(dtype);
  return kind == "float" ? is_float(dtype) : kind == "int" && is_integer(dtype);
}

bool fill_hole(std::string_view kind, std::string_view word, Match& match) {
  constexpr std::string_view kOperations[] = {"add", "sub", "mul", "min", "max"};
  if (kind == "n") {
    match.number = word;
    return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
  }
  if (kind == "op") return contains(kOperations, match.operation = word);
  if (kind == "space") {
    match.space = static_cast<Space>(position_of(kSpaceNames, word));
    return contains(kSpaceNames, word);
  }
  const auto dtype = std::ranges::find(all_dtypes(), word, [](DType d) { return name_of(d); });
  if (dtype == all_dtypes().end() && word != "index") return false;
  match.types.push_back(word == "index" ? ir::kIndex : Type(*dtype));
  return is_of_kind(match.types.back(), kind);
}

/// A hole takes everything up to the next underscore.
std::optional<Match> match(std::string_view pattern, std::string_view identifier) {
  Match found;
  for (size_t open = 0; (open = pattern.find('<')) != std::string_view::npos;) {
    if (!identifier.starts_with(pattern.substr(0, open))) return std::nullopt;
    const size_t close = pattern.find('>');
    const size_t end = std::min(identifier.find('_', open), identifier.size());
    const std::string_view kind = pattern.substr(open + 1, close - open - 1);
    if (!fill_hole(kind, identifier.substr(open, end - open), found)) return std::nullopt;
    pattern.remove_prefix(close + 1);
    identifier.remove_prefix(end);
  }
  return pattern == identifier ? std::optional(found) : std::nullopt;
}

using Variables = std::map<std::string_view, std::string>;

Variables variables_of(const Match& match, const Dialect& dialect) {
  const auto space = static_cast<size_t>(match.space);
  Variables variables{{"function", std::string(dialect.function)},
                      {"n", std::string(match.number)},
                      {"op", std::string(match.operation)},
                      {"s", std::string(kSpaceNames[space])},
                      {"S", std::string(dialect.qualifiers[space])}};
  if (match.types.empty()) return variables;
  const Type type = match.types.front();
  const int bits = 8 * size_of(type.element);
  variables["t"] = short_name(type);
  variables["T"] = type_name(type);
  variables["V"] = type_name(match.types.back());
  variables["U"] = fmt::format("u{}", bits);
  variables["W"] = fmt::format("u{}", std::max(bits, 32));
  variables["bits"] = std::to_string(bits);
  variables["lowest"] = literal(ir::lowest(type.element), dialect).within(Precedence::Unary);
  variables["highest"] = literal(ir::highest(type.element), dialect).within(Precedence::Unary);
  if (!match.number.empty()) variables["chunk"] = std::to_string(bits * std::stoi(variables["n"]));
  return variables;
}

/// Of two variables that both fit, as `$n` and `$name` do, the longer is meant.
std::string expand(std::string_view text, const Variables& variables) {
  std::string expanded;
  for (size_t sign = 0; (sign = text.find('$')) != std::string_view::npos;) {
    expanded += text.substr(0, sign);
    text.remove_prefix(sign + 1);
    const auto variable =
        std::find_if(variables.rbegin(), variables.rend(),
                     [&](const auto& entry) { return text.starts_with(entry.first); });
    ensure(variable != variables.rend(), "a definition has an unknown variable: {}", quote(text));
    expanded += variable->second;
    text.remove_prefix(variable->first.size());
  }
  return expanded += text;
}

bool is_in_identifier(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

}  // namespace

void Prelude::provide_for(std::string_view code) {
  for (const auto* next = code.begin(); next != code.end();) {
    const auto* end = std::find_if_not(next, code.end(), is_in_identifier);
    if (end != next) {
      define(std::string(next, end));
      next = end;
    } else {
      next = *next == '"' ? std::find(next + 1, code.end(), '"') + 1 : next + 1;
    }
  }
}

void Prelude::define(const std::string& identifier) {
  if (!seen_.insert(identifier).second) return;
  for (const std::span<const Definition> table : dialect_.definitions) {
    for (const auto& [pattern, form] : table) {
      const std::optional<Match> found = match(pattern, identifier);
      if (!found) continue;
      Variables variables = variables_of(*found, dialect_);
      variables["name"] = identifier;
      const std::string text =
          expand(form.substr(form.starts_with('\n') ? 1 : 0), variables) + "\n";
      provide_for(text);
      if (text.starts_with(dialect_.function)) {
        functions_ += "\n" + text;
      } else if (declarations_.find(text) == std::string::npos) {
        declarations_ += text;
      }
      return;
    }
  }
}

std::string Prelude::text() const {
  return fmt::format("// {}. Compile with: {}\n{}\n{}{}", dialect_.name,
                     join(dialect_.options, " ", std::identity()), dialect_.preamble, declarations_,
                     functions_);
}

}  // namespace plait::codegen::c_family
