/* Two models in one C program, which test_c_and_cpp.py builds. `shift` adds 1 to f32[n, 4], with
 * its weights in a side file, and `lookup` takes i64[n] ids from the table {10, 20}. */
#include <assert.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <dlpack/dlpack.h>

#include "lookup.h"
#include "shift.h"

/* Libraries that have been shipped rely on these. */
static_assert(sizeof(plait_port) == 40 && offsetof(plait_port, rank) == 20, "");
static_assert(sizeof(plait_value) == 24 && sizeof(plait_kernel_info) == 24, "");
static_assert(offsetof(plait_model, error) == 56 && offsetof(plait_model, kernels) == 104, "");

static _Alignas(64) float own[16 + 1];

static void* give(void* memory, int32_t output, const DLTensor* tensor) {
  assert(output == 0 && tensor->shape[0] == 2);
  return memory;
}

static void is_refused(plait_context* context, DLTensor input, const char* reason) {
  const plait_model* model = plait_get_shift();
  DLTensor output;
  assert(model->run(context, &input, 1, &output, 1) == PLAIT_BAD_INPUT);
  if (strstr(model->error(), reason) == NULL) puts(model->error());
}

int main(void) {
  const plait_model *shift = plait_get_shift(), *lookup = plait_get_lookup();
  assert(shift->version == PLAIT_ABI_VERSION && shift->input_count == 1);
  const plait_port* port = &shift->inputs[0];
  assert(strcmp(port->size_names[0], "n") == 0 && port->shape[0] == -1 && port->shape[1] == 4);

  plait_context *shifting, *looking;
  assert(chdir("/") == 0);
  assert(shift->create_context(-1, NULL, &shifting) == PLAIT_BAD_INPUT && shifting == NULL);
  assert(shift->create_context(2, NULL, &shifting) == PLAIT_SUCCESS);
  assert(lookup->create_context(0, NULL, &looking) == PLAIT_SUCCESS);

  int64_t ids[] = {1, 0}, count = 2;
  DLTensor input = plait_tensor_for(&lookup->inputs[0], ids, &count), output;
  assert(lookup->run(looking, &input, 1, &output, 1) == PLAIT_SUCCESS);
  assert(output.ndim == 1 && output.dtype.code == kDLFloat && ((float*)output.data)[0] == 20);

  /* Each output is the next run's input. */
  float x[9] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  int64_t shape[] = {2, 4}, strides[] = {4, 1};
  DLTensor good = plait_tensor_for(port, x, shape);
  good.strides = strides;
  good.byte_offset = sizeof(float);
  DLTensor state = good;
  for (int step = 0; step < 5; ++step)
    assert(shift->run(shifting, &state, 1, &state, 1) == PLAIT_SUCCESS);
  assert(((float*)state.data)[7] == 8 + 5);

  DLTensor bad = good;
  bad.strides = (int64_t[]){1, 2};
  is_refused(shifting, bad, "row-major");
  bad = good, bad.dtype.bits = 64;
  is_refused(shifting, bad, "input \"x\" must be f32[n, 4], but it is f64[2, 4]");
  bad = good, bad.shape = (int64_t[]){-2, 4};
  is_refused(shifting, bad, "f32[-2, 4]");
  bad = good, bad.ndim = 1;
  is_refused(shifting, bad, "f32[2]");
  bad = good, bad.data = NULL;
  is_refused(shifting, bad, "no data");
  bad = good, bad.device.device_type = kDLCUDA;
  is_refused(shifting, bad, "cannot read");
  assert(shift->run(shifting, NULL, 0, &output, 1) == PLAIT_BAD_INPUT);
  assert(shift->run(shifting, &good, 1, &output, 2) == PLAIT_BAD_INPUT);

  shift->set_allocator(shifting, give, own + 1);
  is_refused(shifting, good, "aligned");
  shift->set_allocator(shifting, give, NULL);
  assert(shift->run(shifting, &good, 1, &output, 1) == PLAIT_NO_MEMORY);
  shift->set_allocator(shifting, give, own);
  assert(shift->run(shifting, &good, 1, &output, 1) == PLAIT_SUCCESS);
  assert(output.data == own && own[0] == 2 && own[8] == 0);
  is_refused(shifting, output, "overlaps an input");

  shift->destroy_context(shifting);
  lookup->destroy_context(looking);
  puts("done");
}
