// Options from the dict that plait._options has checked.
#include <nanobind/stl/optional.h>

#include "convert.hpp"
#include "plait/option_list.hpp"

namespace plait::python {
namespace {

namespace nb = nanobind;

template <class T>
void assign(T& value, nb::handle from) {
  value = nb::cast<T>(from);
}

void assign(std::string& text, nb::handle from) { text = encode(from); }

template <class T>
void assign(std::vector<T>& items, nb::handle from) {
  for (const nb::handle item : from) assign(items.emplace_back(), item);
}

template <class T>
void assign(std::map<std::string, T>& entries, nb::handle from) {
  for (const auto [name, value] : nb::cast<nb::dict>(from)) assign(entries[encode(name)], value);
}

}  // namespace

Options to_options(nb::handle from) {
  Options options{.progress = to_callback(from["progress"])};
  for_each_option(
      [&](const auto& field) { assign(options.*field.member, from[to_str(field.name)]); });
  return options;
}

}  // namespace plait::python
