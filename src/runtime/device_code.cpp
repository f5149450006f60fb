#include "runtime/device_code.hpp"

#include "runtime/abi.h"

namespace plait::runtime {
namespace {

/// A vendor's compiler takes as long to start as to compile a few kernels.
constexpr int kKernelsBuiltTogether = 6;
/// And it recurses deeply.
constexpr size_t kBuilderStackBytes = size_t{64} << 20;

}  // namespace

/// The kernels, which threads take a few at a time.
struct DeviceCode::Building {
  DeviceCode& code;
  int total;
  int step;
  int next = 0;
  int done = 0;
  bool has_failed = false;
  char* reason = nullptr;  ///< The first fault, since each thread has its own.

  void work(BuildProgress progress) {
    while (!__atomic_load_n(&has_failed, __ATOMIC_RELAXED)) {
      const int first = __atomic_fetch_add(&next, step, __ATOMIC_RELAXED);
      if (first >= total) return;
      const int count = std::min(step, total - first);
      const bool goes_on =
          progress.report == nullptr ||
          progress.report(progress.user, __atomic_load_n(&done, __ATOMIC_RELAXED), total);
      if (goes_on && code.build(first, count, /*is_wide=*/false)) {
        __atomic_fetch_add(&done, count, __ATOMIC_RELAXED);
      } else if (!__atomic_exchange_n(&has_failed, true, __ATOMIC_RELAXED)) {
        reason = strdup(last_fault());
      }
    }
  }
};

bool DeviceCode::build_all(BuildProgress progress) {
  if (load_binaries()) return true;
  unload_all();
  const auto total = static_cast<int>(set_.kernels.size());
  const int threads = device_.traits().builds_in_parallel ? plait_available_threads() : 1;
  const int step = device_.traits().builds_in_parallel
                       ? std::clamp((total + threads - 1) / threads, 2, kKernelsBuiltTogether)
                       : total;
  Building building{*this, total, step};

  List<pthread_t> others;
  if (!others.resize(threads)) return false;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kBuilderStackBytes);
  const auto help = [](void* shared) -> void* {
    static_cast<Building*>(shared)->work({});
    return nullptr;
  };
  int started = 0;
  while (started + 1 < threads && (started + 1) * step < total &&
         pthread_create(&others[started], &attributes, help, &building) == 0) {
    ++started;
  }
  pthread_attr_destroy(&attributes);
  building.work(progress);
  while (started > 0) pthread_join(others[--started], nullptr);

  if (building.reason != nullptr) fault("%s", building.reason);
  std::free(building.reason);
  return !building.has_failed;
}

bool DeviceCode::load_binaries() {
  if (set_.binaries.empty() || std::strcmp(set_.built_for, device_.traits().binary_kind) != 0)
    return false;
  return std::ranges::all_of(set_.binaries, [&](const Binary& binary) {
    Module* module = device_.load(binary.bytes, set_.options);
    return module != nullptr && keep(module, binary.first, binary.count, /*is_wide=*/false);
  });
}

bool DeviceCode::export_binaries(void (*take)(void*, const Binary&), void* user) {
  const Lock lock(mutex_);
  for (const auto& [module, first, count, is_wide] : modules_) {
    if (is_wide) continue;
    List<char> bytes;
    if (!device_.binary_of(module, bytes)) return false;
    take(user, {first, count, bytes});
  }
  return true;
}

void DeviceCode::unload_all() {
  while (!modules_.empty()) device_.unload(modules_.pop().module);
}

bool DeviceCode::build(int first, int count, bool is_wide) {
  List<char> text;
  const auto add = [&](const char* piece) {
    return text.append({piece, std::strlen(piece)}) && text.push('\n');
  };
  if (!add(set_.prelude)) return false;
  for (const Kernel& kernel : set_.kernels.subspan(first, count)) {
    if (!add(kernel.text)) return false;
  }
  List<const char*> options;
  if (!text.push('\0') || !options.append(set_.options)) return false;
  if (is_wide && !options.push("-DPLAIT_WIDE")) return false;
  Module* module = device_.build(text.begin(), options);
  return module != nullptr && keep(module, first, count, is_wide);
}

bool DeviceCode::keep(Module* module, int first, int count, bool is_wide) {
  const Lock lock(mutex_);
  if ((forms_.empty() && !forms_.resize(std::ssize(set_.kernels))) ||
      !modules_.push({module, first, count, is_wide})) {
    device_.unload(module);
    return false;
  }
  for (int64_t n = first; n < first + count; ++n) {
    Function* function = device_.find(module, set_.kernels[n]);
    if (function == nullptr) return false;
    __atomic_store_n(is_wide ? &forms_[n].wide : &forms_[n].narrow, function, __ATOMIC_RELEASE);
  }
  return true;
}

Function* DeviceCode::function_of(int64_t launch, int64_t reach) {
  const int kernel = set_.kernel_of_launch[launch];
  Forms& forms = forms_[kernel];
  if (reach >= 0 && reach <= INT32_MAX) return forms.narrow;
  if (Function* wide = __atomic_load_n(&forms.wide, __ATOMIC_ACQUIRE)) return wide;
  const Lock lock(widening_);
  return forms.wide != nullptr || build(kernel, 1, true) ? forms.wide : nullptr;
}

}  // namespace plait::runtime
