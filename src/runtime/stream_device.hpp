// What a CUDA device and a HIP device have in common, which is nearly everything.
//
// A queue is a stream of the kind that waits for the default stream. So whatever a caller has
// ordered before the default stream, as DLPack lets it, comes before plait's kernels.
#pragma once

#include "runtime/cuda_api.hpp"
#include "runtime/device.hpp"

namespace plait::runtime {

class StreamDevice : public Device {
 public:
  void* allocate(int64_t bytes) override;
  void release(void* memory) override;
  Queue* open_queue() override;
  void close_queue(Queue* queue) override;
  bool write(Queue* queue, void* to, const void* from, int64_t bytes) override;
  bool read(Queue* queue, void* to, const void* from, int64_t bytes) override;
  bool copy(Queue* queue, void* to, const void* from, int64_t bytes) override;
  bool finish(Queue* queue) override;
  bool finish_others() override;
  bool binary_of(Module* module, List<char>& binary) override;
  Module* load(std::span<const char> binary, std::span<const char* const> options) override;
  void unload(Module* module) override;
  Function* find(Module* module, const Kernel& kernel) override;
  bool launch(Queue* queue, const Dispatch& dispatch) override;
  bool time(Queue* queue, const Dispatch& dispatch, double& seconds) override;

  /// The vendor's numbers for what `describe` asks.
  struct Attributes {
    int units, shared_bytes, group_threads, subgroup;
  };
  /// All but the architecture and the kind of binary.
  static bool describe(const cuda::Driver& driver, const Attributes& attributes, int ordinal,
                       Traits& traits);
  /// Starts a driver, and counts its devices.
  static int count(const cuda::Driver& driver, const char* vendor);

 protected:
  explicit StreamDevice(const cuda::Driver& driver) : driver_(driver) {}
  ~StreamDevice() = default;

  /// Makes this the thread's device while it lasts, and then restores the caller's.
  class Current {
   public:
    explicit Current(StreamDevice& device) : device_(device), before_(device.enter()) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
      if (*this) device_.leave(before_);
    }
    explicit operator bool() const { return before_ >= 0; }

   private:
    StreamDevice& device_;
    int before_;
  };
  /// Likewise, for freeing. Any other call during a capture must fail, or the captured graph would
  /// silently lack plait's work.
  class Freeing : public Current {
   public:
    explicit Freeing(StreamDevice& device) : Current(device), driver_(device.driver_) {
      driver_.exchange_capture_mode(&mode_);
    }
    ~Freeing() { driver_.exchange_capture_mode(&mode_); }

   private:
    const cuda::Driver& driver_;
    int mode_ = cuda::kRelaxedCapture;
  };
  /// What `leave` needs, or -1 after a fault.
  virtual int enter() = 0;
  virtual void leave(int before) = 0;
  virtual int64_t most_groups(const Kernel& kernel) const = 0;

  /// Where each argument of a launch is.
  struct Parameters {
    /// Both vendors allow a kernel 4 KiB of them.
    static constexpr int kMost = 512;
    void* addresses[kMost];
  };
  /// Fails if the launch is beyond the device's limits.
  bool prepare(const Dispatch& dispatch, Parameters& parameters) const;

  /// How a compiled program's image is fetched.
  struct Image {
    cuda::Result (*size)(void*, size_t*);
    cuda::Result (*bytes)(void*, char*);
  };
  Module* build_with(const cuda::Compiler& compiler, Image image, const char* text,
                     std::span<const char* const> options, const char* architecture_option);

  bool succeeded(cuda::Result result, const char* action) const;

  const cuda::Driver& driver_;
};

}  // namespace plait::runtime
