/* What a library holds of its model. plait writes this as C, and links it with the kernels and the
 * runtime, all from one build: so unlike plait.h, it is free to change. */
#pragma once

#include "plait/plait.h"
#include "runtime/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PLAIT_LIST(T) \
  struct {            \
    const T* items;   \
    int32_t count;    \
  }
typedef const char* plait_text;

typedef struct plait_variant {
  plait_host_function entry;
  const char* binding; /* These two are tables: see runtime/model/tables.hpp. */
  const char* code;
  PLAIT_LIST(int64_t) weight_offsets;
  const plait_kernel_info* kernels;
} plait_variant;

/* What the kernels need of a GPU. */
typedef struct plait_gpu {
  /* Null for a CPU, whose library is thus linked without the vendors' code. */
  void* (*open)(void);
  const char* architecture;
  int32_t subgroup;
  int32_t group_threads;
  int32_t shared_bytes;
  uint8_t has_f64;
  uint8_t has_wide_atomics;
} plait_gpu;

typedef struct plait_part {
  int64_t offset;
  int64_t bytes;
  uint64_t checksum;
} plait_part;

typedef struct plait_side_file {
  const char* name; /* Null if the weights are inside. */
  PLAIT_LIST(plait_part) parts;
  /* Likewise, and such a library is thus linked without xxHash. */
  uint64_t (*checksum)(const char* bytes, int64_t size, int32_t threads);
} plait_side_file;

typedef struct plait_image {
  const plait_model* model;
  PLAIT_LIST(plait_text) extensions;
  const char* interface; /* Tables. */
  PLAIT_LIST(plait_variant) variants;
  const char* weights; /* Null if they are in `side_file`. */
  plait_side_file side_file;
  int64_t weights_bytes;
  plait_gpu gpu;
} plait_image;

extern const plait_image plait_own_image;

/* The members of the plait_model, and `plait_gpu.open`. */
const char* plait_own_error(void);
int32_t plait_own_create_context(int32_t threads, const char* folder, plait_context** context);
void plait_own_destroy_context(plait_context* context);
int32_t plait_own_run(plait_context* context, const plait_tensor* inputs, int32_t input_count,
                      plait_tensor* outputs, int32_t output_count);
int32_t plait_own_run_values(plait_context* context, const plait_value* inputs,
                             plait_value* outputs, const double** seconds);
int32_t plait_own_run_into(plait_context* context, const plait_tensor* inputs, int32_t input_count,
                           const plait_tensor* const* destinations, plait_tensor* outputs,
                           int32_t output_count);
int32_t plait_own_run_values_into(plait_context* context, const plait_value* inputs,
                                  const plait_tensor* const* destinations, plait_value* outputs,
                                  const double** seconds);
void plait_own_set_stop_check(plait_context* context, int32_t (*wants_stop)(void*), void* user);
void plait_own_set_allocator(plait_context* context, plait_allocator allocator, void* user);
const plait_kernel_info* plait_own_kernels(const plait_context* context);
void* plait_own_open_device(void);

/* The same for any number of threads. 0 means all that are available. */
uint64_t plait_own_checksum(const char* bytes, int64_t size, int32_t threads);

#ifdef __cplusplus
}
#endif
