#include "driver/program/runner.hpp"

#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "driver/program/exchange.hpp"
#include "runtime/model/tensors.hpp"
#include "runtime/stop.hpp"

namespace plait::driver {
namespace {

using runtime::Allocated;

/// Programs with the same number of threads share them, so that idle ones never spin against busy.
std::shared_ptr<plait_pool> pool_of(int threads) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<plait_pool>> pools;
  const DelayForks delay;
  const std::lock_guard lock(mutex);
  std::shared_ptr<plait_pool> pool = pools[threads].lock();
  if (pool != nullptr) return pool;
  plait_pool* made = plait_pool_create(threads);
  if (made == nullptr) fail<DeviceError>("out of memory for a pool of {} threads", threads);
  pool = {made, plait_pool_destroy};
  pools[threads] = pool;
  return pool;
}

/// What the runtime calls back into.
struct Callbacks {
  Exchange& exchange;
  const RunHooks& hooks;

  static void* allocate(void* user, int32_t output, const plait_tensor* tensor) {
    const auto& [exchange, hooks] = *static_cast<Callbacks*>(user);
    void* memory = nullptr;
    without_escape([&] {
      const auto dtype = static_cast<DType>(tensor->dtype.code);
      memory = hooks.allocate
                   ? exchange.borrow(hooks.allocate(output, dtype, runtime::shape_of(*tensor)))
                   : exchange.allocate(*tensor);
    });
    return memory;
  }

  static void after_launch(void* user, int64_t launch, const int64_t* args) {
    const RunHooks& hooks = static_cast<Callbacks*>(user)->hooks;
    without_escape([&] { hooks.after_launch(static_cast<int>(launch), args); });
  }
};

}  // namespace

struct Runner::Arenas {
  using Owned = std::unique_ptr<plait_arena, void (*)(plait_arena*)>;
  Owned temporaries{plait_arena_create(), plait_arena_destroy};
  Owned shelf{plait_arena_create(), plait_arena_destroy};
};

/// For the length of one run. It takes no lock, which a fork might leave held.
class Runner::Borrowed {
 public:
  explicit Borrowed(const Runner& runner) : runner_(runner) {
    for (std::atomic<Arenas*>& place : runner.idle_) {
      arenas_.reset(place.exchange(nullptr));
      if (arenas_ != nullptr) return;
    }
    arenas_ = std::make_unique<Arenas>();
    if (arenas_->temporaries == nullptr || arenas_->shelf == nullptr)
      fail<DeviceError>("out of memory for a run's temporaries");
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  ~Borrowed() {
    plait_arena_reset(arenas_->shelf.get());
    for (std::atomic<Arenas*>& place : runner_.idle_) {
      Arenas* empty = nullptr;
      if (!place.compare_exchange_strong(empty, arenas_.get())) continue;
      std::ignore = arenas_.release();
      return;
    }
  }

  runtime::Workspace workspace() const {
    return {runner_.pool_.get(), arenas_->temporaries.get(), {arenas_->shelf.get()}};
  }

 private:
  const Runner& runner_;
  std::unique_ptr<Arenas> arenas_;
};

Runner::Runner(const Parameters& parameters, int threads)
    : parameters_(parameters), pool_(pool_of(threads)) {}

Runner::~Runner() {
  for (const Arenas* arenas : idle_) delete arenas;
}

std::optional<Runner::Served> Runner::run(std::span<runtime::Variant* const> variants,
                                          const Call& call, const Destinations& destinations,
                                          const RunHooks& hooks) const {
  const runtime::Tables<runtime::Interface> interface = parameters_.interface();
  Exchange exchange(call, destinations, interface->outputs.count);
  Callbacks callbacks{exchange, hooks};
  const Borrowed borrowed(*this);
  runtime::Reply reply{exchange.outputs()};
  const runtime::StopCheck stop(is_interrupted, nullptr);
  const int32_t result =
      runtime::run(interface, variants, borrowed.workspace(),
                   {.inputs = exchange.inputs(),
                    .destinations = exchange.destinations(),
                    .allocator = Callbacks::allocate,
                    .allocated = hooks.allocate ? Allocated::Anywhere : Allocated::Apart,
                    .after_launch = hooks.after_launch ? Callbacks::after_launch : nullptr,
                    .user = &callbacks,
                    .randomness = &randomness_,
                    .profiles = hooks.profile != nullptr},
                   reply);
  if (result == PLAIT_NOT_COMPILED) return std::nullopt;
  require_success(result, runtime::last_fault);
  if (hooks.profile != nullptr) {
    hooks.profile->clear();
    for (int n = 0; n < variants[reply.variant]->code->kernels; ++n) {
      const auto& [runs, tally] = reply.counts[n];
      hooks.profile->push_back({reply.seconds[n], tally[0], tally[1], runs});
    }
  }
  return Served{exchange.results(), reply.variant};
}

int64_t Runner::runs() const { return std::atomic_ref(randomness_.runs); }

void Runner::set_runs(int64_t runs) { randomness_.runs = runs; }

void Runner::set_salt(uint64_t salt) const {
  std::atomic_ref(randomness_.salt) = static_cast<int64_t>(salt);
}

}  // namespace plait::driver
