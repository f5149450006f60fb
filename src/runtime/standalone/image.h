/* What a library knows of its model. plait writes these tables as C, and links them with the
 * kernels and with this folder's code, all from one build: so unlike plait.h, they are free to
 * change. Text from the model is already quoted, and messages are as whole as they can be. */
#pragma once

#include "plait/plait.h"
#include "runtime/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct plait_type {
  const char* name; /* Null if no type has this number. */
  uint8_t code;
  uint8_t bits;
} plait_type;

typedef struct plait_place {
  int32_t parameter; /* -1 for none. */
  int32_t element;
  int32_t axis;
} plait_place;

/* One thing that a variant assumes of a call. They are tested in order. */
typedef struct plait_term {
  enum {
    PLAIT_TERM_FORM,     /* The parameter has this `form`, with `number` tensors. */
    PLAIT_TERM_RANK,     /* The tensor has `number` axes. */
    PLAIT_TERM_SIZE,     /* The axis has the size `number`. */
    PLAIT_TERM_EQUAL,    /* The axis has the size of `other`. */
    PLAIT_TERM_ELEMENTS, /* The tensor holds these `number` bytes. */
  } kind;
  plait_place place;
  plait_place other;
  int32_t form;
  int64_t number;
  const char* bytes;
  const char* text;
} plait_term;

typedef struct plait_check {
  const char* message; /* It may hold "{found}" and "{limit}". */
  uint8_t is_about_sizes;
  uint8_t is_guard;
} plait_check;

/* A symbol of a variant, for messages. */
typedef struct plait_size {
  const char* name;
  plait_place place;
} plait_size;

/* How one of the model's outputs is made of the next `tensors` outputs of the graph. */
typedef struct plait_result {
  int32_t form;
  int32_t tensors;
  uint8_t is_packed; /* Then they are all the elements, and their shapes as i64[length, rank]. */
} plait_result;

typedef struct plait_graph_output {
  int32_t result;
  int32_t element_type;
  uint8_t is_shapes;
} plait_graph_output;

typedef struct plait_gpu_kernel {
  const char* name;
  const char* text;
  int32_t pointers;
  int32_t scalars;
  int32_t threads;
  int32_t dynamic_shared_bytes;
  uint8_t checks;
  uint8_t starts_early;
} plait_gpu_kernel;

#define PLAIT_LIST(T) \
  struct {            \
    const T* items;   \
    int32_t count;    \
  }
typedef const char* plait_text;

typedef struct plait_variant {
  plait_host_function entry;
  int64_t weights_offset;
  int64_t weights_bytes;
  PLAIT_LIST(plait_term) terms;
  PLAIT_LIST(plait_place) sources; /* Of the graph's inputs. None for the random state. */
  PLAIT_LIST(plait_graph_output) outputs;
  PLAIT_LIST(plait_result) results;
  PLAIT_LIST(plait_check) checks;
  PLAIT_LIST(plait_size) sizes;
  PLAIT_LIST(plait_kernel_info) kernels; /* With the null one at the end. */
  PLAIT_LIST(int32_t) kernel_of_launch;

  const char* prelude;
  PLAIT_LIST(plait_gpu_kernel) gpu_kernels;
  PLAIT_LIST(plait_text) options;
  PLAIT_LIST(int32_t) source_of_launch;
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
  PLAIT_LIST(plait_type) types;       /* By ONNX's numbers. */
  PLAIT_LIST(plait_text) input_names; /* And what each must be: "f32[batch, 3]". */
  PLAIT_LIST(plait_text) input_types;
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
void plait_own_set_stop_check(plait_context* context, int32_t (*wants_stop)(void*), void* user);
void plait_own_set_allocator(plait_context* context, plait_allocator allocator, void* user);
const plait_kernel_info* plait_own_kernels(const plait_context* context);
void* plait_own_open_device(void);

/* The same for any number of threads. 0 means all that are available. */
uint64_t plait_own_checksum(const char* bytes, int64_t size, int32_t threads);

#ifdef __cplusplus
}
#endif
