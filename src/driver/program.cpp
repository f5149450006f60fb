#include "driver/program.hpp"

#include <sys/stat.h>

#include "base/error.hpp"
#include "base/support.hpp"
#include "plait/device.hpp"

namespace plait {
namespace driver {

std::optional<frontend::Imported> import_general(const frontend::Source& source,
                                                 const Options& options) {
  try {
    return source.import({options.dims, options.seed});
  } catch (const frontend::NeedsCall&) {
    return std::nullopt;
  }
}

frontend::Imported import_for_call(const frontend::Source& source, const Options& options,
                                   const Parameters& parameters, const Call& call) {
  NamedValues values = parameters.named(call);
  for (auto& [name, value] : values) value.arrays = mapped(value.arrays, to_host);
  return source.import({options.dims, options.seed, &values});
}

std::optional<FileStamp::State> FileStamp::read() const {
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0) return std::nullopt;
  return State{{status.st_dev, status.st_ino},
               {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

void FileStamp::require_unchanged() const {
  // A file that was removed or replaced lives on in the mapping.
  const std::optional<State> now = read();
  if (first_ && now && now->identity == first_->identity &&
      now->size_and_time != first_->size_and_time) {
    fail<ModelError>(
        "this call needs the model compiled again, but {} has been written over since it was "
        "loaded; load it anew",
        quote(path_));
  }
}

}  // namespace driver

Program::Impl::Impl(frontend::Source source, Options options, target::Target target,
                    const std::optional<frontend::Imported>& general)
    : source_(std::move(source)),
      options_(std::move(options)),
      target_(std::move(target)),
      signature_(source_.signature(options_.dims)),
      parameters_(signature_),
      stamp_(source_.anchored().mapped_path()) {
  const ProgressCallback progress = std::exchange(options_.progress, nullptr);
  if (general) {
    general_ = compile(*general, nullptr, progress);
    describe_outputs(*general);
  }
  source_ = source_.anchored();
}

/// What the graph computes replaces what the file declares, which is often wrong or missing.
void Program::Impl::describe_outputs(const frontend::Imported& imported) {
  const std::vector<TensorInfo>& computed = general_->executable.manifest().outputs;
  size_t first = 0;
  for (size_t n = 0; n < imported.outputs.size(); first += imported.outputs[n++].tensors) {
    TensorInfo& info = signature_.outputs.at(n);
    const frontend::Imported::Output& output = imported.outputs[n];
    if (output.tensors > 0) info.dtype = computed[first].dtype;
    if (output.form == Value::Form::Sequence) info.is_sequence = true;
    if (output.form == Value::Form::Absent) info.is_optional = true;
    if (output.form != Value::Form::Tensor) continue;
    info.shape = computed[first].shape;
    info.has_shape = true;
  }
}

Program::Impl::Variant Program::Impl::compile(const frontend::Imported& imported,
                                              const driver::Call* call,
                                              const ProgressCallback& progress) const {
  Variant variant = std::make_shared<const driver::Variant>(
      driver::Binding(imported, parameters_, call),
      driver::compile_graph(imported.graph, target_, progress).artifact, threads(), progress);
  ++compilations_;
  return variant;
}

Program::Impl::Variant Program::Impl::latest() const {
  const std::lock_guard lock(listing_);
  return variants_.empty() || (general_ && general_is_latest_) ? general_ : variants_.front();
}

Program::Impl::Variant Program::Impl::find(const driver::Call& call,
                                           const std::vector<Variant>& tried) const {
  const std::lock_guard lock(listing_);
  const auto found = std::ranges::find_if(variants_, [&](const Variant& variant) {
    return !contains(tried, variant) && variant->binding.serves(call);
  });
  if (found == variants_.end()) return nullptr;
  std::rotate(variants_.begin(), found, found + 1);
  return variants_.front();
}

Program::Impl::Variant Program::Impl::add(const driver::Call& call,
                                          const ProgressCallback& progress) const {
  if (progress) progress({"reading"});
  stamp_.require_unchanged();
  Variant variant =
      compile(driver::import_for_call(source_, options_, parameters_, call), &call, progress);
  ensure(variant->binding.serves(call), "a variant does not serve the call that it was made for");
  const std::lock_guard lock(listing_);
  if (variants_.size() == kMostVariants) variants_.pop_back();
  variants_.insert(variants_.begin(), variant);
  return variant;
}

std::optional<std::vector<Value>> Program::Impl::attempt(const Variant& variant,
                                                         const driver::Call& call,
                                                         const Runner& runner) const {
  const auto& [binding, executable] = *variant;
  general_is_latest_.store(variant == general_, std::memory_order_relaxed);
  const std::vector<Array> inputs = binding.inputs(call, runs_);
  try {
    return binding.outputs(runner ? runner(executable, inputs) : executable.run(inputs));
  } catch (const driver::FailedCheck& failure) {
    if (!binding.is_guard(failure.check)) throw;
    return std::nullopt;
  }
}

std::vector<Value> Program::Impl::run(const driver::Call& call, const ProgressCallback& progress,
                                      const Runner& runner) const {
  if (general_ && general_->binding.serves(call)) {
    if (auto outputs = attempt(general_, call, runner)) return std::move(*outputs);
  }
  parameters_.validate(call);
  for (std::vector<Variant> tried;;) {
    Variant variant = find(call, tried);
    bool is_new = false;
    if (!variant) {
      const std::lock_guard lock(compiling_);
      variant = find(call, tried);
      is_new = !variant;
      if (is_new) variant = add(call, progress);
    }
    if (auto outputs = attempt(variant, call, runner)) return std::move(*outputs);
    ensure(!is_new, "a variant's guard fails for the call that it was made for");
    tried.push_back(variant);
  }
}

}  // namespace plait
