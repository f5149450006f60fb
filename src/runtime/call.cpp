// What a host function asks of the runtime in the course of one call.
#include "runtime/abi.h"
#include "runtime/arena.hpp"
#include "runtime/lane.hpp"
#include "runtime/pool.hpp"
#include "runtime/stop.hpp"

namespace {

/// Workers may race to fail. Only the winner writes the details, which are read after the launch.
void fail(plait_call* call, plait_status status, int64_t check, int64_t found, int64_t limit) {
  int32_t seen = PLAIT_OK;
  if (!__atomic_compare_exchange_n(&call->status, &seen, status, false, __ATOMIC_RELAXED,
                                   __ATOMIC_RELAXED)) {
    return;
  }
  call->check = check;
  call->found = found;
  call->limit = limit;
}

void poll_cancel(plait_call* call) {
  if (call->status == PLAIT_OK && plait::runtime::StopCheck::stops(*call)) return;
  if (call->cancel != nullptr && __atomic_load_n(call->cancel, __ATOMIC_RELAXED) != 0) {
    fail(call, PLAIT_CANCELLED, 0, 0, 0);
  }
}

}  // namespace

int64_t plait_rt_input_dtype(plait_call* call, int64_t input) { return call->inputs[input].dtype; }

int64_t plait_rt_input_rank(plait_call* call, int64_t input) { return call->inputs[input].rank; }

int64_t plait_rt_input_size(plait_call* call, int64_t input, int64_t axis) {
  return call->inputs[input].shape[axis];
}

const void* plait_rt_input(plait_call* call, int64_t input) { return call->inputs[input].data; }

const void* plait_rt_weight(plait_call* call, int64_t weight) { return call->weights[weight]; }

int64_t plait_rt_workers(plait_call* call) { return plait::runtime::thread_count(call->pool); }

void* plait_rt_reserve(plait_call* call, int64_t bytes) {
  if (call->lane != nullptr) return call->lane->reserve(*call, bytes);
  void* memory = plait::runtime::reserve(*call->arena, bytes);
  if (memory == nullptr) fail(call, PLAIT_OUT_OF_MEMORY, 0, bytes, 0);
  return memory;
}

void plait_rt_expect(plait_call* call, int64_t output, const int64_t* shape, int64_t rank) {
  if (call->expect_output != nullptr && call->expect_output(call->user, output, shape, rank) == 0)
    fail(call, PLAIT_OUT_OF_MEMORY, 0, 0, 0);
}

void* plait_rt_output(plait_call* call, int64_t output, const int64_t* shape, int64_t rank) {
  void* memory = call->allocate_output(call->user, output, shape, rank);
  if (memory == nullptr) fail(call, PLAIT_OUT_OF_MEMORY, 0, 0, 0);
  return memory;
}

int64_t plait_rt_is_same(plait_call* call, const void* output, const void* input) {
  poll_cancel(call);
  return output == input ? 1 : 0;
}

void plait_rt_await_checks(plait_call* call, const void* output, const void* input) {
  if (call->lane != nullptr && output == input) call->lane->await_checks(*call);
}

int64_t plait_rt_status(plait_call* call) { return call->status; }

int64_t plait_rt_is_watched(plait_call* call) {
  return call->after_launch != nullptr || call->seconds != nullptr ? 1 : 0;
}

int64_t plait_rt_read(plait_call* call, const int64_t* elements, int64_t position) {
  if (call->lane != nullptr) return call->lane->read(*call, elements + position);
  int64_t value = 0;
  __builtin_memcpy(&value, elements + position, sizeof(value));  // An input may be unaligned.
  return value;
}

int64_t plait_rt_read_ahead(plait_call* call, const void* memory, int64_t bytes) {
  call->ahead = memory;
  call->ahead_bytes = bytes;
  return 0;
}

int64_t plait_rt_launch(plait_call* call, int64_t kernel, plait_kernel function,
                        const int64_t* args, int64_t tasks) {
  poll_cancel(call);
  if (call->status == PLAIT_OK && tasks > 0) plait::runtime::run_tasks(call, function, args, tasks);
  if (call->status == PLAIT_OK && call->after_launch != nullptr) {
    call->after_launch(call->user, kernel, args);
  }
  return call->status;
}

int64_t plait_rt_enqueue(plait_call* call, int64_t kernel, const int64_t* args, int64_t groups,
                         int64_t reach) {
  poll_cancel(call);
  if (call->status == PLAIT_OK) call->lane->launch(*call, kernel, args, groups, reach);
  return call->status;
}

void plait_rt_copy(plait_call* call, void* to, const void* from, int64_t bytes) {
  call->lane->copy(*call, to, from, bytes);
}

void plait_rt_fail(plait_call* call, int64_t check, int64_t found, int64_t limit) {
  fail(call, PLAIT_CHECK_FAILED, check, found, limit);
}
