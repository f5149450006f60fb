/* What generated code and the runtime know of each other. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct plait_pool plait_pool;     /* Threads that run kernels. */
typedef struct plait_arena plait_arena;   /* Memory for temporaries, kept from run to run. */
typedef struct plait_worker plait_worker; /* One thread's part in one launch. */
typedef struct plait_lane plait_lane;     /* One run's share of a GPU. */

typedef struct plait_argument {
  const void* data; /* Row-major. */
  const int64_t* shape;
  int32_t rank;
  int32_t dtype; /* ONNX's number for it. */
} plait_argument;

typedef enum plait_status {
  PLAIT_OK = 0,
  PLAIT_CHECK_FAILED = 1,
  PLAIT_OUT_OF_MEMORY = 2,
  PLAIT_CANCELLED = 3,
  PLAIT_DEVICE_FAILED = 4,
} plait_status;

/* One run of a program. The caller zeroes it, then fills in everything above `status`. */
typedef struct plait_call {
  const plait_argument* inputs;
  const void* const* weights;
  plait_pool* pool;
  plait_arena* arena;
  /* Returns memory for an output, even an empty one, or null if there is none. */
  void* (*allocate_output)(void* user, int64_t output, const int64_t* shape, int64_t rank);
  /* Optional. Told an output's shape as soon as that is known. If it returns 0, the run fails. */
  int32_t (*expect_output)(void* user, int64_t output, const int64_t* shape, int64_t rank);
  /* Optional. Called after each launch that succeeds, with the arguments that it was given. */
  void (*after_launch)(void* user, int64_t kernel, const int64_t* args);
  void* user;
  /* Optional. Once it is not zero, the run stops at its next launch. */
  const int32_t* cancel;
  /* For a GPU, in place of the pool and the arena. All tensors are then in its memory. */
  plait_lane* lane;
  /* Optional, for a GPU. The time that each launch takes is added to its entry. */
  double* seconds;
  /* Optional, for a CPU. Kernels add the terms of their guarded sums to the first of two counts,
     and those that took the plain form to the second. */
  int64_t* tally;

  int32_t status; /* A plait_status. The first failure stands. */
  int64_t check;  /* Which check failed, and the two values that it reported. */
  int64_t found;
  int64_t limit; /* For PLAIT_OUT_OF_MEMORY, `found` is the number of bytes, where known. */

  const void* ahead; /* As `plait_rt_read_ahead` was last told. */
  int64_t ahead_bytes;
} plait_call;

/* A program's entry point. */
typedef void (*plait_host_function)(plait_call* call);
/* Each argument takes one 64-bit slot, in its low bytes. */
typedef void (*plait_kernel)(const int64_t* args, plait_worker* worker, int64_t worker_index);

/* For host functions. */
int64_t plait_rt_input_dtype(plait_call* call, int64_t input);
int64_t plait_rt_input_rank(plait_call* call, int64_t input);
int64_t plait_rt_input_size(plait_call* call, int64_t input, int64_t axis);
const void* plait_rt_input(plait_call* call, int64_t input);
const void* plait_rt_weight(plait_call* call, int64_t weight);
/* One more than the highest worker index. */
int64_t plait_rt_workers(plait_call* call);
/* Memory, aligned to 64 bytes (on a GPU, 256), that stays in place until the run ends. Sets the
   status if there is none. */
void* plait_rt_reserve(plait_call* call, int64_t bytes);
/* These two set the status if the call refuses the output, or has no memory for it. */
void plait_rt_expect(plait_call* call, int64_t output, const int64_t* shape, int64_t rank);
void* plait_rt_output(plait_call* call, int64_t output, const int64_t* shape, int64_t rank);
/* Whether an output is the very memory of the input that it starts as a copy of. It may be all
   that a loop does, so like a launch it asks whether to stop, and sets the status. */
int64_t plait_rt_is_same(plait_call* call, const void* output, const void* input);
/* Comes before an update of such an output. A GPU's kernels run on after a failed check, with 0 for
   the index, so if the two are the same this waits to learn of one. */
void plait_rt_await_checks(plait_call* call, const void* output, const void* input);
int64_t plait_rt_status(plait_call* call);
/* Whether the call has an `after_launch`. */
int64_t plait_rt_is_watched(plait_call* call);
/* An element that a kernel has written. It waits for a GPU, and gives 0 if a kernel has failed. */
int64_t plait_rt_read(plait_call* call, const int64_t* elements, int64_t position);
/* Names memory that a later kernel will read, for threads to prefetch while they wait. */
int64_t plait_rt_read_ahead(plait_call* call, const void* memory, int64_t bytes);
/* Runs `function` on as many workers as `tasks` can use, waits for them, and returns the status.
   With no tasks, nothing runs. */
int64_t plait_rt_launch(plait_call* call, int64_t kernel, plait_kernel function,
                        const int64_t* args, int64_t tasks);
/* Queues a launch for the GPU, and returns the status so far. With no groups, nothing runs. */
int64_t plait_rt_enqueue(plait_call* call, int64_t kernel, const int64_t* args, int64_t groups,
                         int64_t reach);
/* Queues a copy within the GPU's memory. */
void plait_rt_copy(plait_call* call, void* to, const void* from, int64_t bytes);
/* Reports a failed check. */
void plait_rt_fail(plait_call* call, int64_t check, int64_t found, int64_t limit);

/* For kernels. */
/* The next task for this worker, or -1. A worker's tasks mostly follow one another, and a given
   worker starts at the same fraction of every launch, where its cache is likely to be warm. */
int64_t plait_rt_next_task(plait_worker* worker);
void plait_rt_worker_fail(plait_worker* worker, int64_t check, int64_t found, int64_t limit);
/* Adds to the call's tally, if it keeps one. Returns 0. */
int64_t plait_rt_worker_tally(plait_worker* worker, int64_t guarded, int64_t plain);

/* For whoever loads a program. */
/* The threads that this process can keep busy, by its affinity and its cgroup's quota. */
int32_t plait_available_threads(void);
/* The caller of a launch counts as one of the threads. Null if out of memory. */
plait_pool* plait_pool_create(int32_t threads);
void plait_pool_destroy(plait_pool* pool);
plait_arena* plait_arena_create(void);
/* Ends a run's use of the arena, so that the next run reuses its memory. */
void plait_arena_reset(plait_arena* arena);
void plait_arena_destroy(plait_arena* arena);
/* Zeroed memory straight from the system, on huge pages if it is large. Null if there is none. */
void* plait_pages_allocate(int64_t bytes);
void plait_pages_free(void* pages, int64_t bytes);

#ifdef __cplusplus
}
#endif
