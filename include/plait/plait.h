/* The C interface of a model that plait has compiled to a library. See docs/deploy.md.
 *
 * Such a library exports two functions that return its plait_model: one with a name of its own,
 * which its header declares, and `plait_entry`, for dlsym. Everything else is reached through that
 * struct, so any number of models, from any releases of plait, can share a process.
 *
 * Nothing here will change. A later version may add members to the end of plait_model. */
#ifndef PLAIT_PLAIT_H
#define PLAIT_PLAIT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PLAIT_ABI_VERSION 4

/* DLPack's DLTensor: that very type if dlpack.h was included first, and otherwise its layout.
 * Elements are row-major without gaps, so `strides` is null or says just that. */
#ifdef DLPACK_DLPACK_H_
typedef DLTensor plait_tensor;
#else
typedef struct plait_tensor {
  void* data;
  struct {
    int32_t device_type;
    int32_t device_id;
  } device;
  int32_t ndim;
  struct {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
  } dtype;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
} plait_tensor;
#endif

/* DLPack's numbers for kinds of device, and for kinds of element. */
enum { PLAIT_CPU = 1, PLAIT_CUDA = 2, PLAIT_OPENCL = 4, PLAIT_HIP = 10 };
enum { PLAIT_INT = 0, PLAIT_UINT = 1, PLAIT_FLOAT = 2, PLAIT_BFLOAT = 4, PLAIT_BOOL = 6 };

/* What the functions of a model return. After a failure, `error` says more. */
enum {
  PLAIT_SUCCESS = 0,
  PLAIT_BAD_INPUT = 1,
  /* The call is valid, but would need the model compiled for it. */
  PLAIT_NOT_COMPILED = 2,
  PLAIT_NO_MEMORY = 3,
  /* The processor lacks instructions, or the GPU is missing or has failed. */
  PLAIT_BAD_DEVICE = 4,
  /* The file of weights that belongs beside the library is missing, or has other contents. */
  PLAIT_BAD_FILE = 5,
  /* The function given to `set_stop_check` has asked for it. */
  PLAIT_STOPPED = 6,
  /* An input was found bad, such as an index out of range, after the run had begun to write to
   * `destinations`. */
  PLAIT_PARTLY_WRITTEN = 7
};

/* An input or an output, as the model declares it. */
typedef struct plait_port {
  const char* name;
  int32_t element_type; /* ONNX's number for it. */
  uint8_t code;         /* And DLPack's. Types of less than 8 bits take a whole PLAIT_UINT byte. */
  uint8_t bits;
  uint8_t is_sequence;
  uint8_t is_optional;
  uint8_t has_default; /* Such inputs come last, and may be left out. */
  int32_t rank;        /* -1 if it is not known. */
  /* A size is -1 where only a call tells it, and then has a name; otherwise its name is null. */
  const int64_t* shape;
  const char* const* size_names;
} plait_port;

/* For models that take or give more than tensors. */
enum { PLAIT_TENSOR = 0, PLAIT_SEQUENCE = 1, PLAIT_ABSENT = 2 };
typedef struct plait_value {
  int32_t form;
  int32_t element_type; /* Of an output. It is ignored in an input. */
  int64_t count;        /* 1 for a tensor. */
  const plait_tensor* tensors;
} plait_value;

/* What the numbers of a classifier's output stand for: its elements are positions among the labels,
 * or else it has a column of scores for each. */
enum { PLAIT_UNLABELLED = 0, PLAIT_LABELLED_ELEMENTS = 1, PLAIT_LABELLED_COLUMNS = 2 };
typedef struct plait_labels {
  int32_t form;
  int64_t count;
  const char* const* strings; /* One of these two is null. */
  const int64_t* integers;
} plait_labels;

typedef struct plait_kernel_info {
  const char* name;
  const char* source;
  const char* const* origins; /* The nodes that it computes, and then null. */
} plait_kernel_info;

/* Memory for temporaries and outputs. One thread at a time may use a context. The contexts of a
 * library share its weights and its threads. */
