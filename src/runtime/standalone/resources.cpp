#include "runtime/standalone/resources.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>

#include "runtime/pool.hpp"
#include "runtime/processor.hpp"
#include "runtime/standalone/image.hpp"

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
  const char* weights = kImage.weights;
  if (kImage.side_file.name != nullptr) {
    if (!side_file_.open(folder != nullptr ? folder : own_folder, threads)) return PLAIT_BAD_FILE;
    weights = side_file_.bytes();
  }
  if (kImage.gpu.open != nullptr) {
    process_ = getpid();
    device_ = static_cast<Device*>(kImage.gpu.open());
    if (device_ == nullptr) return PLAIT_BAD_DEVICE;
  }
  for (const plait_variant& variant : items_of(kImage.variants)) {
    if (const int32_t result = load(variant, weights)) return result;
  }
  return PLAIT_SUCCESS;
}

int32_t Resources::load(const plait_variant& stored, const char* weights) {
  List<const void*> addresses;
  for (const int64_t offset : items_of(stored.weight_offsets)) {
    if (!addresses.push(weights + offset)) return PLAIT_NO_MEMORY;
  }
  if (!variants_.push(nullptr)) return PLAIT_NO_MEMORY;
  Variant* const variant = variants_.back() =
      create<Variant>(Tables<Binding>(stored.binding), Tables<Code>(stored.code));
  if (variant == nullptr) return PLAIT_NO_MEMORY;
  return variant->load(stored.entry, addresses, device_) ? PLAIT_SUCCESS : PLAIT_BAD_DEVICE;
}

Resources::~Resources() {
  for (Variant* variant : variants_) destroy(variant);
  for (plait_pool* pool : pools_) plait_pool_destroy(pool);
}

bool Resources::has_its_weights() {
  return kImage.side_file.name == nullptr || device_ != nullptr || side_file_.is_intact();
}

bool Resources::is_inherited() const { return device_ != nullptr && process_ != getpid(); }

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
