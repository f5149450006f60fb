// What a library's contexts share, for as long as there are any: the weights, pools of threads, and
// on a GPU the compiled kernels.
#pragma once

#include "runtime/model/run.hpp"
#include "runtime/standalone/image.h"
#include "runtime/standalone/side_file.hpp"

namespace plait::runtime {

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
  std::span<Variant* const> variants() const { return variants_; }
  /// False, with a fault, if they are mapped from a side file that has been written over.
  bool has_its_weights();
  /// Null if out of memory.
  plait_pool* pool_of(int32_t threads);
  Randomness& randomness() { return randomness_; }

 private:
  int32_t open(const char* folder, int32_t threads);
  int32_t load(const plait_variant& stored, const char* weights);

  int users_ = 0;
  int process_ = 0;
  Randomness randomness_;
  SideFile side_file_;
  List<plait_pool*> pools_;
  Device* device_ = nullptr;
  List<Variant*> variants_;
};

}  // namespace plait::runtime
