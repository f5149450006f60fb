#include "driver/executable.hpp"

#include <chrono>
#include <cstring>
#include <exception>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/buffers.hpp"
#include "driver/device.hpp"
#include "driver/device_arrays.hpp"
#include "driver/device_program.hpp"
#include "driver/trainium.hpp"
#include "ir/context.hpp"
#include "lower/lower.hpp"
#include "plait/interrupt.hpp"
#include "runtime/stop.hpp"

namespace plait::driver {
namespace {

/// Programs with the same number of threads share them, so that idle ones never spin against busy.
std::shared_ptr<plait_pool> pool_of(int threads) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<plait_pool>> pools;
  const DelayForks delay;
  const std::lock_guard lock(mutex);
  std::shared_ptr<plait_pool> pool = pools[threads].lock();
  if (pool != nullptr) return pool;
  plait_pool* made = plait_pool_create(threads);
  if (made == nullptr) fail<DeviceError>("out of memory for a pool of {} threads", threads);
  pool = {made, plait_pool_destroy};
  pools[threads] = pool;
  return pool;
}

std::string why_cannot_run(const Artifact& artifact) {
  if (artifact.nki) return why_nki_cannot_run();
  const std::string reason = driver::why_cannot_run(artifact.processor);
  return reason.empty() && artifact.device ? driver::why_cannot_run(artifact.device->gpu) : reason;
}

std::string input_names(const Manifest& manifest) {
  if (manifest.inputs.empty()) return "the model has no inputs";
  return "the model's inputs are " +
         join(manifest.inputs, ", ", [](const TensorInfo& input) { return quote(input.name); });
}

/// "batch = 2, length = 600"
std::string sizes_text(const Manifest& manifest, const std::vector<Array>& inputs) {
  std::vector<std::string> sizes;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const std::vector<Dim>& shape = manifest.inputs[input].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const auto* name = std::get_if<std::string>(&shape[axis]))
        add_unique(sizes, fmt::format("{} = {}", quote(*name), inputs[input].shape()[axis]));
    }
  }
  return join(sizes, ", ", std::identity());
}

[[noreturn]] void report(const plait_call& call, const Manifest& manifest,
                         const std::vector<Array>& inputs) {
  if (call.status == PLAIT_OUT_OF_MEMORY)
    fail<DeviceError>("out of memory: {} bytes were needed", call.found);
  ensure(call.status == PLAIT_CHECK_FAILED, "a run ended with status {}", call.status);
  const CheckInfo& check = manifest.checks.at(call.check);
  std::string message = ir::describe_failure(check.message, call.found, call.limit);
  if (check.about == CheckInfo::About::Sizes) {
    if (const std::string sizes = sizes_text(manifest, inputs); !sizes.empty())
      message += fmt::format(" (here {})", sizes);
  } else if (check.about == CheckInfo::About::Input) {
    const Array& given = inputs[check.input];
    message += fmt::format(", but it is {}{}", name_of(given.dtype()), shape_text(given.shape()));
  }
  throw FailedCheck(message, static_cast<int>(call.check));
}

/// What generated code calls back into. No exception may pass through that code.
struct Run {
  const Manifest& manifest;
  const RunHooks& hooks;
  std::vector<Array> outputs;
  std::exception_ptr error;
  int32_t cancel = 0;
  DeviceProgram::Run* on_device = nullptr;

  template <class F>
  void guarded(F&& action) noexcept {
    try {
      action();
    } catch (...) {
      if (!error) error = std::current_exception();
      cancel = 1;
    }
  }

  Array new_output(int output, std::span<const int64_t> sizes) const {
    const DType dtype = manifest.outputs[output].dtype;
    std::vector<int64_t> shape(sizes.begin(), sizes.end());
    if (hooks.allocate) return {dtype, std::move(shape), hooks.allocate(output, sizes), nullptr};
    if (on_device != nullptr) return on_device->new_output(dtype, std::move(shape));
    return output_array(dtype, std::move(shape));
  }

