/* Where an allocator may put the outputs of `pair`, which are -x and x + x. test_c_and_cpp.py
 * builds it. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "pair.h"

static _Alignas(64) float memory[64];

static void* give(void* starts, int32_t output, const plait_tensor* tensor) {
  return memory + ((int*)starts)[output];
}

static int32_t run(plait_context* context, int64_t count, int first, int second) {
  const plait_model* model = plait_get_pair();
  const float x[32] = {3};
  int starts[] = {first, second};
  plait_tensor input = plait_tensor_for(&model->inputs[0], x, &count), outputs[2];
  model->set_allocator(context, give, starts);
  return model->run(context, &input, 1, outputs, 2);
}

int main(void) {
  const plait_model* model = plait_get_pair();
  plait_context* context;
  assert(model->create_context(1, NULL, &context) == PLAIT_SUCCESS);
  assert(run(context, 1, 0, 0) == PLAIT_BAD_INPUT);
  assert(strstr(model->error(), "overlaps that for output") != NULL);
  assert(run(context, 17, 0, 16) == PLAIT_BAD_INPUT);
  assert(run(context, 17, 16, 0) == PLAIT_BAD_INPUT);
  assert(run(context, 0, 0, 0) == PLAIT_SUCCESS);
  assert(run(context, 16, 0, 16) == PLAIT_SUCCESS && memory[0] == -3 && memory[16] == 6);
  model->destroy_context(context);
  puts("done");
}
