// A fork copies every lock as it is, but only the thread that forks. These keep the child from
// finding one held by a thread that it lacks.
#pragma once

#include <atomic>
#include <cstdint>

namespace plait {

/// Starts at 1, and is one higher in a child than in its parent.
uint32_t fork_generation();

/// While one exists, a fork by any other thread waits. They may nest.
class DelayForks {
 public:
  DelayForks();
  DelayForks(const DelayForks&) = delete;
  DelayForks& operator=(const DelayForks&) = delete;
  ~DelayForks();
};

/// Lifts this thread's delays for a call into the user's code, which may wait for one who forks.
class AllowForks {
 public:
  AllowForks();
  AllowForks(const AllowForks&) = delete;
  AllowForks& operator=(const AllowForks&) = delete;
  ~AllowForks();

 private:
  int delays_;
};

/// A mutex that a child finds free. It orders work, and must not be what keeps data whole.
class Turn {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<uint32_t> holder_ = 0;  ///< A generation, or 0.
};

}  // namespace plait