typedef struct plait_context plait_context;

/* Returns memory for `tensor` on its device, aligned to 64 bytes, even if it is empty; or null. On
 * a GPU its size is rounded up to 4 bytes. A sequence may ask once for all its elements. A run
 * refuses memory that overlaps an input or another of its outputs. */
typedef void* (*plait_allocator)(void* user, int32_t output, const plait_tensor* tensor);

typedef struct plait_model {
  int32_t version;      /* The PLAIT_ABI_VERSION that it was compiled with. */
  const char* compiler; /* "plait 0.1.0" */
  const char* target;   /* "cpu:x86-64-v3" */
  int32_t device_type;
  int32_t device_id;
  int32_t input_count;
  int32_t output_count;
  const plait_port* inputs;
  const plait_port* outputs;

  /* Why the last function that failed on this thread did so. */
  const char* (*error)(void);

  /* 0 threads means all that the process is allowed. `folder` says where the file of weights is, if
   * the library has one and is not beside it; otherwise it is null. */
  int32_t (*create_context)(int32_t threads, const char* folder, plait_context** context);
  void (*destroy_context)(plait_context* context);

  /* Takes the first `input_count` inputs, and fills in all the outputs. These are on the host,
   * unless an input is on the model's GPU. They belong to the context, and last until its next run
   * has returned, so they can be that run's inputs. */
  int32_t (*run)(plait_context* context, const plait_tensor* inputs, int32_t input_count,
                 plait_tensor* outputs, int32_t output_count);
  /* Likewise, with a value for every input and output. Unless `seconds` is null, it is pointed at
   * the time that each kernel took. */
  int32_t (*run_values)(plait_context* context, const plait_value* inputs, plait_value* outputs,
                        const double** seconds);
  /* From now on, the elements of outputs go where the allocator says. Null undoes this. */
  void (*set_allocator)(plait_context* context, plait_allocator allocator, void* user);

  /* Those of the context's last run, in launch order, and then one whose name is null. */
  const plait_kernel_info* (*kernels)(const plait_context* context);

  /* Since version 2. From now on, the thread that makes a run calls `wants_stop` before each piece
   * of work, so it must be quick. Any answer but 0 ends the run with PLAIT_STOPPED. Null undoes
   * this. */
  void (*set_stop_check)(plait_context* context, int32_t (*wants_stop)(void* user), void* user);

  /* Since version 3. As `run` and `run_values`, but output n goes into `*destinations[n]`, unless
   * that pointer is null. A destination must have just the output's type and shape, or else the run
   * is refused before anything is written. It may be an input's own memory: a scatter into that
   * input then writes only what changes. No two destinations may overlap. */
  int32_t (*run_into)(plait_context* context, const plait_tensor* inputs, int32_t input_count,
                      const plait_tensor* const* destinations, plait_tensor* outputs,
                      int32_t output_count);
  int32_t (*run_values_into)(plait_context* context, const plait_value* inputs,
                             const plait_tensor* const* destinations, plait_value* outputs,
                             const double** seconds);

  /* Since version 4. One for each output. */
  const plait_labels* labels;
} plait_model;

typedef const plait_model* (*plait_entry_function)(void);

/* A tensor on the host, with the type and rank of `port`. It refers to `data` and `shape`. */
static inline plait_tensor plait_tensor_for(const plait_port* port, const void* data,
                                            const int64_t* shape) {
  plait_tensor tensor;
  tensor.data = (void*)data;
#if defined(__cplusplus) && defined(DLPACK_DLPACK_H_)
  tensor.device.device_type = kDLCPU;
#else
  tensor.device.device_type = 1;
#endif
  tensor.device.device_id = 0;
  tensor.ndim = port->rank;
  tensor.dtype.code = port->code;
  tensor.dtype.bits = port->bits;
  tensor.dtype.lanes = 1;
  tensor.shape = (int64_t*)shape;
  tensor.strides = 0;
  tensor.byte_offset = 0;
  return tensor;
}

#ifdef __cplusplus
}
#endif

#endif
