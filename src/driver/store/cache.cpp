#include "driver/store/cache.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/program/device.hpp"
#include "driver/store/fields.hpp"
#include "driver/store/identity.hpp"
#include "frontend/text/syntax.hpp"
#include "plait/option_list.hpp"
#include "runtime/guard_pages.hpp"

namespace plait::driver {
namespace {

/// Of one model. A call that needs a variant looks at them all.
constexpr size_t kMostVariants = 32;

bool has_constants(const text::Node& node) {
  return node.is(text::Kind::Const) || std::ranges::any_of(node.parts, has_constants);
}

/// Their owner may be keeping them off the disk on purpose, as with a model that was decrypted.
bool has_weights_in_memory(const frontend::Source& source) {
  const text::Document* document = source.as_document();
  if (!source.weights().empty()) return true;
  return source.path().empty() && (document == nullptr || has_constants(document->kernel));
}

std::string key_of(const Digest& content, const Options& options, const target::Target& target) {
  Writer key;
  key(build_identity(), host_description(), content, target, binary_kind_of(target),
      placement_for(target), runtime::wants_guard_pages());
  for_each_option([&](const auto& field) {
    if (field.affects == Affects::Code) key(options.*field.member);
  });
  return hex(key.digest());
}

}  // namespace

std::optional<Cache> Cache::open(const KeptModel& model, const Options& options,
                                 const target::Target& target) {
  if (!options.cache.value_or(!has_weights_in_memory(model.outline())) || build_identity().empty())
    return std::nullopt;
  std::optional<CacheFolder> folder = CacheFolder::from_environment();
  if (!folder) return std::nullopt;
  return Cache(std::move(*folder), key_of(model.content(), options, target));
}

bool Cache::read(const std::string& name,
                 const std::function<bool(Reader&, const StoredWeights&)>& take) const {
  const std::optional<Array> bytes = folder_.read(name);
  if (!bytes) return false;
  try {
    Reader reader(*bytes);
    // A file under another's name is sound in itself.
    if (reader.read<std::string>() != name.substr(0, key_.size() + 1)) return false;
    if (!take(reader, StoredWeights(reader))) return false;
  } catch (const ModelError&) {
    folder_.remove(name);
    return false;
  }
  folder_.mark_used(name);
  return true;
}

StoredWeights Cache::all_weights() const {
  StoredWeights all;
  for (const std::string& name : folder_.names_starting(key_)) {
    // One that holds weights counts as used, so that it outlasts those that need it.
    read(name, [&](Reader&, const StoredWeights& own) {
      all.add(own);
      return !own.empty();
    });
  }
  return all;
}

std::optional<Opening> Cache::find_opening() const {
  Opening opening;
  const auto take = [&](Reader& reader, const StoredWeights& weights) {
    reader(opening.signature, opening.general);
    if (opening.general) weights.fill({&*opening.general, 1});
    return true;
  };
  if (!read(key_, take)) return std::nullopt;
  return opening;
}

std::optional<Compiled> Cache::find(const Call& call, const std::vector<std::string>& tried) const {
  for (const std::string& name : folder_.names_starting(key_ + "-")) {
    Compiled variant{.cache_name = name};
    const auto take = [&](Reader& reader, const StoredWeights&) {
      reader(variant.binding);
      if (!keeps_terms(call, variant.binding)) return false;
      reader(variant.artifact);
      all_weights().fill({&variant, 1});
      return true;
    };
    if (!contains(tried, name) && read(name, take)) return variant;
  }
  return std::nullopt;
}

void Cache::store(const Opening& opening) const {
  Writer writer;
  writer(key_);
  write_weights(writer,
                opening.general ? weights_of({&*opening.general, 1}) : std::vector<Weight>());
  folder_.write(key_, writer(opening.signature, opening.general).pieces());
}

void Cache::store(Compiled& variant) const {
  const std::string prefix = key_ + "-";
  const StoredWeights held = all_weights();
  Writer writer;
  writer(prefix);
  write_weights(writer, filtered(weights_of({&variant, 1}),
                                 [&](const Weight& weight) { return !held.has(weight); }));
  writer(variant.binding, variant.artifact);
  variant.cache_name = prefix + hex(writer.digest());
  folder_.write(variant.cache_name, writer.pieces());
  const std::vector<std::string> names = folder_.names_starting(prefix);
  for (size_t n = kMostVariants; n < names.size(); ++n) folder_.remove(names[n]);
}

}  // namespace plait::driver
