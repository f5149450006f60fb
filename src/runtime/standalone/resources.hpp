// What a library's contexts share, for as long as there are any: the weights, pools of threads, and
// on a GPU the compiled kernels.
#pragma once

#include "runtime/device_code.hpp"
#include "runtime/standalone/image.h"
#include "runtime/standalone/side_file.hpp"

namespace plait::runtime {

/// A variant on a GPU.
struct Uploaded {
  List<Kernel> kernels;
  DeviceCode* code = nullptr;
  void* weights = nullptr;
};

class Resources {
 public:
  /// Returns one of plait.h's results. On success, `release` must follow.
  static int32_t acquire(const char* folder, int32_t threads, Resources*& resources);
  void release();
  ~Resources();

  /// Null for a CPU.
  Device* device() const { return device_; }
  /// Whether its GPU belongs to the parent of this process, and so must not be touched.
  bool is_inherited() const;
  DeviceCode& code_of(int variant) const { return *uploaded_[variant]->code; }
  /// False, with a fault, if they are mapped from a side file that has been written over.
  bool has_its_weights();
  const void* weights_of(int variant) const;
  /// Null if out of memory.
  plait_pool* pool_of(int32_t threads);
  /// The number of runs before this one, for random operators.
  int64_t count_run() { return __atomic_fetch_add(&runs_, 1, __ATOMIC_RELAXED); }

 private:
  int32_t open(const char* folder, int32_t threads);
  bool upload(const plait_variant& variant, Uploaded& uploaded);

  int users_ = 0;
  int process_ = 0;
  int64_t runs_ = 0;
  SideFile side_file_;
  const char* weights_ = nullptr;
  List<plait_pool*> pools_;
  Device* device_ = nullptr;
  List<Uploaded*> uploaded_;
};

}  // namespace plait::runtime
