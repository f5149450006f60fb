#include "provider/threads.hpp"

#include <atomic>
#include <chrono>
#include <thread>

namespace plait::provider {
namespace {

/// Long enough for a sleeping thread to wake on a busy machine.
constexpr std::chrono::milliseconds kPatience(50);

/// ONNX Runtime does not say how many threads a session has, so see whether that many can meet.
bool has_threads(Ort::KernelContext context, int count) {
  using Clock = std::chrono::steady_clock;
  struct Meeting {
    std::atomic<int> absent;
    Clock::time_point deadline = Clock::now() + kPatience;
    std::atomic<bool> was_called_off = false;
  } meeting{count};
  const auto attend = [](void* user, size_t) {
    auto& [absent, deadline, was_called_off] = *static_cast<Meeting*>(user);
    for (--absent; absent > 0 && !was_called_off; std::this_thread::yield()) {
      if (Clock::now() > deadline) was_called_off = true;
    }
  };
  context.ParallelFor(attend, count, /*num_batch=*/0, &meeting);
  return !meeting.was_called_off;
}

}  // namespace

Spread Threads::for_run(Ort::KernelContext context) const {
  std::call_once(decided_, [&] {
    borrows_ = wanted_ == 0 || (has_company_ && session_spins_ && has_threads(context, wanted_));
  });
  if (!borrows_) return {};
  return [context](size_t count, void (*work)(void*, size_t), void* job) {
    context.ParallelFor(work, count, /*num_batch=*/0, job);
  };
}

}  // namespace plait::provider
