#include "plait/interrupt.hpp"

#include <ctime>
#include <utility>

#include "base/deep_stack.hpp"
#include "base/fork.hpp"

namespace plait {
namespace {

constexpr int64_t kNanosecondsBetweenChecks = 50'000'000;

thread_local Interruptible* innermost = nullptr;

/// As of the system's last tick, which takes only a few loads.
int64_t rough_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

Interruptible::Interruptible(void (*check)())
    : check_(check), outer_(std::exchange(innermost, this)) {}

Interruptible::~Interruptible() { innermost = outer_; }

bool Interruptible::has_fired() noexcept {
  Interruptible* const self = innermost;
  if (self == nullptr) return false;
  if (self->thrown_) return true;
  if (rough_nanoseconds() < self->due_) return false;
  if (self->due_ != 0) {
    const AllowForks allowed;
    innermost = nullptr;  // The check may itself run a program.
    try {
      run_on_own_stack(self->check_);
    } catch (...) {
      self->thrown_ = std::current_exception();
    }
    innermost = self;
  }
  self->due_ = rough_nanoseconds() + kNanosecondsBetweenChecks;
  return self->thrown_ != nullptr;
}

void Interruptible::poll() {
  if (has_fired()) std::rethrow_exception(innermost->thrown_);
}

}  // namespace plait
