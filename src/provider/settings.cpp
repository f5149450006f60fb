#include "provider/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <onnxruntime_session_options_config_keys.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "plait/option_list.hpp"
#include "plait/passes.hpp"

namespace plait::provider {
namespace {

/// ONNX Runtime keeps a provider's options among the session's entries, after this.
constexpr std::string_view kPrefix = "ep.plaitexecutionprovider.";

// Each returns what it expected instead, or else nothing.

template <std::integral Integer>
std::string_view parse(std::string_view text, Integer& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const bool is_read = error == std::errc() && end == text.end() && !text.starts_with('-');
  return is_read ? "" : "a whole number that is not negative";
}

std::string_view parse(std::string_view text, bool& value) {
  value = text == "1" || text == "true" || text == "True";
  return value || text == "0" || text == "false" || text == "False" ? "" : "1 or 0";
}

std::string_view parse(std::string_view text, std::optional<bool>& value) {
  return parse(text, value.emplace());
}

std::string_view parse(std::string_view text, std::string& value) {
  value = text;
  return "";
}

std::string_view parse(std::string_view text, std::map<std::string, int64_t>& sizes) {
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    const size_t equals = item.rfind('=');
    if (equals == std::string_view::npos ||
        !parse(item.substr(equals + 1), sizes[std::string(item.substr(0, equals))]).empty()) {
      return "names and sizes, as in batch=1,length=128";
    }
    text.remove_prefix(std::min(text.size(), item.size() + 1));
  }
  return "";
}

void set_option(Options& options, std::string_view name, std::string_view text) {
  std::vector<std::string_view> names;
  for_each_option([&](const auto& field) {
    // A session's outputs are ONNX Runtime's affair, so `extra_outputs` has no parser.
    if constexpr (requires { parse(text, options.*field.member); }) {
      if (names.emplace_back(field.name) != name) return;
      if (const std::string_view expected = parse(text, options.*field.member); !expected.empty()) {
        throw InputError(fmt::format("{}'s option \"{}\" is \"{}\", and must be {}", kName, name,
                                     text, expected));
      }
    }
  });
  if (std::ranges::count(names, name) > 0) return;
  throw InputError(fmt::format("{} has no option \"{}\"; its options are {}", kName, name,
                               fmt::join(names, ", ")));
}

}  // namespace

Settings settings_of(const OrtSessionOptions* session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  Settings settings;
  for (const auto& [key, text] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key == kOrtSessionOptionsConfigAllowIntraOpSpinning) settings.session_spins = text != "0";
    if (!key.starts_with(kPrefix)) continue;
    const std::string name = key.substr(kPrefix.size());
    set_option(settings.options, name, text);
    settings.has_seed |= name == "seed";
  }
  passes(settings.options);  // For what it finds wrong with them.
  return settings;
}

std::vector<std::string> size_names_of(const Values& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo& value : values) {
    const auto type = tensor_type_of(value);
    if (!type) continue;
    for (const char* name : type->GetSymbolicDimensions()) {
      if (*name != '\0') names.emplace_back(name);
    }
  }
  return names;
}

void require_known_sizes(const Options& options, const std::vector<std::string>& names) {
  const std::set<std::string> known(names.begin(), names.end());
  for (const auto* sizes : {&options.dims, &options.hints}) {
    for (const auto& [name, size] : *sizes) {
      if (known.contains(name)) continue;
      throw InputError(fmt::format(
          "{}'s options name the size \"{}\", but the model's inputs have {}", kName, name,
          known.empty() ? "no named size" : fmt::format("only {}", fmt::join(known, ", "))));
    }
  }
}

}  // namespace plait::provider
