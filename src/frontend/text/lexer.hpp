// Text to tokens. Spaces, tabs, line ends of any kind and comments only separate them.
#pragma once

#include "frontend/text/syntax.hpp"

namespace plait::text {

struct Token {
  enum class Type : uint8_t { Word, Quoted, Number, Symbol, End };
  Type type;
  /// For Quoted, what is between the quotes, with its escapes.
  std::string_view text;
  Place at;
  bool starts_line = false;

  /// Whether it is that word or symbol.
  bool is(std::string_view other) const { return type != Type::Quoted && text == other; }
  bool is_name() const {
    return type == Type::Quoted || (type == Type::Word && !is_reserved(text));
  }
  /// The name that a Word or a Quoted stands for.
  std::string name() const;
  /// How a message refers to it.
  std::string description() const;
};

/// The last token is the End.
std::vector<Token> tokenize(std::string_view text);

/// Whether a name needs no quotes.
bool is_plain_name(std::string_view name);

}  // namespace plait::text
