#include "driver/store/library/load.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/support.hpp"
#include "driver/program/device.hpp"
#include "driver/program/exchange.hpp"
#include "driver/store/library/elf.hpp"
#include "plait/interop.hpp"
#include "plait/plait.h"

namespace plait::driver {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostIdleContexts = 16;
/// Writing over a library that is loaded ends the process, so `load` runs a copy. Above this size
/// it matters more that processes share the weights.
constexpr int64_t kMostBytesToCopy = int64_t{256} << 20;

/// Where a library came from.
struct Origin {
  std::string path;
  std::string folder;  ///< Of its side file, if it has one.
  int threads = 0;
};

[[noreturn]] void cannot_read(const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  fail<ModelError>("cannot read {}: {}", quote(path), reason);
}

class LibraryFile {
 public:
  LibraryFile(int descriptor, const std::string& path) : descriptor_(descriptor) {
    if (descriptor < 0) cannot_read(path);
  }

  int descriptor() const { return descriptor_.number(); }

  /// A path to it that has not been used before. The system's loader knows libraries by their
  /// paths, and would take a new file for the one that it has replaced.
  std::string fresh_path() const {
    static std::atomic<uint64_t> count = 0;
    std::string path = fs::canonical("/proc/self/fd").native() + "/";
    for (uint64_t bits = ++count; bits != 0; bits >>= 1) path += (bits & 1) != 0 ? "./" : "/";
    return path + std::to_string(descriptor());
  }

 private:
  Descriptor descriptor_;
};

struct Library {
  Library(const LibraryFile& file, const std::string& path) {
    const std::string through = file.fresh_path();
    const MappedFile mapped = map_file(through);
    bytes = array_of(mapped.bytes, mapped.owner);
    require_loadable(bytes, path);
    void* const opened = dlopen(through.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (opened == nullptr) fail<ModelError>("cannot load {}: {}", quote(path), dlerror());
    handle = {opened, dlclose};
    const auto entry = reinterpret_cast<plait_entry_function>(dlsym(opened, "plait_entry"));
    if (entry == nullptr) fail<ModelError>("{} is not a library that plait compiled", quote(path));
    model = entry();
  }

  Array bytes;
  std::shared_ptr<void> handle;
  const plait_model* model;
};

/// A library for a GPU is never unloaded, so of its copies only the first is loaded.
Library library_in_copy(const LibraryFile& copy, const std::string& path) {
  static std::mutex mutex;
  static auto& lasting = *new std::map<Digest, Library>;
  const MappedFile mapped = map_file(copy.fresh_path());
  const Digest digest = digest_of(mapped.bytes);
  {
    const DelayForks delay;
    const std::lock_guard lock(mutex);
    if (const auto found = lasting.find(digest); found != lasting.end()) return found->second;
  }
  Library library(copy, path);
  const DelayForks delay;
  const std::lock_guard lock(mutex);
  if (library.model->device_type != PLAIT_CPU) lasting.emplace(digest, library);
  return library;
}

Library library_at(const std::string& path) {
  map_file(path);  // For its errors, which name the path.
  const LibraryFile file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
  if (fs::file_size(file.fresh_path()) > kMostBytesToCopy) return {file, path};
  const LibraryFile copy(memfd_create("plait", MFD_CLOEXEC), path);
  while (const ssize_t count =
             sendfile(copy.descriptor(), file.descriptor(), nullptr, kMostBytesToCopy)) {
    if (count < 0 && errno != EINTR) cannot_read(path);
  }
  return library_in_copy(copy, path);
}

NamedLabels labels_in(const plait_model& model) {
  constexpr int32_t kFirstVersionWithLabels = 4;
  NamedLabels all;
  for (int n = 0; model.version >= kFirstVersionWithLabels && n < model.output_count; ++n) {
    const auto& [form, count, strings, integers] = model.labels[n];
    if (form == PLAIT_UNLABELLED) continue;
    Labels& labels = all[model.outputs[n].name] = {static_cast<Labels::Of>(form)};
    if (strings != nullptr) append(labels.items, std::span(strings, count));
    if (integers != nullptr) append(labels.items, std::span(integers, count));
  }
  return all;
}

frontend::Signature signature_of(const plait_model& model) {
  const auto info_of = [](const plait_port& port) {
    TensorInfo info{port.name,
                    static_cast<DType>(port.element_type),
                    {},
                    port.rank >= 0,
                    port.is_sequence != 0,
                    port.is_optional != 0};
    for (int axis = 0; axis < port.rank; ++axis)
      info.shape.push_back(port.shape[axis] < 0 ? Dim(port.size_names[axis])
                                                : Dim(port.shape[axis]));
    return info;
  };
  frontend::Signature signature;
  for (const plait_port& port : std::span(model.inputs, model.input_count))
    (port.has_default != 0 ? signature.defaults : signature.inputs).push_back(info_of(port));
  signature.outputs = mapped(std::span(model.outputs, model.output_count), info_of);
  signature.labels = labels_in(model);
  return signature;
}

/// Whether a run can be given the caller's arrays for its outputs.
constexpr int32_t kFirstVersionWithDestinations = 3;

/// For a library from before that.
std::vector<Value> copied_into(const Destinations& out, std::vector<Value> values,
                               const std::vector<TensorInfo>& outputs) {
  const auto type_of = [](const Array& array) {
    return std::string(name_of(array.dtype())) + shape_text(array.shape());
  };
  for (size_t n = 0; n < out.size(); ++n) {
    const bool is_tensor = values[n].form == Value::Form::Tensor;
    const std::string wanted = is_tensor ? type_of(values[n].arrays[0]) : "left out";
    if (out[n] == nullptr || type_of(*out[n]) == wanted) continue;
    fail<InputError>("the array for output {} must be {}, but it is {}", quote(outputs[n].name),
                     wanted, type_of(*out[n]));
  }
  for (size_t n = 0; n < out.size(); ++n) {
    if (out[n] != nullptr) copy_into(*out[n], std::exchange(values[n].arrays[0], *out[n]));
  }
  return values;
}

class LoadedProgram final : public Program::Impl {
 public:
  LoadedProgram(Library library, Origin origin)
      : Impl(Parameters(signature_of(*library.model))),
        library_(std::move(library)),
        model_(*library_.model),
        origin_(std::move(origin)),
        target_(model_.target),
        threads_(origin_.threads != 0 ? origin_.threads : plait_available_threads()) {
    // The library finds a vendor's compiler once it is loaded, but not among Python's packages.
    if (model_.device_type == PLAIT_CUDA) runtime::has_compiler(runtime::Api::Cuda);
    if (model_.device_type == PLAIT_HIP) runtime::has_compiler(runtime::Api::Hip);
    idle_.push_back(take_context());
    kernels_ = model_.kernels(idle_.back().get());
  }

