// The kinds of flag that the command has, and a flag for each option of a compile.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>

#include "cli/text.hpp"
#include "plait/plait.hpp"

namespace plait::cli {

[[noreturn]] void reject(std::string_view expected, std::string_view found);

template <class Integer>
Integer parse_integer(std::string_view text, Integer least) {
  Integer value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least) {
    reject(fmt::format("a whole number of at least {}", least), text);
  }
  return value;
}

inline int64_t parse_size(std::string_view text) { return parse_integer<int64_t>(text, 0); }

/// An option whose value is handed to `take`. CLI11 puts the option's name before any rejection.
CLI::Option* add_option(CLI::App* command, const std::string& name, const std::string& form,
                        const std::string& help, const std::function<void(std::string)>& take);

/// Takes NAME=VALUE, which `form` describes, into a map.
template <class Value, class Parse>
void take_entry(const std::string& text, const std::string& form,
                std::map<std::string, Value>& entries, Parse parse) {
  size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == text.size()) reject(form, text);
  std::string key = text.substr(0, equals);
  if (!entries.emplace(key, parse(text.substr(equals + 1))).second) {
    throw CLI::ValidationError(quote(key) + " is given twice");
  }
}

/// An option that is given once for each entry of a map.
template <class Value, class Parse>
void add_entries(CLI::App* command, const std::string& name, const std::string& form,
                 const std::string& help, std::map<std::string, Value>& entries, Parse parse) {
  add_option(command, name, form, help, [&entries, form, parse](const std::string& text) {
    take_entry(text, form, entries, parse);
  })->take_all();
}

/// All but `dims`, since what `--dim` means depends on the command.
void add_compile_options(CLI::App* command, Options& options);

}  // namespace plait::cli
