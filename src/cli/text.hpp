// How the command spells names, arrays, times and tables.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "plait/array.hpp"

namespace plait::cli {

/// In double quotes, with control characters and bytes that are not UTF-8 escaped.
std::string quote(std::string_view text);
/// A name from a model: as it is if it is one plain word, and otherwise quoted.
std::string name_text(std::string_view name);

/// With commas between.
std::string join(const std::vector<std::string>& items);
/// "1 kernel", "2 kernels"
std::string count_text(size_t count, std::string_view noun);
/// "f32[2, 3]"
std::string type_text(const Array& array);
/// The first few elements.
std::string values_text(const Array& array);
/// Three digits, in a unit that suits: "1.25 ms".
std::string seconds_text(double seconds);

using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows);

/// Tells the user of a choice made for them, on standard error.
void note(std::string_view message);

}  // namespace plait::cli
