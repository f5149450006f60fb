#include "cli/labels.hpp"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <functional>

#include "cli/text.hpp"

namespace plait::cli {
namespace {

constexpr int64_t kLabelsShown = 6;

std::string label_text(const Labels::Item& item) {
  const auto* text = std::get_if<std::string>(&item);
  return text != nullptr ? quote(*text) : std::to_string(std::get<int64_t>(item));
}

std::string first_few(int64_t count, const std::function<std::string(int64_t)>& text_at) {
  std::vector<std::string> shown;
  for (int64_t n = 0; n < std::min(count, kLabelsShown); ++n) shown.push_back(text_at(n));
  if (count > kLabelsShown) shown.emplace_back("...");
  return join(shown);
}

/// The labels at some positions, as NumPy holds strings.
Array code_points(const Labels& labels, const Array& positions) {
  std::vector<std::u32string> all;
  size_t longest = 1;
  for (const Labels::Item& item : labels.items) {
    all.push_back(utf8::utf8to32(utf8::replace_invalid(std::get<std::string>(item))));
    longest = std::max(longest, all.back().size());
  }
  std::vector<int64_t> shape = positions.shape();
  shape.push_back(static_cast<int64_t>(longest));
  Array points(DType::U32, shape);
  for (int64_t n = 0; n < positions.count(); ++n)
    std::ranges::copy(all.at(positions.integer_at(n)), &points.elements<uint32_t>()[n * longest]);
  return points;
}

}  // namespace

std::pair<std::string, std::string> labelled_text(const Array& array, const Labels& labels) {
  if (labels.of == Labels::Of::Elements) {
    const std::string type = type_text(array);
    return {"string" + type.substr(type.find('[')), first_few(array.count(), [&](int64_t n) {
              return label_text(labels.items.at(array.integer_at(n)));
            })};
  }
  const auto entry = [&](int64_t n) {
    return fmt::format("{}: {:.6g}", label_text(labels.items[n]), array.real_at(n));
  };
  const int64_t rows = array.shape()[0];
  return {type_text(array), rows == 0 ? ""
                                      : fmt::format("{{{}}}{}", first_few(array.shape()[1], entry),
                                                    rows > 1 ? " ..." : "")};
}

void apply_labels(const NamedLabels& all, NamedArrays& arrays, NamedTexts& texts) {
  for (const auto& [name, labels] : all) {
    if (labels.of == Labels::Of::Elements) {
      texts[name] = code_points(labels, arrays.extract(name).mapped());
      continue;
    }
    const std::string key = name + ".labels";
    if (arrays.contains(key) || all.contains(key))
      throw Error(quote(key) + " names both an output and the labels of another");
    const Array columns(DType::I64, {std::ssize(labels.items)});
    bool are_strings = false;
    for (int64_t n = 0; n < columns.count(); ++n) {
      const auto* number = std::get_if<int64_t>(&labels.items[n]);
      are_strings = number == nullptr;
      columns.elements<int64_t>()[n] = are_strings ? n : *number;
    }
    if (are_strings) texts[key] = code_points(labels, columns);
    if (!are_strings) arrays[key] = columns;
  }
}

}  // namespace plait::cli
