#include "runtime/standalone/resources.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>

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
  if (kImage.side_file.name != nullptr && dladdr(&current, &self) != 0 &&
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

int32_t Resources::acquire(const char* folder, int32_t threads, Resources*& resources) {
  const Lock lock(mutex);
  if (current == nullptr) {
    auto* opened = create<Resources>();
    const int32_t result = opened != nullptr ? opened->open(folder, threads) : PLAIT_NO_MEMORY;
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

int32_t Resources::open(const char* folder, int32_t threads) {
  if (!has_extensions()) return PLAIT_BAD_DEVICE;
  weights_ = kImage.weights;
  if (kImage.side_file.name != nullptr) {
    if (!side_file_.open(folder != nullptr ? folder : own_folder, threads)) return PLAIT_BAD_FILE;
    weights_ = side_file_.bytes();
  }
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
}

bool Resources::has_its_weights() {
  return kImage.side_file.name == nullptr || device_ != nullptr || side_file_.is_intact();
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