  static void* allocate(void* user, int64_t output, const int64_t* shape, int64_t rank) {
    Run& run = *static_cast<Run*>(user);
    void* memory = nullptr;
    run.guarded([&] {
      const Array& array = run.outputs[output] =
          run.new_output(static_cast<int>(output), {shape, shape + rank});
      memory = run.on_device != nullptr ? run.on_device->output(array) : array.data();
    });
    return memory;
  }

  static void after_launch(void* user, int64_t launch, const int64_t* args) {
    Run& run = *static_cast<Run*>(user);
    run.guarded([&] { run.hooks.after_launch(static_cast<int>(launch), args); });
  }
};

}  // namespace

Executable::Executable(Artifact artifact, int threads, const ProgressCallback& progress)
    : artifact_(std::move(artifact)),
      threads_(threads),
      why_it_cannot_run_(why_cannot_run(artifact_)) {
  if (artifact_.nki) artifact_.nki->weights = std::exchange(artifact_.weights, {});
  if (artifact_.nki || !why_it_cannot_run_.empty()) return;
  code_.emplace(artifact_.objects);
  entry_ = reinterpret_cast<plait_host_function>(code_->address_of(lower::kEntry));
  if (artifact_.device) {
    device_ = std::make_unique<DeviceProgram>(*artifact_.device,
                                              std::exchange(artifact_.weights, {}), progress);
  } else {
    pool_ = pool_of(threads);
  }
}

Artifact Executable::artifact() const {
  Artifact whole = artifact_;
  if (whole.nki) whole.weights = std::exchange(whole.nki->weights, {});
  if (device_) {
    require_runnable();
    whole.weights = device_->download_weights();
  }
  return whole;
}

void Executable::require_runnable() const {
  if (!why_it_cannot_run_.empty())
    fail<DeviceError>("{} cannot run here: {}", manifest().target, why_it_cannot_run_);
  if (device_ && generation_ != fork_generation()) {
    fail<DeviceError>(
        "a program for {} cannot be used after a fork, which no GPU's driver survives; start the "
        "process anew, and pass it the program pickled",
        manifest().target);
  }
}

Executable::~Executable() {
  // The driver's threads, which releasing anything would wait for, are in the parent.
  if (generation_ != fork_generation()) std::ignore = device_.release();
  for (plait_arena* arena : arenas_) {
    if (arena != nullptr) plait_arena_destroy(arena);
  }
}

plait_arena* Executable::take_arena() const {
  for (std::atomic<plait_arena*>& place : arenas_) {
    if (plait_arena* arena = place.exchange(nullptr)) return arena;
  }
  plait_arena* arena = plait_arena_create();
  if (arena == nullptr) fail<DeviceError>("out of memory for a run's temporaries");
  return arena;
}

void Executable::keep_arena(plait_arena* arena) const {
  plait_arena_reset(arena);
  for (std::atomic<plait_arena*>& place : arenas_) {
    plait_arena* empty = nullptr;
    if (place.compare_exchange_strong(empty, arena)) return;
  }
  plait_arena_destroy(arena);
}

std::vector<Array> Executable::in_order(const NamedArrays& inputs) const {
  for (const auto& [name, array] : inputs) {
    if (std::ranges::find(manifest().inputs, name, &TensorInfo::name) == manifest().inputs.end()) {
      fail<InputError>("there is no input named {}; {}", quote(name), input_names(manifest()));
    }
  }
  return mapped(manifest().inputs, [&](const TensorInfo& input) {
    const auto given = inputs.find(input.name);
    if (given == inputs.end())
      fail<InputError>("input {} is missing; {}", quote(input.name), input_names(manifest()));
    return given->second;
  });
}

bool Executable::are_on_device(const std::vector<Array>& inputs) const {
  bool found = false;
  for (size_t n = 0; n < inputs.size(); ++n) {
    const Location location = inputs[n].location();
    if (location.kind == Location::Kind::Host) continue;
    if (!device_ || location != device_->location()) {
      fail<InputError>(
          "input {} is on {}, but the program is for {}; move it to the host, or compile for {}",
          quote(manifest().inputs[n].name), target_name(location), manifest().target,
          target_name(location));
    }
    found = true;
  }
  return found;
}

