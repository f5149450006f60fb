#include "runtime/device_code.hpp"

namespace plait::runtime {

DeviceCode::~DeviceCode() {
  for (Module* module : modules_) device_.unload(module);
}

bool DeviceCode::build(int64_t first, int64_t count, bool is_wide) {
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

bool DeviceCode::keep(Module* module, int64_t first, int64_t count, bool is_wide) {
  const Lock lock(mutex_);
  if ((forms_.empty() && !forms_.resize(std::ssize(set_.kernels))) || !modules_.push(module)) {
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
