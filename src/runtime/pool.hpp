// The thread pool, as the rest of the runtime sees it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/abi.h"

namespace plait::runtime {

/// One more than the highest worker index. A null pool has only the calling thread.
int32_t thread_count(const plait_pool* pool);

/// Runs `function` on the call's pool until it has taken every one of `tasks`, which is positive.
void run_tasks(plait_call* call, plait_kernel function, const int64_t* args, int64_t tasks);

/// While it exists, this thread's launches go to another runtime's threads, and not to a pool's.
/// The pool still says how many workers there are.
class Loan {
 public:
  /// It is to call `work(job, n)` for each n below `count`, on any threads, and wait for them all.
  using Spread = void (*)(const void* lender, size_t count, void (*work)(void* job, size_t n),
                          void* job);

  Loan(Spread spread, const void* lender);
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  void spread(size_t count, void (*work)(void* job, size_t n), void* job) const {
    spread_(lender_, count, work, job);
  }

 private:
  Spread spread_;
  const void* lender_;
  const Loan* outer_;
};

/// While it exists, this thread runs all the tasks of its launches itself. From each task's time it
/// works out how long they would take if each of the pool's threads had a core.
class Rehearsal {
 public:
  Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal();

  /// How much sooner the launches so far would have ended.
  int64_t saved_nanoseconds = 0;

 private:
  Rehearsal* outer_;
};

}  // namespace plait::runtime
