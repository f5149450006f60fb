#include "base/deep_stack.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <exception>
#include <new>
#include <utility>

#if defined(__SANITIZE_ADDRESS__)
#define PLAIT_TELLS_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define PLAIT_TELLS_ASAN
#endif
#endif
#ifdef PLAIT_TELLS_ASAN
#include <sanitizer/common_interface_defs.h>
#endif

namespace plait {
namespace {

/// Only the pages that are used take memory.
constexpr size_t kStackBytes = size_t{64} << 20;
constexpr size_t kGuardBytes = size_t{1} << 20;

/// A stack, and where the thread left it.
struct Side {
  ucontext_t context{};
  const void* bottom = nullptr;
  size_t bytes = 0;
};

// AddressSanitizer has to know which stack is in use.
#ifdef PLAIT_TELLS_ASAN
void depart(void** token, const Side& to) {
  __sanitizer_start_switch_fiber(token, to.bottom, to.bytes);
}
void arrive(void* token, Side& from) {
  __sanitizer_finish_switch_fiber(token, &from.bottom, &from.bytes);
}
#else
void depart(void** /*token*/, const Side& /*to*/) {}
void arrive(void* /*token*/, Side& /*from*/) {}
#endif

/// Returns when the thread comes back. Of `swapcontext`, AddressSanitizer would print a warning.
void cross(Side& from, Side& to) {
  void* token = nullptr;
  volatile bool has_left = false;
  getcontext(&from.context);
  if (has_left) return arrive(token, to);
  has_left = true;
  depart(&token, to);
  setcontext(&to.context);
}

/// Work for the other stack. An exception cannot unwind from there to here, so it is carried.
struct Errand {
  const std::function<void()>& work;
  std::exception_ptr thrown;

  void attempt() noexcept {
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
  }
  void conclude() const {
    if (thrown) std::rethrow_exception(thrown);
  }
};

class DeepStack;
/// Null while the thread is on its own stack.
thread_local DeepStack* in_use = nullptr;

class DeepStack {
 public:
  DeepStack()
      : memory_(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0)) {
    if (memory_ == MAP_FAILED) throw std::bad_alloc();
    mprotect(memory_, kGuardBytes, PROT_NONE);
    deep_.bottom = memory_;
    deep_.bytes = kStackBytes;
    getcontext(&deep_.context);
    deep_.context.uc_stack = {.ss_sp = memory_, .ss_size = kStackBytes};
    deep_.context.uc_link = &own_.context;
    makecontext(&deep_.context, start, 0);
  }
  DeepStack(const DeepStack&) = delete;
  DeepStack& operator=(const DeepStack&) = delete;
  ~DeepStack() { munmap(memory_, kStackBytes); }

  /// From the thread's own stack, where it does what is sent back meanwhile.
  void run(Errand& errand) {
    pending_ = &errand;
    while (true) {
      in_use = this;
      cross(own_, deep_);
      in_use = nullptr;
      if (pending_ == nullptr) return;
      take().attempt();
    }
  }

  /// From this stack.
  void send_back(Errand& errand) {
    pending_ = &errand;
    cross(deep_, own_);
  }

 private:
  [[gnu::no_sanitize_address]] static void start() {
    DeepStack& self = *in_use;
    arrive(nullptr, self.own_);
    self.take().attempt();
    depart(nullptr, self.own_);
  }

  Errand& take() { return *std::exchange(pending_, nullptr); }

  void* memory_;
  Side own_;
  Side deep_;
  Errand* pending_ = nullptr;
};

}  // namespace

void run_on_deep_stack(const std::function<void()>& work) {
  if (in_use != nullptr) return work();
  Errand errand{work};
  DeepStack().run(errand);
  errand.conclude();
}

void run_on_own_stack(const std::function<void()>& work) {
  if (in_use == nullptr) return work();
  Errand errand{work};
  in_use->send_back(errand);
  errand.conclude();
}

}  // namespace plait
