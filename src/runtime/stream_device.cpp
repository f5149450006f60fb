#include "runtime/stream_device.hpp"

#include <cinttypes>

namespace plait::runtime {

using cuda::kSuccess;
using cuda::Result;

namespace {

const char* text_of(const cuda::Driver& driver, Result result) {
  const char* text = nullptr;
  return driver.error_text(result, &text) == kSuccess && text != nullptr ? text : "unknown error";
}

/// HIP may go on reading an image for as long as its module is loaded.
struct Loaded {
  void* module = nullptr;
  List<char> image;
};

/// One compilation.
class Source {
 public:
  explicit Source(const cuda::Compiler& compiler) : compiler_(compiler) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() {
    if (program_ != nullptr) compiler_.destroy(&program_);
  }

  void* program() const { return program_; }

  bool compile(const char* text, std::span<const char* const> options) {
    Result result = compiler_.create(&program_, text, "plait.cu", 0, nullptr, nullptr);
    if (result != kSuccess) return fault("the vendor's compiler cannot start (error %d)", result);
    result = compiler_.compile(program_, static_cast<int>(options.size()), options.data());
    if (result == kSuccess) return true;
    size_t bytes = 0;
    List<char> log;
    if (compiler_.log_size(program_, &bytes) != kSuccess) bytes = 0;
    if (!log.resize(static_cast<int64_t>(bytes) + 1)) return false;
    if (bytes > 0) compiler_.log(program_, log.begin());
    return fault("the vendor's compiler cannot compile a kernel with %s (error %d): %s",
                 options.back(), result, log.begin());
  }

