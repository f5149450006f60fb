// The functions of a library's plait_model.
#include "runtime/standalone/context.hpp"

#include "runtime/standalone/image.hpp"
#include "runtime/stop.hpp"

using namespace plait::runtime;

namespace {

constexpr int32_t kMostThreads = 4096;

template <class... Args>
int32_t refuse(const char* format, Args... args) {
  fault(format, args...);
  return PLAIT_BAD_INPUT;
}

int32_t refuse_null() {
  return refuse("%s is null", "the context, or a list of inputs or outputs,");
}

}  // namespace

bool plait_context::open(int32_t threads) {
  const plait_model& model = *kImage.model;
  if (!values.resize(model.input_count + model.output_count)) return false;
  Device* const device = resources.device();
  for (Shelf& shelf : shelves) {
    shelf.host = plait_arena_create();
    if (device != nullptr) shelf.device = create<DeviceArena>(*device, /*is_exact=*/false);
    if (shelf.host == nullptr || (device != nullptr && shelf.device == nullptr)) return false;
  }
  if (device != nullptr) return true;
  pool = resources.pool_of(threads > 0 ? threads : plait_available_threads());
  temporaries = plait_arena_create();
  return pool != nullptr && temporaries != nullptr;
}

plait_context::~plait_context() {
  plait_arena_destroy(temporaries);
  for (const Shelf& shelf : shelves) plait_arena_destroy(shelf.host);
  if (!resources.is_inherited()) {
    for (const Shelf& shelf : shelves) destroy(shelf.device);
  }
  resources.release();
}

int32_t plait_context::run(const plait_value* inputs, const plait_tensor* const* destinations,
                           plait_value* outputs, const double** seconds) {
  if (!resources.has_its_weights()) return PLAIT_BAD_FILE;
  const Shelf shelf = shelves[next_shelf];
  plait_arena_reset(shelf.host);
  if (shelf.device != nullptr && !resources.is_inherited()) shelf.device->reset();

  const StopCheck stop(wants_stop, stop_user);
  Reply reply{outputs};
  const int32_t result = plait::runtime::run(Tables<Interface>(kImage.interface),
                                             resources.variants(), {pool, temporaries, shelf},
                                             {.inputs = inputs,
                                              .destinations = destinations,
                                              .allocator = allocator,
                                              .user = user,
                                              .randomness = &resources.randomness(),
                                              .profiles = seconds != nullptr},
                                             reply);
  if (!resources.has_its_weights()) return PLAIT_BAD_FILE;
  if (result == PLAIT_NOT_COMPILED) {
    fault(
        "the library was not compiled for this call: %s. Compile it with such a call, by `plait "
        "compile --input NAME=FILE.npy` or `program.save(path, calls=[inputs])`",
        last_fault());
  }
  if (result != PLAIT_SUCCESS) return result;
  last_variant = reply.variant;
  next_shelf = 1 - next_shelf;
  if (seconds != nullptr) *seconds = reply.seconds;
  return PLAIT_SUCCESS;
}

const char* plait_own_error() { return last_fault(); }

int32_t plait_own_create_context(int32_t threads, const char* folder, plait_context** context) {
  if (context == nullptr) return refuse_null();
  *context = nullptr;
  if (threads < 0 || threads > kMostThreads) {
    return refuse("threads is %d; it must be from 1 to %d, or 0 for all that are available",
                  threads, kMostThreads);
  }
  Resources* resources = nullptr;
  if (const int32_t result = Resources::acquire(folder, threads, resources)) return result;
  auto* made = create<plait_context>(*resources);
  if (made != nullptr && made->open(threads)) {
    *context = made;
    return PLAIT_SUCCESS;
  }
  if (made == nullptr) resources->release();
  destroy(made);
  fault("out of memory for a context");
  return PLAIT_NO_MEMORY;
}

void plait_own_destroy_context(plait_context* context) { destroy(context); }

int32_t plait_own_run_values(plait_context* context, const plait_value* inputs,
                             plait_value* outputs, const double** seconds) {
  return plait_own_run_values_into(context, inputs, nullptr, outputs, seconds);
}

int32_t plait_own_run_values_into(plait_context* context, const plait_value* inputs,
                                  const plait_tensor* const* destinations, plait_value* outputs,
                                  const double** seconds) {
  if (context == nullptr || outputs == nullptr ||
      (inputs == nullptr && kImage.model->input_count > 0)) {
    return refuse_null();
  }
  return context->run(inputs, destinations, outputs, seconds);
}

int32_t plait_own_run(plait_context* context, const plait_tensor* inputs, int32_t input_count,
                      plait_tensor* outputs, int32_t output_count) {
  return plait_own_run_into(context, inputs, input_count, nullptr, outputs, output_count);
}

int32_t plait_own_run_into(plait_context* context, const plait_tensor* inputs, int32_t input_count,
                           const plait_tensor* const* destinations, plait_tensor* outputs,
                           int32_t output_count) {
  if (context == nullptr || outputs == nullptr || (inputs == nullptr && input_count > 0))
    return refuse_null();
  const plait_model& model = *kImage.model;
  if (input_count > model.input_count || output_count != model.output_count) {
    return refuse("the model has %d inputs and %d outputs, but %d and %d were given",
                  model.input_count, model.output_count, input_count, output_count);
  }
  plait_value* const given = context->values.begin();
  plait_value* const results = given + model.input_count;
  for (int n = 0; n < model.input_count; ++n)
    given[n] =
        n < input_count ? plait_value{PLAIT_TENSOR, 0, 1, &inputs[n]} : plait_value{PLAIT_ABSENT};
  if (const int32_t result = context->run(given, destinations, results, nullptr)) return result;
  for (int n = 0; n < output_count; ++n) {
    if (results[n].form != PLAIT_TENSOR)
      return refuse("output %d is a sequence or is absent, which only run_values can return", n);
    outputs[n] = *results[n].tensors;
  }
  return PLAIT_SUCCESS;
}

void plait_own_set_allocator(plait_context* context, plait_allocator allocator, void* user) {
  if (context == nullptr) return;
  context->allocator = allocator;
  context->user = user;
}

void plait_own_set_stop_check(plait_context* context, int32_t (*wants_stop)(void*), void* user) {
  if (context == nullptr) return;
  context->wants_stop = wants_stop;
  context->stop_user = user;
}

const plait_kernel_info* plait_own_kernels(const plait_context* context) {
  return kImage.variants.items[context != nullptr ? context->last_variant : 0].kernels;
}
