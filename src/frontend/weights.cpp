#include "frontend/weights.hpp"

#include <cctype>
#include <set>

#include "base/error.hpp"
#include "base/similar.hpp"
#include "base/support.hpp"

namespace plait::frontend {

namespace {

std::string dim_text(const Dim& dim) {
  const auto* name = std::get_if<std::string>(&dim);
  if (name == nullptr) return std::to_string(std::get<int64_t>(dim));
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return std::ranges::all_of(*name, is_plain) ? *name : quote(*name);
}

}  // namespace

std::string type_text(const TensorInfo& info) {
  return fmt::format("{}{}{}", info.is_sequence ? "a sequence of " : "", name_of(info.dtype),
                     info.has_shape ? "[" + join(info.shape, ", ", dim_text) + "]" : "");
}

void require_fit(const Array& array, const TensorInfo& declared) {
  const auto allows = [](const Dim& dim, int64_t size) {
    return !std::holds_alternative<int64_t>(dim) || std::get<int64_t>(dim) == size;
  };
  if (!declared.is_sequence && array.dtype() == declared.dtype &&
      (!declared.has_shape || std::ranges::equal(declared.shape, array.shape(), allows))) {
    return;
  }
  fail<InputError>("the weight {} must be {}, but it is {}{}", quote(declared.name),
                   type_text(declared), name_of(array.dtype()), shape_text(array.shape()));
}

void require_known(const Weights& weights, const std::vector<std::string>& names) {
  const std::set<std::string_view> known(names.begin(), names.end());
  for (const auto& [name, array] : weights) {
    if (known.contains(name)) continue;
    fail<InputError>("the model has no weight or input named {}{}{}", quote(name),
                     names.empty() ? "" : "; the nearest names are ",
                     join(nearest_names(name, names), ", ", quote));
  }
}

}  // namespace plait::frontend
