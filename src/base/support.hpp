// Small helpers over containers, text and integers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace plait {

/// A visitor for std::visit, made of lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

template <class Range, class F>
auto mapped(const Range& range, F&& f) {
  std::vector<std::decay_t<decltype(f(*std::begin(range)))>> result;
  result.reserve(std::size(range));
  for (const auto& item : range) result.push_back(f(item));
  return result;
}

template <class Range, class F>
auto filtered(const Range& range, F&& keep) {
  std::vector<std::decay_t<decltype(*std::begin(range))>> result;
  for (const auto& item : range) {
    if (keep(item)) result.push_back(item);
  }
  return result;
}

/// The position of `item`, or -1.
template <class Range, class T>
int position_of(const Range& range, const T& item) {
  int position = 0;
  for (const auto& candidate : range) {
    if (candidate == item) return position;
    ++position;
  }
  return -1;
}

template <class Range, class T>
bool contains(const Range& range, const T& item) {
  return position_of(range, item) >= 0;
}

template <class T>
void add_unique(std::vector<T>& items, const T& item) {
  if (!contains(items, item)) items.push_back(item);
}

template <class T, class Range>
void append(std::vector<T>& items, const Range& more) {
  items.insert(items.end(), std::begin(more), std::end(more));
}

template <class Range, class F>
std::string join(const Range& range, std::string_view separator, F&& text_of) {
  std::string text;
  bool first = true;
  for (const auto& item : range) {
    if (!first) text += separator;
    text += text_of(item);
    first = false;
  }
  return text;
}

/// For a numerator that is not negative and a positive denominator.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// Text from a model, made safe for one line of a message or a listing: in double quotes, with
/// control characters, quotes and bytes that are not UTF-8 escaped.
std::string quote(std::string_view text);

/// Whole lines, indented between a line with "{" and one with "}".
std::string braced(std::string_view lines);

/// "[2, 3]"
std::string shape_text(const std::vector<int64_t>& shape);

}  // namespace plait
