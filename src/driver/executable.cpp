#include "driver/executable.hpp"

#include <exception>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/buffers.hpp"
#include "ir/context.hpp"
#include "lower/lower.hpp"

namespace plait::driver {
namespace {

/// Programs with the same number of threads share them, so that idle ones never spin against busy.
std::shared_ptr<plait_pool> pool_of(int threads) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<plait_pool>> pools;
  const std::lock_guard lock(mutex);
  std::shared_ptr<plait_pool> pool = pools[threads].lock();
  if (pool != nullptr) return pool;
  plait_pool* made = plait_pool_create(threads);
  if (made == nullptr) fail<DeviceError>("out of memory for a pool of {} threads", threads);
  pool = {made, plait_pool_destroy};
  pools[threads] = pool;
  return pool;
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

  template <class F>
  void guarded(F&& action) noexcept {
    try {
      action();
    } catch (...) {
      if (!error) error = std::current_exception();
      cancel = 1;
    }
  }

  static void* allocate(void* user, int64_t output, const int64_t* shape, int64_t rank) {
    Run& run = *static_cast<Run*>(user);
    void* memory = nullptr;
    run.guarded([&] {
      if (run.hooks.allocate) {
        memory = run.hooks.allocate(static_cast<int>(output), {shape, shape + rank});
        return;
      }
      run.outputs[output] = output_array(run.manifest.outputs[output].dtype, {shape, shape + rank});
      memory = run.outputs[output].data();
    });
    return memory;
  }

  static void after_launch(void* user, int64_t launch, const int64_t* args) {
    Run& run = *static_cast<Run*>(user);
    run.guarded([&] { run.hooks.after_launch(static_cast<int>(launch), args); });
  }
};

}  // namespace

Executable::Executable(Artifact artifact, int threads)
    : manifest_(std::move(artifact.manifest)),
      weights_(std::move(artifact.weights)),
      code_(artifact.objects),
      entry_(reinterpret_cast<plait_host_function>(code_.address_of(lower::kEntry))),
      threads_(threads),
      pool_(pool_of(threads)) {}

Executable::~Executable() {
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
    if (std::ranges::find(manifest_.inputs, name, &TensorInfo::name) == manifest_.inputs.end()) {
      fail<InputError>("there is no input named {}; {}", quote(name), input_names(manifest_));
    }
  }
  return mapped(manifest_.inputs, [&](const TensorInfo& input) {
    const auto given = inputs.find(input.name);
    if (given == inputs.end())
      fail<InputError>("input {} is missing; {}", quote(input.name), input_names(manifest_));
    return given->second;
  });
}

std::vector<Array> Executable::run(const std::vector<Array>& inputs, const RunHooks& hooks) const {
  if (inputs.size() != manifest_.inputs.size())
    fail<InputError>("{} inputs were given, but {}", inputs.size(), input_names(manifest_));
  const std::vector<plait_argument> arguments = mapped(inputs, [](const Array& array) {
    return plait_argument{array.data(), array.shape().data(),
                          static_cast<int32_t>(array.shape().size()),
                          static_cast<int32_t>(array.dtype())};
  });
  Run run{manifest_, hooks, std::vector<Array>(manifest_.outputs.size())};
  plait_call call{.inputs = arguments.data(),
                  .weights = weights_.data(),
                  .pool = pool_.get(),
                  .arena = take_arena(),
                  .allocate_output = Run::allocate,
                  .after_launch = hooks.after_launch ? Run::after_launch : nullptr,
                  .user = &run,
                  .cancel = &run.cancel};
  entry_(&call);
  keep_arena(call.arena);
  if (run.error) std::rethrow_exception(run.error);
  if (call.status != PLAIT_OK) report(call, manifest_, inputs);
  return std::move(run.outputs);
}

}  // namespace plait::driver
