#include "runtime/standalone/resources.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cinttypes>
#include <climits>
#include <cstdio>

#include "runtime/pool.hpp"
#include "runtime/processor.hpp"
#include "runtime/standalone/calls.hpp"

namespace plait::runtime {
namespace {

constinit Mutex mutex;
Resources* current = nullptr;
char own_folder[PATH_MAX] = ".";

void unlock() { pthread_mutex_unlock(&mutex.handle); }

/// The folder is found now, since the library's path may be relative to the working one.
[[gnu::constructor]] void on_loading() {
  pthread_atfork([] { pthread_mutex_lock(&mutex.handle); }, unlock, unlock);
  Dl_info self;
  if (kImage.side_file != nullptr && dladdr(&current, &self) != 0 &&
      realpath(self.dli_fname, own_folder) != nullptr) {
    *std::strrchr(own_folder, '/') = '\0';
  }
}

bool has_extensions() {
  bool has_all = true;
  for (const char* name : items_of(kImage.extensions)) {
    if (has_extension(name)) continue;
    if (has_all) fault("this library is for %s, and this processor lacks", kImage.model->target);
    has_all = fault("%s%s %s", last_fault(), has_all ? "" : ",", name);
  }
  return has_all ||
         fault("%s; compile the model on this machine, or for a target that it has", last_fault());
}

}  // namespace

int32_t Resources::acquire(const char* folder, Resources*& resources) {
  const Lock lock(mutex);
  if (current == nullptr) {
    auto* opened = create<Resources>();
    const int32_t result = opened != nullptr ? opened->open(folder) : PLAIT_NO_MEMORY;
    if (result != PLAIT_SUCCESS) {
      destroy(opened);
      return result;
    }
    current = opened;
  }
  resources = current;
  ++current->users_;
  return PLAIT_SUCCESS;
}

void Resources::release() {
  const Lock lock(mutex);
  if (--users_ > 0 || is_inherited()) return;
  current = nullptr;
  destroy(this);
}

int32_t Resources::open(const char* folder) {
  if (!has_extensions()) return PLAIT_BAD_DEVICE;
  weights_ = kImage.weights;
  if (kImage.side_file != nullptr && !map_side_file(folder != nullptr ? folder : own_folder))
    return PLAIT_BAD_FILE;
  if (kImage.gpu.open == nullptr) return PLAIT_SUCCESS;

  process_ = getpid();
  device_ = static_cast<Device*>(kImage.gpu.open());
  if (device_ == nullptr) return PLAIT_BAD_DEVICE;
  if (!uploaded_.resize(kImage.variants.count)) return PLAIT_NO_MEMORY;
  for (int n = 0; n < kImage.variants.count; ++n) {
    uploaded_[n] = create<Uploaded>();
    if (uploaded_[n] == nullptr) return PLAIT_NO_MEMORY;
    if (!upload(kImage.variants.items[n], *uploaded_[n])) return PLAIT_BAD_DEVICE;
  }
  return PLAIT_SUCCESS;
}

bool Resources::map_side_file(const char* folder) {
  char path[2 * PATH_MAX];
  std::snprintf(path, sizeof(path), "%s/%s", folder, kImage.side_file);
  const int file = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return fault("cannot open %s, which holds the library's weights: %m", path);
  struct stat status{};
  void* pages = MAP_FAILED;
  if (fstat(file, &status) != 0 || status.st_size != kImage.weights_bytes) {
    fault("%s has %" PRId64 " bytes, but the library's weights take %" PRId64, path,
          static_cast<int64_t>(status.st_size), kImage.weights_bytes);
  } else {
    pages = mmap(nullptr, kImage.weights_bytes, PROT_READ, MAP_PRIVATE, file, 0);
    if (pages == MAP_FAILED) fault("cannot map %s: %m", path);
  }
  close(file);
  if (pages != MAP_FAILED) weights_ = static_cast<const char*>(pages);
  return pages != MAP_FAILED;
}

bool Resources::upload(const plait_variant& variant, Uploaded& uploaded) {
  for (const plait_gpu_kernel& kernel : items_of(variant.gpu_kernels)) {
    if (!uploaded.kernels.push({kernel.name, kernel.text, kernel.pointers, kernel.scalars,
                                kernel.threads, kernel.dynamic_shared_bytes, kernel.checks != 0,
                                kernel.starts_early != 0})) {
      return false;
    }
  }
  uploaded.code = create<DeviceCode>(
      *device_, KernelSet{variant.prelude, uploaded.kernels, items_of(variant.options),
                          items_of(variant.source_of_launch)});
  if (uploaded.code == nullptr) return false;
  if (!uploaded.kernels.empty() && !uploaded.code->build(0, uploaded.kernels.size())) return false;

  const int64_t bytes = variant.weights_bytes;
  uploaded.weights = device_->pool().allocate(bytes);
  if (uploaded.weights == nullptr) return false;
  Queue* queue = device_->common_queue();
  return bytes == 0 ||
         (device_->write(queue, uploaded.weights, weights_ + variant.weights_offset, bytes) &&
          device_->finish(queue));
}

Resources::~Resources() {
  for (Uploaded* uploaded : uploaded_) {
    if (uploaded == nullptr) continue;
    destroy(uploaded->code);
    if (uploaded->weights != nullptr) device_->release(uploaded->weights);
    destroy(uploaded);
  }
  for (plait_pool* pool : pools_) plait_pool_destroy(pool);
  if (kImage.side_file != nullptr && weights_ != nullptr)
    munmap(const_cast<char*>(weights_), kImage.weights_bytes);
}

bool Resources::is_inherited() const { return device_ != nullptr && process_ != getpid(); }

const void* Resources::weights_of(int variant) const {
  if (device_ != nullptr) return uploaded_[variant]->weights;
  return weights_ + kImage.variants.items[variant].weights_offset;
}

plait_pool* Resources::pool_of(int32_t threads) {
  const Lock lock(mutex);
  for (plait_pool* pool : pools_) {
    if (thread_count(pool) == threads) return pool;
  }
  plait_pool* pool = plait_pool_create(threads);
  if (pool != nullptr && pools_.push(pool)) return pool;
  plait_pool_destroy(pool);
  fault("out of memory for a pool of %d threads", threads);
  return nullptr;
}

}  // namespace plait::runtime
