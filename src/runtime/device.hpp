// A GPU, whoever made it. Each vendor's library is opened when one of its devices is first asked
// for, and a device lasts as long as the process.
//
// Any thread may call any function. One that returns false or null has recorded a fault. An address
// on a device takes pointer arithmetic, but the host cannot follow it.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/device_memory.hpp"
#include "runtime/device_weights.hpp"
#include "runtime/fault.hpp"
#include "runtime/kernel_form.hpp"

namespace plait::runtime {

enum class Api : uint8_t { Cuda, Hip, OpenCl };

struct Traits {
  char name[256];
  char architecture[64];  ///< "sm_90" or "gfx942"; empty for OpenCL.
  char binary_kind[512];  ///< Devices that agree on this load each other's binaries.
  int64_t memory_bytes;
  int units;
  int parameter_bytes;  ///< For one kernel.
  int shared_bytes;     ///< For one group.
  int group_threads;    ///< The most in one group.
  int subgroup;         ///< 1 if there are no shuffles.
  bool has_f64;
  bool has_wide_atomics;
  bool builds_in_parallel;
  bool is_only_a_processor;  ///< A simulator says that it is every kind of device.
};

/// Kernels take tensors that start at a multiple of this.
inline constexpr uintptr_t kDeviceAlignment = 16;

struct Queue;     ///< Does what it is given, in order.
struct Module;    ///< Kernels that were compiled together.
struct Function;  ///< One of them.
struct Recording;

struct Kernel : KernelForm {
  const char* name;
  const char* text;
};

struct Dispatch {
  const Kernel* kernel;
  Function* function;
  int64_t groups;
  const int64_t* args;  ///< One for each parameter.
};

class Device {
 public:
  const Traits& traits() const { return traits_; }
  MemoryPool& pool() { return pool_; }
  DeviceWeights& weights() { return weights_; }
  /// For the odd transfer outside a run.
  Queue* common_queue() const { return common_queue_; }

  /// At least one byte, aligned to 256.
  virtual void* allocate(int64_t bytes) = 0;
  /// Nothing may still be using it. This, like all that only frees, leaves alone a CUDA graph that
  /// another library is capturing, since a garbage collector may call it at any time.
  virtual void release(void* memory) = 0;

  virtual Queue* open_queue() = 0;
  /// Waits for it first.
  virtual void close_queue(Queue* queue) = 0;
  /// These three move at least one byte. The host's memory is in use until the queue has finished.
  virtual bool write(Queue* queue, void* to, const void* from, int64_t bytes) = 0;
  virtual bool read(Queue* queue, void* to, const void* from, int64_t bytes) = 0;
  virtual bool copy(Queue* queue, void* to, const void* from, int64_t bytes) = 0;
  virtual bool finish(Queue* queue) = 0;
  /// Waits for all that other libraries in this process have asked of the device.
  virtual bool finish_others() { return true; }

  virtual Module* build(const char* text, std::span<const char* const> options) = 0;
  /// The vendor's compiled form, which `load` takes with the same options and needs no compiler
  /// for.
  virtual bool binary_of(Module* module, List<char>& binary) = 0;
  virtual Module* load(std::span<const char> binary, std::span<const char* const> options) = 0;
  /// Its functions go with it.
  virtual void unload(Module* module) = 0;
  virtual Function* find(Module* module, const Kernel& kernel) = 0;
  virtual bool launch(Queue* queue, const Dispatch& dispatch) = 0;
  /// Launches, and waits.
  virtual bool time(Queue* queue, const Dispatch& dispatch, double& seconds);

  /// Whether a chain of launches can be recorded, and then replayed for the price of one.
  virtual bool records() const { return false; }
  virtual Recording* record(std::span<const Dispatch>) { return nullptr; }
  /// Gives one of its launches other arguments.
  virtual bool amend(Recording*, int64_t /*position*/, const Dispatch&) { return false; }
  virtual bool replay(Queue*, Recording*) { return false; }
  virtual void discard(Recording*) {}

 protected:
  Device() = default;
  ~Device() = default;

  bool out_of_memory(int64_t bytes) const;

  Traits traits_{};
  Queue* common_queue_ = nullptr;

 private:
  MemoryPool pool_{*this};
  DeviceWeights weights_{*this};
};

/// How many devices there are. If none, a fault says why.
int count_devices(Api api);
/// Describes a device without starting it up, which takes time and some of its memory.
bool describe_device(Api api, int ordinal, Traits& traits);
Device* open_device(Api api, int ordinal);
/// Whether the compiler is installed too, for a vendor that has devices.
bool has_compiler(Api api);

/// A vendor's side of those four. Its calls never overlap, and it is given only ordinals that it
/// has counted.
struct Vendor {
  const char* name;
  int (*count)();
  bool (*describe)(int ordinal, Traits& traits);
  Device* (*open)(int ordinal);
  bool (*load_compiler)();
};
extern const Vendor kCuda;
extern const Vendor kHip;
extern const Vendor kOpenCl;

inline constexpr int kMostDevices = 64;

}  // namespace plait::runtime
