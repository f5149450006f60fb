#include "base/fork.hpp"

#include <pthread.h>

#include <utility>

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
  while (holder_.exchange(generation) == generation) holder_.wait(generation);
}

void Turn::unlock() {
  holder_ = 0;
  holder_.notify_one();
}

}  // namespace plait
