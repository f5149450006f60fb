// Calling runtime::run with plait's own arrays, from any number of threads.
#pragma once

#include <array>
#include <atomic>
#include <functional>

#include "driver/program/call.hpp"
#include "plait/guest.hpp"
#include "plait/limits.hpp"
#include "runtime/model/run.hpp"

namespace plait::driver {

struct RunHooks {
  /// The host's memory for an output, in place of memory that the output would own.
  Allocate allocate;
  /// The addresses in `args` are for Executable::read.
  std::function<void(int launch, const int64_t* args)> after_launch;
  /// If it is given, this gets each kernel's part in the run.
  std::vector<KernelProfile>* profile = nullptr;
};

class Runner {
 public:
  /// The parameters must outlive it.
  Runner(const Parameters& parameters, int threads);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  struct Served {
    std::vector<Value> outputs;
    int variant;
  };
  /// Nothing if the call is valid, and none of the variants serves it.
  std::optional<Served> run(std::span<runtime::Variant* const> variants, const Call& call,
                            const Destinations& destinations = {},
                            const RunHooks& hooks = {}) const;

  int64_t runs() const;
  void set_runs(int64_t runs);
  void set_salt(uint64_t salt) const;

 private:
  struct Arenas;
  class Borrowed;

  const Parameters& parameters_;
  std::shared_ptr<plait_pool> pool_;
  mutable runtime::Randomness randomness_;
  /// Those that no run is using.
  mutable std::array<std::atomic<Arenas*>, 16> idle_{};
};

}  // namespace plait::driver
