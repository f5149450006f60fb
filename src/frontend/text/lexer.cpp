#include "frontend/text/lexer.hpp"

#include <utf8cpp/utf8/unchecked.h>

#include <charconv>

#include "base/support.hpp"

namespace plait::text {
namespace {

/// Longest first.
constexpr std::string_view kSymbols[] = {"->", "=>", "==", "!=", "<=", ">=", "<<", ">>", "**",
                                         "//", "+=", "-=", "*=", "(",  ")",  "[",  "]",  "{",
                                         "}",  ",",  ":",  ";",  "=",  "<",  ">",  "+",  "-",
                                         "*",  "/",  "%",  "&",  "|",  "^",  "~",  "@",  "."};
constexpr size_t kLongestShown = 40;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_in_word(char c) { return is_letter(c) || is_digit(c); }

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  std::vector<Token> run() {
    while (true) {
      const Place last_end = place();
      const bool starts_line = skip_space();
      if (next_ == text_.size()) {
        tokens_.push_back({Token::Type::End, "", last_end, true});
        return std::move(tokens_);
      }
      tokens_.push_back(token());
      tokens_.back().starts_line = starts_line;
    }
  }

 private:
  Place place() const { return static_cast<Place>(next_); }
  char peek(size_t ahead = 0) const {
    return next_ + ahead < text_.size() ? text_[next_ + ahead] : '\0';
  }

  /// Whether it passed the end of a line.
  bool skip_space() {
    bool passed = false;
    for (; next_ < text_.size(); ++next_) {
      if (peek() == '#') next_ = std::min(text_.find_first_of("\r\n", next_), text_.size());
      if (peek() == '\r' || peek() == '\n') {
        passed = true;
      } else if (peek() != ' ' && peek() != '\t' && peek() != '\f') {
        break;
      }
    }
    return passed;
  }

  Token take(Token::Type type, size_t length) {
    const Token token{type, text_.substr(next_, length), place()};
    next_ += length;
    return token;
  }

  Token token() {
    if (is_letter(peek())) return word();
    // After a bracket, ".0" picks a component.
    const bool follows_bracket = next_ > 0 && text_[next_ - 1] == ')';
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)) && !follows_bracket))
      return number();
    if (peek() == '"') return quoted();
    if ((peek() == '&' || peek() == '|') && peek(1) == peek())
      refuse(place(), "expected \"{}\", but found \"{}\"", peek() == '&' ? "and" : "or",
             text_.substr(next_, 2));
    for (const std::string_view symbol : kSymbols) {
      if (text_.substr(next_).starts_with(symbol)) return take(Token::Type::Symbol, symbol.size());
    }
    size_t length = 1;
    while (length < 4 && (static_cast<unsigned char>(peek(length)) & 0xc0U) == 0x80) ++length;
    refuse(place(), "expected a name, a number or an operator, but found {}{}",
           quote(text_.substr(next_, length)),
           length > 1 ? "; outside comments and quotes, the language is ASCII" : "");
  }

  Token word() {
    size_t length = 1;
    while (is_in_word(peek(length))) ++length;
    const std::string_view word = text_.substr(next_, length);
    const bool updates =
        (word == "min" || word == "max") && peek(length) == '=' && peek(length + 1) != '=';
    return updates ? take(Token::Type::Symbol, length + 1) : take(Token::Type::Word, length);
  }

  /// Takes all that could be meant as one number. Whether it is one is seen when it is read.
  Token number() {
    const bool is_hex = peek(1) == 'x' || peek(1) == 'X';
    size_t length = 1;
    for (;; ++length) {
      const char c = peek(length);
      const bool follows_exponent = !is_hex && (peek(length - 1) == 'e' || peek(length - 1) == 'E');
      if (!is_in_word(c) && c != '.' && !(follows_exponent && (c == '+' || c == '-'))) break;
    }
    return take(Token::Type::Number, length);
  }

  Token quoted() {
    size_t length = 1;
    for (; peek(length) != '"'; length += peek(length) == '\\' ? 2 : 1) {
      if (next_ + length >= text_.size() || peek(length) == '\n' || peek(length) == '\r')
        refuse(place(), "expected a closing quote on this line");
    }
    Token token = take(Token::Type::Quoted, length + 1);
    token.text = token.text.substr(1, length - 1);
    return token;
  }

  std::string_view text_;
  size_t next_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::string Token::name() const {
  std::string name;
  for (size_t n = 0; n < text.size(); ++n) {
    if (text[n] != '\\') {
      name += text[n];
      continue;
    }
    const Place escape = at + 1 + static_cast<Place>(n);
    const char letter = text[++n];
    if (const size_t plain = std::string_view("\\\"nrt").find(letter); plain != std::string::npos) {
      name += "\\\"\n\r\t"[plain];
      continue;
    }
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    const std::string_view hex = text.substr(n + 1, digits);
    uint32_t code = 0;
    const char* end = std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr;
    if (digits == 0 || end != hex.data() + digits || code > 0x10ffff)
      refuse(escape, R"(expected one of the escapes \\, \", \n, \r, \t, \xNN and \uNNNN)");
    if (letter == 'x') {
      name += static_cast<char>(code);
    } else {
      utf8::unchecked::append(code, std::back_inserter(name));
    }
    n += digits;
  }
  return name;
}

std::string Token::description() const {
  if (type == Type::End) return "the end of the text";
  return quote(text.substr(0, kLongestShown)) + (text.size() > kLongestShown ? "..." : "");
}

std::vector<Token> tokenize(std::string_view text) { return Lexer(text).run(); }

bool is_plain_name(std::string_view name) {
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, is_in_word) &&
         !is_reserved(name);
}

}  // namespace plait::text