std::vector<Array> Executable::run(const std::vector<Array>& inputs, const RunHooks& hooks) const {
  return run(inputs, hooks, nullptr);
}

std::vector<Array> Executable::run(const std::vector<Array>& inputs, const RunHooks& hooks,
                                   double* launch_seconds) const {
  require_runnable();
  if (inputs.size() != manifest().inputs.size())
    fail<InputError>("{} inputs were given, but {}", inputs.size(), input_names(manifest()));
  const bool keeps_outputs = are_on_device(inputs);
  if (artifact_.nki) {
    auto [outputs, failure] = run_nki(*artifact_.nki, inputs);
    if (!failure) return std::move(outputs);
    report({.status = PLAIT_CHECK_FAILED,
            .check = failure->check,
            .found = failure->found,
            .limit = failure->limit},
           manifest(), inputs);
  }
  std::vector<plait_argument> arguments = mapped(inputs, [](const Array& array) {
    return plait_argument{array.data(), array.shape().data(),
                          static_cast<int32_t>(array.shape().size()),
                          static_cast<int32_t>(array.dtype())};
  });
  Run run{manifest(), hooks, std::vector<Array>(manifest().outputs.size())};
  plait_call call{.inputs = arguments.data(),
                  .weights = artifact_.weights.data(),
                  .pool = pool_.get(),
                  .allocate_output = Run::allocate,
                  .after_launch = hooks.after_launch ? Run::after_launch : nullptr,
                  .user = &run,
                  .cancel = &run.cancel,
                  .seconds = launch_seconds,
                  .tally = hooks.tally};
  const runtime::StopCheck stop([](void*) { return Interruptible::has_fired() ? 1 : 0; }, nullptr);
  if (device_) {
    DeviceProgram::Run on_device(*device_, call, keeps_outputs);
    run.on_device = &on_device;
    for (size_t n = 0; n < inputs.size(); ++n) arguments[n].data = on_device.input(inputs[n]);
    if (call.status == PLAIT_OK) entry_(&call);
    on_device.finish();
    // A failed check may be why an output was too large.
    if (call.status == PLAIT_CHECK_FAILED) run.error = nullptr;
  } else {
    call.arena = take_arena();
    entry_(&call);
    keep_arena(call.arena);
  }
  if (run.error) std::rethrow_exception(run.error);
  if (call.status == PLAIT_OK) return std::move(run.outputs);
  Interruptible::poll();
  report(call, manifest(), inputs);
}

std::vector<Array> Executable::profile(const std::vector<Array>& inputs,
                                       std::vector<KernelProfile>& kernels) const {
  if (artifact_.nki)
    fail<UnsupportedError>("{} has no times for its kernels; AWS's profiler gives those",
                           manifest().target);
  using Clock = std::chrono::steady_clock;
  std::vector<double> by_launch(manifest().kernel_of_launch.size());
  kernels.assign(manifest().kernels.size(), {});
  std::array<int64_t, 2> tally{};
  Clock::time_point last = Clock::now();
  const auto lap = [&](int launch, const int64_t*) {
    const Clock::time_point now = Clock::now();
    by_launch[launch] += std::chrono::duration<double>(now - std::exchange(last, now)).count();
    KernelProfile& kernel = kernels[manifest().kernel_of_launch[launch]];
    kernel.guarded_terms += std::exchange(tally[0], 0);
    kernel.plain_terms += std::exchange(tally[1], 0);
  };
  std::vector<Array> outputs = device_ ? run(inputs, {}, by_launch.data())
                                       : run(inputs, {.after_launch = lap, .tally = tally.data()});
  for (size_t launch = 0; launch < by_launch.size(); ++launch)
    kernels[manifest().kernel_of_launch[launch]].seconds += by_launch[launch];
  return outputs;
}

void Executable::read(const Array& into, int64_t address) const {
  const auto* from = reinterpret_cast<const void*>(address);
  if (device_) {
    download(device_->device(), into.data(), from, static_cast<int64_t>(into.bytes()));
  } else {
    std::memcpy(into.data(), from, into.bytes());
  }
}

}  // namespace plait::driver
