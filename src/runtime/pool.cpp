// A pool of threads whose launches cost a few cache misses.
//
// Each thread has a seat: one cache line with its state, its job and its share of the tasks. The
// launcher, in seat 0, deals out the shares and offers the job to the other seats. Everyone works
// through their own share from the front, then through the others' from the back. So when the
// launcher runs out of tasks, all have been taken: it withdraws the offers that nobody accepted,
// and waits only for the threads that did. A thread that is asleep or has no core delays no one.
#include "runtime/pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <new>
#include <utility>

#include "runtime/clock.hpp"
#include "runtime/stop.hpp"

namespace plait::runtime {
namespace {

/// Two lines, because x86 prefetches them in pairs.
constexpr size_t kIsolated = 128;
constexpr size_t kStackBytes = size_t{16} << 20;
/// A waiting thread lets others have its core after the first, and sleeps after the second.
constexpr int64_t kYieldAfterNanoseconds = 50'000;
constexpr int64_t kSleepAfterNanoseconds = 700'000;
/// Tasks are taken in batches if a share would be longer, so its ends fit in half a word each.
constexpr int64_t kMostBatchesPerShare = 1024;

enum State : uint32_t { kIdle, kAsleep, kOffered, kRunning, kDismissed };

struct Job {
  plait_call* call;
  plait_kernel function;
  const int64_t* args;
  int64_t tasks;
  int64_t batch;  ///< Tasks in a batch.
  int32_t workers;
};

/// The batches in [front, back).
struct alignas(8) Share {
  uint32_t front;
  uint32_t back;
};

struct alignas(kIsolated) Seat {
  uint32_t state = kIdle;  ///< Also the futex on which the thread sleeps.
  Share share{};
  Job job{};  ///< Written before an offer, and read only by a thread that has accepted it.

  plait_pool* pool = nullptr;
  pthread_t thread{};
};

}  // namespace
}  // namespace plait::runtime

struct plait_pool {
  int32_t threads;
  plait::runtime::Seat* seats;

  /// The generation of the process whose launch holds the pool, or 0.
  alignas(plait::runtime::kIsolated) uint32_t holder = 0;
  uint32_t generation = 0;  ///< Of the process in which the threads were started.
  int32_t seated = 1;       ///< The seats below this have a thread.
};

struct plait_worker {
  plait_call* call;
  int64_t next;  ///< The tasks in [next, end) are this worker's alone.
  int64_t end;

  plait::runtime::Seat* seats;
  int32_t workers;  ///< 0 if it works alone.
  int32_t index;
  int32_t emptied;  ///< How many shares, from its own onwards, it has seen run out.
  int64_t* stamps;  ///< In a rehearsal, it notes here when it asks for each batch.
};

namespace plait::runtime {
namespace {

/// Counts forks, which leave the child with a pool's memory but none of its threads.
uint32_t process_generation = 1;

void watch_for_forks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { ++process_generation; }); });
}

// Waiting.

uint32_t state_of(const Seat& seat) { return __atomic_load_n(&seat.state, __ATOMIC_ACQUIRE); }

bool change_state(Seat& seat, uint32_t from, uint32_t to) {
  return __atomic_compare_exchange_n(&seat.state, &from, to, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE);
}