  const std::string& target() const override { return target_; }
  int threads() const override { return threads_; }

  std::vector<KernelInfo> kernels() const override {
    std::vector<KernelInfo> all;
    for (const plait_kernel_info* kernel = kernels_; kernel->name != nullptr; ++kernel) {
      all.push_back({kernel->name, kernel->source});
      for (const char* const* origin = kernel->origins; *origin != nullptr; ++origin)
        all.back().origins.emplace_back(*origin);
    }
    return all;
  }

  std::vector<Value> run(const Call& call, const Destinations& out,
                         const ProgressCallback& progress,
                         std::vector<KernelProfile>* profile) const override {
    if (!out.empty() && model_.version < kFirstVersionWithDestinations)
      return copied_into(out, run(call, {}, progress, profile), signature().outputs);
    parameters().validate(call);  // DLPack's codes do not tell every type from every other.
    Exchange exchange(call, out, model_.output_count, TypeCodes::Dlpack);
    const auto allocate = [](void* user, int32_t /*output*/, const plait_tensor* tensor) {
      void* memory = nullptr;
      without_escape([&] { memory = static_cast<Exchange*>(user)->allocate(*tensor); });
      return memory;
    };
    const Borrowed context(*this);
    model_.set_allocator(context.get(), allocate, &exchange);
    const double* times = nullptr;
    const double** const seconds = profile != nullptr ? &times : nullptr;
    require_success(
        out.empty()
            ? model_.run_values(context.get(), exchange.inputs(), exchange.outputs(), seconds)
            : model_.run_values_into(context.get(), exchange.inputs(), exchange.destinations(),
                                     exchange.outputs(), seconds),
        model_.error);

    const plait_kernel_info* kernel = kernels_ = model_.kernels(context.get());
    if (profile != nullptr) {
      for (profile->clear(); kernel->name != nullptr; ++kernel) profile->push_back({*times++});
    }
    return exchange.results();
  }

  void write(Writer& writer) const override {
    writer(Kind::Library, library_.bytes, origin_.path, origin_.folder, origin_.threads);
  }

 private:
  using Context = std::unique_ptr<plait_context, void (*)(plait_context*)>;

  /// A context, for the length of one run.
  class Borrowed {
   public:
    explicit Borrowed(const LoadedProgram& program)
        : program_(program), context_(program.take_context()) {}
    ~Borrowed() {
      const DelayForks delay;
      const std::lock_guard lock(program_.mutex_);
      if (program_.idle_.size() < kMostIdleContexts) program_.idle_.push_back(std::move(context_));
    }
    plait_context* get() const { return context_.get(); }

   private:
    const LoadedProgram& program_;
    Context context_;
  };

  Context take_context() const {
    {
      const DelayForks delay;
      const std::lock_guard lock(mutex_);
      if (!idle_.empty()) {
        Context context = std::move(idle_.back());
        idle_.pop_back();
        return context;
      }
    }
    plait_context* context = nullptr;
    require_success(model_.create_context(threads_, origin_.folder.c_str(), &context),
                    model_.error);
    model_.set_stop_check(context, is_interrupted, nullptr);
    return {context, model_.destroy_context};
  }

  Library library_;
  const plait_model& model_;
  Origin origin_;
  std::string target_;
  int threads_;
  mutable std::atomic<const plait_kernel_info*> kernels_;
  mutable std::mutex mutex_;
  mutable std::vector<Context> idle_;
};

}  // namespace

std::shared_ptr<const Program::Impl> load_library(const std::string& path, int threads) {
  Library library = library_at(path);
  return std::make_shared<LoadedProgram>(std::move(library),
                                         Origin{path, fs::canonical(path).parent_path(), threads});
}

std::shared_ptr<const Program::Impl> read_library(Reader& reader) {
  Array library;
  Origin origin;
  reader(library, origin.path, origin.folder, origin.threads);
  const LibraryFile file(memfd_create("plait", MFD_CLOEXEC), origin.path);
  for (std::string_view rest = bytes_of(library); !rest.empty();) {
    const ssize_t count = ::write(file.descriptor(), rest.data(), rest.size());
    if (count <= 0) fail<DeviceError>("out of memory for a copy of {}", quote(origin.path));
    rest.remove_prefix(count);
  }
  return std::make_shared<LoadedProgram>(library_in_copy(file, origin.path), origin);
}

}  // namespace plait::driver
