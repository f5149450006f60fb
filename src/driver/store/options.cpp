#include "driver/store/options.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "plait/option_list.hpp"

namespace plait::driver {
namespace {

/// Version 1 has these, in this order and without names.
Options read_unnamed(Reader& reader) {
  enum class CacheUse : uint8_t { Never = 0, ByDefault = 1, Always = 2 };
  Options options;
  CacheUse cache{};
  reader(options.target, options.threads, options.dims, options.exact, options.seed,
         options.deterministic, options.precision, options.extra_outputs, cache);
  if (cache != CacheUse::ByDefault) options.cache = cache == CacheUse::Always;
  return options;
}

void read_value(Reader& reader, const std::string& name, Options& options) {
  bool is_known = false;
  for_each_option([&](const auto& field) {
    if (field.name != name) return;
    reader(options.*field.member);
    is_known = true;
  });
  if (!is_known) {
    fail<ModelError>("the stored program has the option {}, which this plait lacks; upgrade it",
                     quote(name));
  }
}

}  // namespace

void write_options(Writer& writer, const Options& options) {
  for_each_option([&](const auto& field) { writer(field.name, options.*field.member); });
  writer(std::string());  // No option has this name, so it ends the list.
}

Options read_options(Reader& reader) {
  if (reader.version() == 1) return read_unnamed(reader);
  Options options;
  for (std::string name; reader(name), !name.empty();) read_value(reader, name, options);
  return options;
}

}  // namespace plait::driver
