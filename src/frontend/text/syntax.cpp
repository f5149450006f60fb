#include "frontend/text/syntax.hpp"

#include <algorithm>
#include <array>

#include "base/support.hpp"

namespace plait::text {
namespace {

constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
/// The bytes of a line that are shown on either side of a fault.
constexpr size_t kMostShown = 100;

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

size_t start_of_line(std::string_view text, size_t at) {
  return text.substr(0, at).find_last_of("\r\n") + 1;
}

}  // namespace

Node extended(Node node, Nodes more) {
  std::ranges::move(more, std::back_inserter(node.parts));
  return node;
}

const Layout& layout_of(Kind kind) {
  static const auto layouts = std::to_array<Layout>({
      {"none"},
      {"list", "", {}, "items"},
      {"number", "value"},
      {"name", "name"},
      {"read", "tensor", {}, "subscripts"},
      {"call", "function", {}, "arguments"},
      {"operator", "symbol", {}, "operands"},
      {"tuple", "", {}, "items"},
      {"if", "", {"value", "condition", "else?"}},
      {"where", "", {"value"}, "bindings"},
      {"lambda", "", {"value"}, "parameters"},
      {"component", "", {"tuple", "position"}},
      {"branch", "", {"condition", "then[]", "else[]"}},
      {"loop", "counter", {"trips", "state[]", "body[]"}},
      {"binding", "name", {"value"}},
      {"declaration", "name", {"type"}, "shape"},
      {"origin", "operator", {"name"}},
      {"define", "", {"targets[]", "value", "origin?"}},
      {"update", "symbol", {"target", "value", "previous?"}, "ranges"},
      {"let", "", {}, "bindings"},
      {"hint", "", {}, "bindings"},
      {"sizes", "keyword", {"value", "message?"}, "names"},
      {"require", "", {"condition", "message?"}},
      {"const", "", {"declaration", "elements?"}},
      {"yield", "", {"while?"}, "values"},
      {"kernel", "name", {"parameters[]", "outputs[]", "body[]"}},
  });
  return layouts.at(static_cast<size_t>(kind));
}

int precedence_of(std::string_view symbol, size_t operands) {
  if (operands == 1) return symbol == "not" ? 3 : symbol == "-" || symbol == "~" ? 11 : 0;
  if (operands != 2) return 0;
  if (is_comparison(symbol)) return 4;
  constexpr std::pair<std::string_view, int> kLevels[] = {
      {"or", 1}, {"and", 2}, {"|", 5},  {"^", 6},  {"&", 7},   {"<<", 8}, {">>", 8},
      {"+", 9},  {"-", 9},   {"*", 10}, {"/", 10}, {"//", 10}, {"%", 10}, {"**", 12}};
  for (const auto& [candidate, level] : kLevels) {
    if (candidate == symbol) return level;
  }
  return 0;
}

bool is_comparison(std::string_view symbol) {
  constexpr std::string_view kSymbols[] = {"<", "<=", ">", ">=", "==", "!="};
  return contains(kSymbols, symbol);
}

bool is_reserved(std::string_view word) {
  constexpr std::string_view kWords[] = {"if",    "else", "where", "and",    "or",
                                         "not",   "for",  "while", "yield",  "true",
                                         "false", "inf",  "nan",   "require"};
  return contains(kWords, word);
}

std::string position_text(const Document& document, Place at) {
  std::string name = "<kernel>";
  if (!document.path.empty()) {
    const std::string quoted = quote(document.path);
    name = quoted.size() == document.path.size() + 2 ? document.path : quoted;
  }
  if (at == kNowhere) return name;
  const std::string_view before = std::string_view(document.text).substr(0, at);
  int64_t line = 1;
  for (size_t n = 0; n < before.size(); ++n)
    line += before[n] == '\n' || (before[n] == '\r' && document.text[n + 1] != '\n') ? 1 : 0;
  const auto column =
      std::ranges::count_if(before.substr(start_of_line(before, at)), starts_character) + 1;
  return fmt::format("{}:{}:{}", name, line, column);
}

std::string fault_text(const Document& document, const Fault& fault) {
  std::string head = position_text(document, fault.at) + ": " + fault.message;
  if (fault.at == kNowhere) return head;
  const std::string_view text = document.text;
  const auto at = static_cast<size_t>(fault.at);
  size_t begin = std::max(start_of_line(text, at), at - std::min(at, kMostShown));
  size_t end = std::min({text.find_first_of("\r\n", at), text.size(), at + kMostShown});
  while (begin < at && !starts_character(text[begin])) ++begin;
  while (end > at && end < text.size() && !starts_character(text[end])) --end;

  std::string line;
  std::string margin;
  for (size_t n = begin; n < end; ++n) {
    const auto byte = static_cast<unsigned char>(text[n]);
    line += (byte < ' ' && byte != '\t') || byte == 0x7f ? '?' : text[n];
    if (n < at && starts_character(text[n])) margin += byte == '\t' ? '\t' : ' ';
  }
  return fmt::format("{}\n  {}\n  {}^", head, line, margin);
}

std::string to_base64(const Array& array) {
  const size_t count = array.bytes();
  const auto* bytes = reinterpret_cast<const uint8_t*>(array.data());
  std::string text((count + 2) / 3 * 4, '=');
  char* out = text.data();
  for (size_t first = 0; first < count; first += 3, out += 4) {
    const size_t taken = std::min<size_t>(3, count - first);
    uint32_t group = 0;
    for (size_t n = 0; n < taken; ++n) group |= uint32_t{bytes[first + n]} << (16 - 8 * n);
    for (size_t n = 0; n <= taken; ++n) out[n] = kDigits[(group >> (18 - 6 * n)) & 63U];
  }
  return text;
}

std::shared_ptr<const Array> from_base64(std::string_view text) {
  if (text.size() % 4 != 0) return nullptr;
  for (int padding = 0; padding < 2 && text.ends_with('='); ++padding) text.remove_suffix(1);
  std::array<int8_t, 256> values{};
  values.fill(-1);
  for (size_t n = 0; n < kDigits.size(); ++n) values[kDigits[n]] = static_cast<int8_t>(n);

  const auto array = std::make_shared<Array>(DType::U8, std::vector{std::ssize(text) * 3 / 4});
  std::byte* out = array->data();
  uint32_t pending = 0;
  int bits = 0;
  for (const unsigned char digit : text) {
    if (values[digit] < 0) return nullptr;
    pending = pending << 6U | values[digit];
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    *out++ = static_cast<std::byte>(pending >> bits);
  }
  return array;
}

}  // namespace plait::text