 private:
  const cuda::Compiler& compiler_;
  void* program_ = nullptr;
};

}  // namespace

int StreamDevice::count(const cuda::Driver& driver, const char* vendor) {
  int count = 0;
  Result result = driver.init(0);
  if (result == kSuccess) result = driver.count(&count);
  if (result == kSuccess && count > 0) return count;
  if (result == kSuccess) {
    fault("%s's driver finds no device", vendor);
  } else {
    fault("%s's driver cannot start: %s", vendor, text_of(driver, result));
  }
  return 0;
}

bool StreamDevice::describe(const cuda::Driver& driver, const Attributes& attributes, int ordinal,
                            Traits& traits) {
  traits = {.parameter_bytes = sizeof(Parameters),
            .has_f64 = true,
            .has_wide_atomics = true,
            .builds_in_parallel = true};
  int device = 0;
  size_t memory = 0;
  const auto ask = [&](Result result) {
    return result == kSuccess ||
           fault("device %d does not describe itself: %s", ordinal, text_of(driver, result));
  };
  const bool answered =
      ask(driver.device(&device, ordinal)) &&
      ask(driver.name(traits.name, sizeof(traits.name) - 1, device)) &&
      ask(driver.memory(&memory, device)) &&
      ask(driver.attribute(&traits.units, attributes.units, device)) &&
      ask(driver.attribute(&traits.shared_bytes, attributes.shared_bytes, device)) &&
      ask(driver.attribute(&traits.group_threads, attributes.group_threads, device)) &&
      ask(driver.attribute(&traits.subgroup, attributes.subgroup, device));
  traits.memory_bytes = static_cast<int64_t>(memory);
  return answered;
}

bool StreamDevice::succeeded(Result result, const char* action) const {
  if (result == kSuccess) return true;
  if (result == cuda::kOutOfMemory)
    return fault("%s is out of memory, and cannot %s", traits_.name, action);
  return fault("%s failed to %s: %s (error %d)", traits_.name, action, text_of(driver_, result),
               result);
}

void* StreamDevice::allocate(int64_t bytes) {
  const Current current(*this);
  if (!current) return nullptr;
  void* memory = nullptr;
  const Result result =
      bytes > traits_.memory_bytes ? cuda::kOutOfMemory : driver_.allocate(&memory, bytes);
  const bool allocated =
      result == cuda::kOutOfMemory ? out_of_memory(bytes) : succeeded(result, "allocate memory");
  return allocated ? memory : nullptr;
}

/// A transfer whose wait has failed may still be under way.
void StreamDevice::release(void* memory) {
  const Freeing freeing(*this);
  if (!freeing) return;
  driver_.finish_stream(common_queue_);
  driver_.free(memory);
}

Queue* StreamDevice::open_queue() {
  const Current current(*this);
  void* stream = nullptr;
  const bool opened = current && succeeded(driver_.create_stream(&stream, 0), "create a stream");
  return opened ? static_cast<Queue*>(stream) : nullptr;
}

void StreamDevice::close_queue(Queue* queue) {
  const Freeing freeing(*this);
  if (!freeing) return;
  driver_.finish_stream(queue);
  driver_.destroy_stream(queue);
}

bool StreamDevice::write(Queue* queue, void* to, const void* from, int64_t bytes) {
  const Current current(*this);
  return current && succeeded(driver_.write(to, from, bytes, queue), "copy from the host");
}

bool StreamDevice::read(Queue* queue, void* to, const void* from, int64_t bytes) {
  const Current current(*this);
  return current && succeeded(driver_.read(to, from, bytes, queue), "copy to the host");
}

bool StreamDevice::copy(Queue* queue, void* to, const void* from, int64_t bytes) {
  const Current current(*this);
  return current && succeeded(driver_.copy(to, from, bytes, queue), "copy memory");
}

bool StreamDevice::finish(Queue* queue) {
  const Current current(*this);
  return current && succeeded(driver_.finish_stream(queue), "run its kernels");
}

bool StreamDevice::finish_others() {
  const Current current(*this);
  return current && succeeded(driver_.synchronize(), "finish its work");
}

Module* StreamDevice::build_with(const cuda::Compiler& compiler, Image image, const char* text,
                                 std::span<const char* const> options,
                                 const char* architecture_option) {
  List<const char*> all;
  Source source(compiler);
  if (!all.append(options) || !all.push(architecture_option) || !source.compile(text, all))
    return nullptr;
  size_t bytes = 0;
  List<char> binary;
  if (image.size(source.program(), &bytes) == kSuccess && bytes > 0 &&
      binary.resize(static_cast<int64_t>(bytes)) &&
      image.bytes(source.program(), binary.begin()) == kSuccess) {
    return load(binary, options);
  }
  fault("the vendor's compiler gave no code for %s", architecture_option);
  return nullptr;
}

bool StreamDevice::binary_of(Module* module, List<char>& binary) {
  return binary.append(reinterpret_cast<Loaded*>(module)->image);
}

Module* StreamDevice::load(std::span<const char> binary, std::span<const char* const>) {
  const Current current(*this);
  auto* loaded = current ? create<Loaded>() : nullptr;
  if (loaded != nullptr && loaded->image.append(binary) &&
      succeeded(driver_.load(&loaded->module, loaded->image.begin()), "load its kernels")) {
    return reinterpret_cast<Module*>(loaded);
  }
  destroy(loaded);
  return nullptr;
}

void StreamDevice::unload(Module* module) {
  auto* loaded = reinterpret_cast<Loaded*>(module);
  if (const Freeing freeing(*this); freeing) driver_.unload(loaded->module);
  destroy(loaded);
}

Function* StreamDevice::find(Module* module, const Kernel& kernel) {
  const Current current(*this);
  void* function = nullptr;
  const bool found =
      current &&
      succeeded(driver_.function(&function, reinterpret_cast<Loaded*>(module)->module, kernel.name),
                "find a kernel");
  return found ? static_cast<Function*>(function) : nullptr;
}

bool StreamDevice::prepare(const Dispatch& dispatch, Parameters& parameters) const {
  const Kernel& kernel = *dispatch.kernel;
  if (dispatch.groups > most_groups(kernel)) {
    return fault("%s needs %" PRId64 " groups of threads, but %s launches at most %" PRId64,
                 kernel.name, dispatch.groups, traits_.name, most_groups(kernel));
  }
  if (kernel.parameters() > Parameters::kMost) {
    return fault("%s has %d parameters, but %s allows %d", kernel.name, kernel.parameters(),
                 traits_.name, Parameters::kMost);
  }
  for (int n = 0; n < kernel.parameters(); ++n)
    parameters.addresses[n] = const_cast<int64_t*>(dispatch.args + n);
  return true;
}

bool StreamDevice::launch(Queue* queue, const Dispatch& dispatch) {
  Parameters parameters;
  const Current current(*this);
  const Kernel& kernel = *dispatch.kernel;
  return current && prepare(dispatch, parameters) &&
         succeeded(
             driver_.launch(dispatch.function, dispatch.groups, 1, 1, kernel.threads, 1, 1,
                            kernel.dynamic_shared_bytes, queue, parameters.addresses, nullptr),
             "launch a kernel");
}

bool StreamDevice::time(Queue* queue, const Dispatch& dispatch, double& seconds) {
  const Current current(*this);
  if (!current) return false;
  const auto did = [&](Result result) { return succeeded(result, "time a kernel"); };
  void* start = nullptr;
  void* stop = nullptr;
  float milliseconds = 0;
  const bool timed = did(driver_.create_event(&start, 0)) && did(driver_.create_event(&stop, 0)) &&
                     did(driver_.record_event(start, queue)) && launch(queue, dispatch) &&
                     did(driver_.record_event(stop, queue)) && finish(queue) &&
                     did(driver_.elapsed(&milliseconds, start, stop));
  for (void* event : {start, stop}) {
    if (event != nullptr) driver_.destroy_event(event);
  }
  seconds = 1e-3 * milliseconds;
  return timed;
}

}  // namespace plait::runtime