/// Sets the state of a seat whose thread is idle or asleep, and sees that the thread notices.
void tell(Seat& seat, State state) {
  if (__atomic_exchange_n(&seat.state, state, __ATOMIC_ACQ_REL) == kAsleep) {
    syscall(SYS_futex, &seat.state, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
  }
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Fetches the start of a thread's part of a later kernel's weights into its cache, a little at a
/// time, so that memory has work while the thread waits.
class ReadAhead {
 public:
  /// If the weights are those of the last job, it goes on from where it was.
  void aim(const Job& job, int32_t index) {
    const auto* const weights = static_cast<const char*>(job.call->ahead);
    if (std::exchange(weights_, weights) == weights) return;
    const int64_t part = job.call->ahead_bytes / job.workers;
    next_ = weights + part * index;
    end_ = next_ + std::min(part, kMostBytes);
  }

  /// Whether there was any left.
  bool step() {
    if (next_ >= end_) return false;
    for (int line = 0; line < kLinesInAStep; ++line, next_ += kLineBytes)
      __builtin_prefetch(next_, 0, /*into L2=*/2);
    return true;
  }

 private:
  static constexpr int64_t kMostBytes = 512 << 10;
  static constexpr int kLineBytes = 64;
  /// With more, the thread is late to see that its wait is over.
  static constexpr int kLinesInAStep = 4;

  const char* weights_ = nullptr;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

/// Whether the seat left `state` before `patience` nanoseconds had passed.
bool spin_while(const Seat& seat, State state, int64_t patience, ReadAhead& ahead) {
  constexpr int kPollsPerClockReading = 64;
  int64_t start = 0;
  for (;;) {
    for (int poll = 0; poll < kPollsPerClockReading; ++poll) {
      if (state_of(seat) != state) return true;
      if (!ahead.step()) relax();
    }
    const int64_t now = nanoseconds();
    if (start == 0) start = now;
    if (now - start > patience) return false;
    if (now - start > kYieldAfterNanoseconds) sched_yield();
  }
}

void sleep_until_told(Seat& seat) {
  if (!change_state(seat, kIdle, kAsleep)) return;
  while (state_of(seat) == kAsleep) {
    syscall(SYS_futex, &seat.state, FUTEX_WAIT_PRIVATE, kAsleep, nullptr, nullptr, 0);
  }
}

// Working.

/// A batch from one end of a share, or -1.
int64_t take_batch(Share& share, bool from_front) {
  Share seen{};
  __atomic_load(&share, &seen, __ATOMIC_RELAXED);
  while (seen.front < seen.back) {
    Share rest = from_front ? Share{seen.front + 1, seen.back} : Share{seen.front, seen.back - 1};
    if (__atomic_compare_exchange(&share, &seen, &rest, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
      return from_front ? seen.front : rest.back;
    }
  }
  return -1;
}

int32_t owner_of_share(const plait_worker& worker) {
  const int32_t owner = worker.index + worker.emptied;
  return owner < worker.workers ? owner : owner - worker.workers;
}

bool refill(plait_worker& worker) {
  if (worker.stamps != nullptr) *worker.stamps++ = nanoseconds();
  for (; worker.emptied < worker.workers; ++worker.emptied) {
    const int32_t owner = owner_of_share(worker);
    const int64_t batch = take_batch(worker.seats[owner].share, owner == worker.index);
    if (batch < 0) continue;
    const Job& job = worker.seats[worker.index].job;
    worker.next = batch * job.batch;
    worker.end = worker.next + std::min(job.batch, job.tasks - worker.next);
    return true;
  }
  return false;
}

void work(Seat* seats, int32_t index) {
  const Job& job = seats[index].job;
  plait_worker worker{.call = job.call, .seats = seats, .workers = job.workers, .index = index};
  job.function(job.args, &worker, index);
}

void* serve(void* argument) {
  Seat& seat = *static_cast<Seat*>(argument);
  Seat* const seats = seat.pool->seats;
  ReadAhead ahead;
  for (;;) {
    if (!spin_while(seat, kIdle, kSleepAfterNanoseconds, ahead)) sleep_until_told(seat);
    if (change_state(seat, kOffered, kRunning)) {
      const auto index = static_cast<int32_t>(&seat - seats);
      work(seats, index);
      ahead.aim(seat.job, index);
      __atomic_store_n(&seat.state, kIdle, __ATOMIC_RELEASE);
    } else if (state_of(seat) == kDismissed) {
      return nullptr;
    }
  }
}

// Launching.

bool start_thread(Seat& seat) {
  // The application's signals are for its own threads, but faults go where they happen.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  seat.state = kIdle;
  const bool started = pthread_create(&seat.thread, &attributes, serve, &seat) == 0;
  pthread_attr_destroy(&attributes);

  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return started;
}

/// How many of the first `wanted` seats have a thread, once the missing ones have been started.
int32_t fill_seats(plait_pool& pool, int32_t wanted) {
  if (pool.generation != process_generation) {
    pool.generation = process_generation;
    pool.seated = 1;
  }
  while (pool.seated < wanted && start_thread(pool.seats[pool.seated])) ++pool.seated;
  return std::min(pool.seated, wanted);
}

/// A launch that was under way in the parent of this process does not hold the pool here.
bool try_to_hold(plait_pool& pool) {
  return __atomic_exchange_n(&pool.holder, process_generation, __ATOMIC_ACQUIRE) !=
         process_generation;
}

void deal(Seat* seats, Job job) {
  job.batch = (job.tasks - 1) / (job.workers * kMostBatchesPerShare) + 1;
  const int64_t batches = (job.tasks - 1) / job.batch + 1;
  uint32_t front = 0;
  for (int32_t i = 0; i < job.workers; ++i) {
    const auto back = static_cast<uint32_t>((batches * (i + 1) + job.workers - 1) / job.workers);
    seats[i].share = {front, back};
    seats[i].job = job;
    front = back;
  }
}

/// Each `launch` returns false, having run nothing, if it cannot share the job.
bool launch(plait_pool& pool, Job job) {
  if (!try_to_hold(pool)) return false;
  job.workers = fill_seats(pool, job.workers);
  Seat* const seats = pool.seats;
  deal(seats, job);
  for (int32_t i = 1; i < job.workers; ++i) tell(seats[i], kOffered);
  work(seats, 0);
  ReadAhead ahead;
  ahead.aim(job, 0);
  for (int32_t i = 1; i < job.workers; ++i) {
    if (state_of(seats[i]) == kOffered && change_state(seats[i], kOffered, kIdle)) continue;
    spin_while(seats[i], kRunning, INT64_MAX, ahead);
  }
  __atomic_store_n(&pool.holder, 0, __ATOMIC_RELEASE);
  return true;
}

/// For a launch that leaves the pool's own to other runs. Null if out of memory.
Seat* spare_seats(const Job& job) {
  auto* const seats = static_cast<Seat*>(std::aligned_alloc(kIsolated, job.workers * sizeof(Seat)));
  if (seats == nullptr) return nullptr;
  for (int32_t i = 0; i < job.workers; ++i) new (&seats[i]) Seat;
  deal(seats, job);
  return seats;
}

bool launch(const Loan& loan, const Job& job) {
  Seat* const seats = spare_seats(job);
  if (seats == nullptr) return false;
  const auto take_seat = [](void* all, size_t index) {
    work(static_cast<Seat*>(all), static_cast<int32_t>(index));
  };
  loan.spread(job.workers, take_seat, seats);
  std::free(seats);
  return true;
}

// Rehearsing.

struct Understudy {
  plait_worker worker;
  int64_t busy_until;
  uint32_t first_batch;
  int64_t stamps[kMostBatchesPerShare + 2];
};

/// When the last worker would finish, if each took a batch as soon as it was free.
int64_t replay(Understudy* all, int32_t workers) {
  for (;;) {
    Understudy& next = *std::ranges::min_element(all, all + workers, {}, &Understudy::busy_until);
    if (!refill(next.worker))
      return std::ranges::max_element(all, all + workers, {}, &Understudy::busy_until)->busy_until;
    const Understudy& owner = all[owner_of_share(next.worker)];
    const int64_t* stamp =
        &owner.stamps[next.worker.next / next.worker.seats->job.batch - owner.first_batch];
    // A thief also has to compute what consecutive tasks share, as a share's first task does.
    const int64_t least = &owner == &next ? 0 : owner.stamps[1] - owner.stamps[0];
    next.busy_until += std::max(stamp[1] - stamp[0], least);
  }
}

bool launch(Rehearsal& rehearsal, const Job& job) {
  const int64_t start = nanoseconds();
  Seat* const seats = spare_seats(job);
  auto* const all = static_cast<Understudy*>(std::calloc(job.workers, sizeof(Understudy)));
  const bool has_room = seats != nullptr && all != nullptr;
  if (has_room) {
    for (int32_t i = 0; i < job.workers; ++i) {
      all[i].worker = {.seats = seats, .workers = job.workers, .index = i};
      all[i].first_batch = seats[i].share.front;
      // All have the first worker's scratch, which is then in the cache as each one's own would be.
      plait_worker one{.call = job.call, .seats = &seats[i], .workers = 1, .stamps = all[i].stamps};
      job.function(job.args, &one, 0);
    }
    deal(seats, job);
    const int64_t together = replay(all, job.workers);
    rehearsal.saved_nanoseconds += nanoseconds() - start - together;
  }
  std::free(all);
  std::free(seats);
  return has_room;
}

thread_local const Loan* current_loan = nullptr;
thread_local Rehearsal* current_rehearsal = nullptr;

bool share(const Job& job) {
  if (current_rehearsal != nullptr) return launch(*current_rehearsal, job);
  return current_loan != nullptr ? launch(*current_loan, job) : launch(*job.call->pool, job);
}

}  // namespace

int32_t thread_count(const plait_pool* pool) { return pool == nullptr ? 1 : pool->threads; }

void run_tasks(plait_call* call, plait_kernel function, const int64_t* args, int64_t tasks) {
  const auto workers = static_cast<int32_t>(std::min<int64_t>(thread_count(call->pool), tasks));
  const Job job{call, function, args, tasks, /*batch=*/0, workers};
  if (workers > 1 && share(job)) return;
  plait_worker alone{.call = call, .end = tasks};
  function(args, &alone, 0);
}

Loan::Loan(Spread spread, const void* lender)
    : spread_(spread), lender_(lender), outer_(std::exchange(current_loan, this)) {}

Loan::~Loan() { current_loan = outer_; }

Rehearsal::Rehearsal() : outer_(std::exchange(current_rehearsal, this)) {}

Rehearsal::~Rehearsal() { current_rehearsal = outer_; }

extern "C" {

int64_t plait_rt_next_task(plait_worker* worker) {
  if (worker->next == worker->end && !refill(*worker)) return -1;
  return StopCheck::stops(*worker->call) ? -1 : worker->next++;
}

void plait_rt_worker_fail(plait_worker* worker, int64_t check, int64_t found, int64_t limit) {
  plait_rt_fail(worker->call, check, found, limit);
}

int64_t plait_rt_worker_tally(plait_worker* worker, int64_t guarded, int64_t plain) {
  if (int64_t* tally = worker->call->tally) {
    __atomic_fetch_add(&tally[0], guarded, __ATOMIC_RELAXED);
    __atomic_fetch_add(&tally[1], plain, __ATOMIC_RELAXED);
  }
  return 0;
}

plait_pool* plait_pool_create(int32_t threads) {
  constexpr int32_t kMostThreads = UINT32_MAX / kMostBatchesPerShare;
  threads = std::clamp(threads, 1, kMostThreads);
  watch_for_forks();
  void* memory = std::aligned_alloc(kIsolated, sizeof(plait_pool) + threads * sizeof(Seat));
  if (memory == nullptr) return nullptr;
  auto* pool = new (memory) plait_pool{.threads = threads};
  pool->seats = reinterpret_cast<Seat*>(pool + 1);
  for (int32_t i = 0; i < threads; ++i) new (&pool->seats[i]) Seat{.pool = pool};
  return pool;
}

void plait_pool_destroy(plait_pool* pool) {
  if (pool == nullptr) return;
  if (pool->generation == process_generation) {
    for (int32_t i = 1; i < pool->seated; ++i) tell(pool->seats[i], kDismissed);
    for (int32_t i = 1; i < pool->seated; ++i) pthread_join(pool->seats[i].thread, nullptr);
  }
  std::free(pool);
}

}  // extern "C"
}  // namespace plait::runtime
