#include "cli/flags.hpp"

#include "plait/option_list.hpp"

namespace plait::cli {
namespace {

struct Flag {
  std::string_view option;
  const char* name;
  const char* form;
  const char* help;
};

constexpr Flag kFlags[] = {
    {"target", "--target", "NAME", "One of `plait targets` (default: cpu)"},
    {"threads", "--threads", "N", "Threads to run on (default, or 0: all that are allowed)"},
    {"hints", "--hint", "NAME=SIZE", "A typical value of a named size; every size is still served"},
    {"exact", "--exact", "", "Leave out the guarded shortcuts"},
    {"seed", "--seed", "N", "For random operators without one of their own (default: 0)"},
    {"deterministic", "--deterministic,!--no-deterministic", "",
     "Whether every run must give the same bits (default: it must)"},
    {"precision", "--precision", "TYPE",
     "What an f32 model's contractions round to: f32 (default), tf32, f16 or bf16"},
    {"extra_outputs", "--extra-output", "NAME", "A tensor of the model to add to its outputs"},
    {"last_row_only", "--last-row-only", "NAME", "An output of which to compute only the last row"},
    {"narrowed", "--narrowed", "NAME", "An f32 input or output to have the type of --precision"},
    {"cache", "--cache,!--no-cache", "", "Whether to use the compile cache (default: it is used)"},
};

/// Calls `visit` with each option's field and its flag, which is the table's end if it has none.
constexpr void for_each_flag(const auto& visit) {
  for_each_option([&](const auto& field) {
    if (field.name != "dims") visit(field, std::ranges::find(kFlags, field.name, &Flag::option));
  });
}

constexpr bool has_every_flag() {
  bool has_all = true;
  for_each_flag([&](const auto&, const Flag* flag) { has_all &= flag != std::end(kFlags); });
  return has_all;
}
static_assert(has_every_flag(), "give each option a row in kFlags");

void add_flag(CLI::App* command, const Flag& flag, bool& value) {
  command->add_flag(flag.name, value, flag.help);
}

void add_flag(CLI::App* command, const Flag& flag, std::optional<bool>& value) {
  command->add_flag_function(flag.name, [&value](int64_t votes) { value = votes > 0; }, flag.help);
}

template <std::integral Integer>
void add_flag(CLI::App* command, const Flag& flag, Integer& value) {
  add_option(command, flag.name, flag.form, flag.help,
             [&value](const std::string& text) { value = parse_integer<Integer>(text, 0); });
}

void add_flag(CLI::App* command, const Flag& flag, std::string& value) {
  command->add_option(flag.name, value, flag.help)->type_name(flag.form);
}

void add_flag(CLI::App* command, const Flag& flag, std::vector<std::string>& items) {
  add_option(command, flag.name, flag.form, flag.help, [&items](const std::string& item) {
    items.push_back(item);
  })->take_all();
}

void add_flag(CLI::App* command, const Flag& flag, std::map<std::string, int64_t>& sizes) {
  add_entries(command, flag.name, flag.form, flag.help, sizes, parse_size);
}

}  // namespace

void reject(std::string_view expected, std::string_view found) {
  throw CLI::ValidationError(fmt::format("expected {}, found {}", expected, quote(found)));
}

CLI::Option* add_option(CLI::App* command, const std::string& name, const std::string& form,
                        const std::string& help, const std::function<void(std::string)>& take) {
  return command->add_option(name, CLI::callback_t(), help)->type_name(form)->each(take);
}

void add_compile_options(CLI::App* command, Options& options) {
  for_each_flag([&](const auto& field, const Flag* flag) {
    add_flag(command, *flag, options.*field.member);
  });
}

}  // namespace plait::cli
