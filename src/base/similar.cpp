#include "base/similar.hpp"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "base/support.hpp"

namespace plait {
namespace {

constexpr size_t kSuggestions = 5;
/// Bounds the time that long names take. Exporters' names differ most at their ends.
constexpr size_t kLongestCompared = 128;

std::string_view tail(std::string_view name) {
  return name.substr(name.size() - std::min(name.size(), kLongestCompared));
}

/// The fewest edits that turn `wanted` into some part of `name`, whatever their case.
size_t distance_to_part(std::string_view wanted, std::string_view name) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(name.size() + 1);
  for (const char c : wanted) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t replaced = diagonal + (lower(c) == lower(name[at - 1]) ? 0 : 1);
      diagonal = row[at];
      row[at] = std::min({replaced, row[at] + 1, row[at - 1] + 1});
    }
  }
  return std::ranges::min(row);
}

}  // namespace

std::vector<std::string> nearest_names(std::string_view wanted, std::vector<std::string> names) {
  std::vector<std::tuple<size_t, size_t, size_t>> ranks;
  for (const std::string& name : names)
    ranks.emplace_back(distance_to_part(tail(wanted), tail(name)), name.size(), ranks.size());
  std::ranges::sort(ranks);
  ranks.resize(std::min(ranks.size(), kSuggestions));
  return mapped(ranks, [&](const auto& rank) { return std::move(names[std::get<2>(rank)]); });
}

}  // namespace plait
