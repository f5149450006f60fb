#include "driver/program/program.hpp"

#include <malloc.h>

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/program/device.hpp"
#include "driver/program/tables.hpp"
#include "plait/device.hpp"

namespace plait::driver {
namespace {

/// A fork waits for the compiler, whose libraries have locks, to reach its next report.
class Compiling {
 public:
  explicit Compiling(const ProgressCallback& listener)
      : progress([&listener](const Progress& step) {
          const AllowForks allowed;
          if (listener) run_on_own_stack([&] { listener(step); });
        }) {
    progress({"reading"});
  }

  const ProgressCallback progress;

 private:
  DelayForks delay_;
};

struct Listing {
  explicit Listing(std::mutex& mutex) : lock(mutex) {}
  DelayForks delay;
  std::lock_guard<std::mutex> lock;
};

/// What the graph computes replaces what the file declares, which is often wrong or missing.
void describe_outputs(const std::vector<frontend::Imported::Output>& results,
                      const std::vector<TensorInfo>& computed, std::vector<TensorInfo>& declared) {
  size_t first = 0;
  for (size_t n = 0; n < results.size(); first += results[n++].tensors) {
    TensorInfo& info = declared.at(n);
    const frontend::Imported::Output& output = results[n];
    if (output.tensors > 0) info.dtype = computed[first].dtype;
    if (output.form == Value::Form::Sequence) info.is_sequence = true;
    if (output.form == Value::Form::Absent) info.is_optional = true;
    if (output.form != Value::Form::Tensor || output.is_packed) continue;
    info.shape = computed[first].shape;
    info.has_shape = true;
  }
}

Opening compile_opening(const frontend::Source& source, const Options& options,
                        const target::Target& target, const ProgressCallback& progress) {
  const std::optional<frontend::Imported> general = import_general(source, options);
  Opening opening{signature_for(source, options)};
  if (!general) return opening;
  opening.general = {binding_tables(*general, Parameters(opening.signature), nullptr),
                     compile_graph(general->graph, target, progress).artifact};
  describe_outputs(general->outputs, opening.general->artifact.manifest.outputs,
                   opening.signature.outputs);
  return opening;
}

Options reporting_to(const ProgressCallback& progress, Options options) {
  options.progress = progress;
  return options;
}

/// Compiling touches more memory than running needs. Returning it takes milliseconds, which a
/// small program, of which a process may compile thousands, is not worth.
bool is_worth_trimming(const Compiled& compiled) {
  constexpr int64_t kFewestWeightBytes = 1 << 20;
  int64_t bytes = 0;
  for (const Weight& weight : compiled.artifact.weights) bytes += weight.id.bytes;
  return bytes >= kFewestWeightBytes;
}

}  // namespace

std::optional<frontend::Imported> import_general(const frontend::Source& source,
                                                 const Options& options) {
  try {
    return import_model(source, options);
  } catch (const frontend::NeedsCall&) {
    return std::nullopt;
  }
}

frontend::Imported import_for_call(const frontend::Source& source, const Options& options,
                                   const Parameters& parameters, const Call& call) {
  NamedValues values = parameters.named(call);
  for (auto& [name, value] : values) value.arrays = mapped(value.arrays, to_host);
  return import_model(source, options, &values);
}

CompiledProgram::CompiledProgram(KeptModel model, Options options, target::Target target,
                                 Opening opening)
    : Impl(Parameters(std::move(opening.signature), target.name(), location_of(target))),
      model_(std::move(model)),
      options_(std::move(options)),
      target_(std::move(target)) {
  const ProgressCallback progress = std::exchange(options_.progress, nullptr);
  if (opening.general)
    general_ = std::make_shared<const Variant>(std::move(*opening.general), progress);
}

std::shared_ptr<CompiledProgram> CompiledProgram::compile(KeptModel model, const Options& options) {
  target::Target target = target_for(options);
  const Compiling compiling(options.progress);
  std::optional<Cache> cache = Cache::open(model, options, target);
  std::optional<Opening> opening = cache ? cache->find_opening() : std::nullopt;
  const bool is_hit = opening.has_value();
  if (!is_hit) opening = compile_opening(model.source(), options, target, compiling.progress);
  const bool trims = !is_hit && opening->general && is_worth_trimming(*opening->general);
  const auto program = std::make_shared<CompiledProgram>(
      std::move(model), reporting_to(compiling.progress, options), std::move(target), *opening);
  if (cache && !is_hit) {
    if (opening->general) program->general_->add_binaries_to(*opening->general);
    cache->store(*opening);
  }
  opening.reset();
  program->cache_ = std::move(cache);
  program->compilations_ = program->general_ ? 1 : 0;
  program->cache_hits_ = program->general_ && is_hit ? 1 : 0;
  if (trims) malloc_trim(0);
  return program;
}

std::shared_ptr<CompiledProgram> CompiledProgram::restore(KeptModel model, const Options& options,
                                                          Opening opening,
                                                          std::vector<Compiled> variants) {
  const Compiling compiling(options.progress);
  const auto program =
      std::make_shared<CompiledProgram>(std::move(model), reporting_to(compiling.progress, options),
                                        target_for(options), std::move(opening));
  for (Compiled& variant : variants) {
    program->variants_.push_back(
        std::make_shared<const Variant>(std::move(variant), compiling.progress));
  }
  return program;
}

std::vector<CompiledProgram::Shared> CompiledProgram::special_variants() const {
  const Listing listing(listing_);
  return variants_;
}

std::vector<Compiled> CompiledProgram::compiled_variants() const {
  std::vector<Compiled> all;
  if (general_) all.push_back(general_->compiled());
  for (const Shared& variant : special_variants()) all.push_back(variant->compiled());
  return all;
}

std::vector<KernelInfo> CompiledProgram::kernels() const {
  const std::vector<Shared> special = special_variants();
  const Shared latest = special.empty() || (general_ && general_is_latest_) ? general_ : special[0];
  return latest ? latest->manifest().kernels : std::vector<KernelInfo>();
}

std::vector<CompiledProgram::Shared> CompiledProgram::other_variants(
    const std::vector<Shared>& tried) const {
  return filtered(special_variants(), [&](const Shared& one) { return !contains(tried, one); });
}

void CompiledProgram::note_use(const Shared& variant) const {
  general_is_latest_.store(variant == general_, std::memory_order_relaxed);
  if (variant == general_) return;
  const Listing listing(listing_);
  const auto found = std::ranges::find(variants_, variant);
  if (found != variants_.end()) std::rotate(variants_.begin(), found, found + 1);
}

Compiled CompiledProgram::compile_for(const Call& call, const ProgressCallback& progress) const {
  const frontend::Imported imported =
      import_for_call(model_.source(), options_, parameters(), call);
  return {binding_tables(imported, parameters(), &call),
          compile_graph(imported.graph, target_, progress).artifact};
}

CompiledProgram::Shared CompiledProgram::add(const Call& call, const std::vector<Shared>& tried,
                                             const ProgressCallback& progress, bool& is_new) const {
  const Compiling compiling(progress);
  if (!cache_) cache_ = Cache::open(model_, options_, target_);
  const auto names = mapped(tried, [](const Shared& variant) { return variant->cache_name(); });
  std::optional<Compiled> compiled = cache_ ? cache_->find(call, names) : std::nullopt;
  is_new = !compiled;
  if (is_new) compiled = compile_for(call, compiling.progress);
  auto variant = std::make_shared<Variant>(*compiled, compiling.progress);
  if (cache_ && is_new) {
    variant->add_binaries_to(*compiled);
    cache_->store(*compiled);
    variant->set_cache_name(compiled->cache_name);
  }
  const bool trims = is_new && is_worth_trimming(*compiled);
  compiled.reset();
  if (trims) malloc_trim(0);
  ++compilations_;
  cache_hits_ += is_new ? 0 : 1;
  const Listing listing(listing_);
  if (variants_.size() == kMostVariants) variants_.pop_back();
  variants_.insert(variants_.begin(), variant);
  return variant;
}

std::vector<Value> CompiledProgram::run_with(const RunHooks& hooks, const Call& call,
                                             const Destinations& out,
                                             const ProgressCallback& progress) const {
  const auto attempt = [&](std::span<const Shared> variants) {
    const auto loaded = mapped(variants, [](const Shared& variant) { return &variant->loaded(); });
    std::optional<Runner::Served> served = runner_.run(loaded, call, out, hooks);
    if (served) note_use(variants[served->variant]);
    return served;
  };
  if (general_) {
    if (auto served = attempt({&general_, 1})) return std::move(served->outputs);
  }
  std::vector<Shared> tried;
  std::vector<Shared> next = special_variants();
  for (bool is_new = false;;) {
    if (auto served = attempt(next)) return std::move(served->outputs);
    ensure(!is_new, "a variant does not serve the call that it was made for");
    append(tried, next);
    const std::lock_guard turn(compiling_);
    next = other_variants(tried);
    if (next.empty()) next = {on_deep_stack([&] { return add(call, tried, progress, is_new); })};
  }
}

std::vector<Compiled> CompiledProgram::variants_for(const std::vector<Call>& calls,
                                                    const ProgressCallback& progress) const {
  const Compiling compiling(progress);
  std::vector<Compiled> all = compiled_variants();
  for (const Call& call : calls) {
    parameters().validate(call);
    // Only a run tells whether guards hold, and this machine may be unable to make one.
    const auto surely_serves = [&](const Compiled& variant) {
      return !has_guards(variant.binding) && keeps_terms(call, variant.binding);
    };
    if (std::ranges::any_of(all, surely_serves)) continue;
    Compiled& added = all.emplace_back(compile_for(call, compiling.progress));
    if (added.artifact.device) Variant(added, compiling.progress).add_binaries_to(added);
  }
  try {
    if (all.empty()) import_model(model_.source(), options_);
  } catch (const frontend::NeedsCall& need) {
    fail<InputError>(
        "{}. Ahead of time, give a call to compile for: `plait compile --input NAME=FILE.npy`, or "
        "`program.save(path, calls=[inputs])`",
        need.what());
  }
  return all;
}

}  // namespace plait::driver
