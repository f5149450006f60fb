#include "base/fork.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <utility>

#include "plait/interrupt.hpp"

namespace plait {
namespace {

/// Readers go before a waiting writer, since a thread that delays may wait for another that does.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
uint32_t generation = 1;
thread_local int delays = 0;

void before_fork() {
  if (delays == 0) pthread_rwlock_wrlock(&gate);
}

void in_parent() {
  if (delays == 0) pthread_rwlock_unlock(&gate);
}

void in_child() {
  ++generation;
  pthread_rwlock_init(&gate, nullptr);
  if (delays > 0) pthread_rwlock_rdlock(&gate);
}

[[gnu::constructor]] void watch_for_forks() { pthread_atfork(before_fork, in_parent, in_child); }

}  // namespace

uint32_t fork_generation() { return generation; }

DelayForks::DelayForks() {
  if (delays++ == 0) pthread_rwlock_rdlock(&gate);
}

DelayForks::~DelayForks() {
  if (--delays == 0) pthread_rwlock_unlock(&gate);
}

AllowForks::AllowForks() : delays_(std::exchange(delays, 0)) {
  if (delays_ > 0) pthread_rwlock_unlock(&gate);
}

AllowForks::~AllowForks() {
  if (delays_ > 0) pthread_rwlock_rdlock(&gate);
  delays = delays_;
}

void Turn::lock() {
  constexpr timespec kPatience{.tv_nsec = 20'000'000};  // std::atomic has no wait with a limit.
  while (holder_.exchange(generation) == generation) {
    syscall(SYS_futex, &holder_, FUTEX_WAIT_PRIVATE, generation, &kPatience, nullptr, 0);
    Interruptible::poll();
  }
}

void Turn::unlock() {
  holder_ = 0;
  syscall(SYS_futex, &holder_, FUTEX_WAKE_PRIVATE, INT32_MAX, nullptr, nullptr, 0);
}

}  // namespace plait
