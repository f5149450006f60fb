// The members of `Options` by name, for code that stores, converts or compares all of them.
#pragma once

#include <tuple>

#include "plait/plait.hpp"

namespace plait {

/// What an option has a say in.
enum class Affects {
  Code,     ///< A program compiled with one value does not serve another.
  Target,   ///< The code too, but only through the description of the machine that it helps choose.
  Process,  ///< How compiling goes about its work, and not what comes of it.
};

template <class T>
struct OptionField {
  std::string_view name;  ///< As in Python and in pickles, so it never changes.
  T Options::* member;
  Affects affects;
};

inline constexpr std::tuple kOptionFields{
    OptionField{"target", &Options::target, Affects::Target},
    OptionField{"threads", &Options::threads, Affects::Target},
    OptionField{"dims", &Options::dims, Affects::Code},
    OptionField{"exact", &Options::exact, Affects::Target},
    OptionField{"seed", &Options::seed, Affects::Code},
    OptionField{"deterministic", &Options::deterministic, Affects::Target},
    OptionField{"progress", &Options::progress, Affects::Process},
    OptionField{"precision", &Options::precision, Affects::Target},
    OptionField{"extra_outputs", &Options::extra_outputs, Affects::Code},
    OptionField{"cache", &Options::cache, Affects::Process},
    OptionField{"hints", &Options::hints, Affects::Code},
    OptionField{"last_row_only", &Options::last_row_only, Affects::Code},
    OptionField{"narrowed", &Options::narrowed, Affects::Code},
};

template <class... T>
constexpr bool are_all_options(const std::tuple<OptionField<T>...>& /*fields*/) {
  return requires { Options{T()...}; } && !requires { Options{T()..., {}}; };
}
static_assert(are_all_options(kOptionFields), "list each member of Options, in its order");

/// Calls `visit` with the field of each option that is data, as `progress` is not.
template <class Visit>
constexpr void for_each_option(const Visit& visit) {
  const auto if_data = [&]<class T>(const OptionField<T>& field) {
    if constexpr (!std::is_same_v<T, ProgressCallback>) visit(field);
  };
  std::apply([&](const auto&... fields) { (if_data(fields), ...); }, kOptionFields);
}

}  // namespace plait
