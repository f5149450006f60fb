// One vendor's GPUs, as its documentation describes them, at their least forgiving.
//
// Nothing runs until something waits for it, and then only what the documented order obliges to.
// The host cannot follow a device's addresses, which are never reused; fresh memory holds NaNs and
// ends at a guard page. Each broken rule is an error, and is also noted for the test to find.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "gpu/emulation/emulation.hpp"

namespace plait::mocks {

/// The numbers are the same for both vendors.
enum Code : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kCaptureUnsupported = 900,
};

struct Refusal {
  int code;
  std::string broken_rule;  ///< Empty if the caller is not at fault.
};
void require(bool holds, Code code, const std::string& rule);

struct Model {
  std::string name;
  std::string architecture;
  int subgroup;
  int units;
  int shared_bytes;
};

/// What a compiler's mock puts before the emulation's image.
struct ImageHeader {
  char magic[8] = "mock";
  char architecture[64] = "";
};

struct Object {
  virtual ~Object() = default;
  int device = 0;
};

struct Stream;
/// The first so many operations of a stream.
struct Mark {
  std::shared_ptr<Stream> stream;
  int64_t count = 0;
};

struct Stream : Object, std::enable_shared_from_this<Stream> {
  static constexpr const char* kKind = "stream";
  struct Operation {
    std::vector<Mark> after;
    std::function<void()> action;
  };
  bool is_blocking = true;
  std::deque<Operation> pending;
  int64_t done = 0;

  Mark end() { return {shared_from_this(), done + std::ssize(pending)}; }
};

struct Event : Object {
  static constexpr const char* kKind = "event";
  Mark mark;
  double seconds = 0;
};

struct Function : Object {
  static constexpr const char* kKind = "function";
  const emulation::Kernel* kernel = nullptr;
  unsigned most_dynamic_bytes = 0;
};

struct Module : Object {
  static constexpr const char* kKind = "module";
  /// Null for what a vendor's real compiler has made, which can be loaded but not run.
  std::unique_ptr<emulation::Module> code;
  std::vector<void*> functions;
};

/// With its arguments copied, as a driver does when it is called.
struct Launch {
  void* function;
  unsigned groups, threads, shared_bytes;
  std::vector<int64_t> args;
};

class Machine {
 public:
  Machine(bool is_nvidia, std::vector<Model> models);

  /// Serves a call of the vendor's interface, or fails it as a test has asked.
  int serve(const char* function, const std::function<void()>& work);

  void start() { is_started_ = true; }
  int device_count() const;
  const Model& model(int device) const;
  /// This thread's contexts, or its one HIP device.
  std::vector<int>& contexts();
  int current();

  template <class T>
  void* add(std::shared_ptr<T> object) {
    object->device = current();
    ++counters[T::kKind];
    void* handle = reinterpret_cast<void*>(next_handle_ += 16);
    objects_[handle] = std::move(object);
    return handle;
  }

  /// It must be of the current device.
  template <class T>
  std::shared_ptr<T> get(void* handle) {
    std::shared_ptr<T> object = find<T>(handle);
    require(object->device == current(), kInvalidContext,
            std::string("a ") + T::kKind + " is used with another device current");
    return object;
  }

  template <class T>
  void remove(void* handle) {
    get<T>(handle);
    --counters[T::kKind];
    objects_.erase(handle);
  }

  void* allocate(size_t bytes);
  void free(void* address);
  /// The host's memory behind a range of the device's.
  char* resolve(const void* address, size_t bytes);

  /// Null is the default stream, and so is 1 for NVIDIA.
  std::shared_ptr<Stream> stream(void* handle);
  void enqueue(void* stream, std::function<void()> action, std::vector<Mark> after = {});
  void wait(const Mark& mark);
  void wait_for_device();

  void* load(const void* image);
  void* function(void* module, const char* name);
  void unload(void* module);
  Launch prepare(void* function, const unsigned (&grid)[3], const unsigned (&block)[3],
                 unsigned shared_bytes, void** params, void** extra);
  void run(const Launch& launch);

  /// What a test reads and sets, under `mutex`.
  std::recursive_mutex mutex;
  /// Calls by the function's name; live objects by their kind; "bytes" in use; and a few more.
  std::map<std::string, int64_t> counters;
  struct Injection {
    int calls_to_spare;
    int code;
  };
  std::map<std::string, Injection> injections;
  std::string broken_rules;

 private:
  struct Allocation {
    int device;
    size_t bytes;
    std::shared_ptr<char> memory;
  };

  template <class T>
  std::shared_ptr<T> find(void* handle) const {
    const auto found = objects_.find(handle);
    auto object = found == objects_.end() ? nullptr : std::dynamic_pointer_cast<T>(found->second);
    require(object != nullptr, kInvalidHandle, std::string("there is no such ") + T::kKind);
    return object;
  }
  std::vector<Mark> ends_of_streams(bool only_blocking);

  bool is_nvidia_;
  std::vector<Model> models_;
  bool is_started_ = false;
  uintptr_t next_handle_ = 0x1000;
  std::map<void*, std::shared_ptr<Object>> objects_;
  std::vector<std::shared_ptr<Stream>> default_streams_;
  uintptr_t next_address_;
  std::map<uintptr_t, Allocation> allocations_;
};

Machine& nvidia();
Machine& amd();

/// Exports a function with those types of parameters, which `result` knows as `args...`. Only a
/// lambda can name its parameters all at once, so the symbol is resolved to one when it is loaded.
#define PLAIT_ENTRY_POINT(symbol, result, ...)         \
  extern "C" int (*resolve_##symbol())(__VA_ARGS__) {  \
    return [](auto... args) -> int { return result; }; \
  }                                                    \
  extern "C" [[gnu::visibility("default"), gnu::ifunc("resolve_" #symbol)]] int symbol(__VA_ARGS__);

}  // namespace plait::mocks
