/* `append` writes rows into a cache. test_c_and_cpp.py builds it. */
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "append.h"

enum { kRoom = 1024, kWidth = 64, kRow = 16, kPage = 4096 };

int main(void) {
  const plait_model* model = plait_get_append();
  plait_context* context;
  assert(model->version >= 3 && model->create_context(1, NULL, &context) == PLAIT_SUCCESS);

  /* Only the page of each head that has the row can be touched. */
  float(*cache)[kRoom][kWidth] =
      mmap(NULL, 2 * sizeof *cache, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int head = 0; head < 2; ++head)
    assert(mprotect(cache[head][kRow], kPage, PROT_READ | PROT_WRITE) == 0);

  const float rows[2][kWidth] = {{3}, {4}};
  int64_t at = kRow, batch = 1;
  int64_t cache_shape[] = {1, 2, kRoom, kWidth}, rows_shape[] = {1, 2, 1, kWidth};
  const plait_tensor inputs[] = {plait_tensor_for(&model->inputs[0], cache, cache_shape),
                                 plait_tensor_for(&model->inputs[1], rows, rows_shape),
                                 plait_tensor_for(&model->inputs[2], &at, &batch)};
  const plait_tensor* destinations[] = {&inputs[1]};
  plait_tensor present;
  assert(model->run_into(context, inputs, 3, destinations, &present, 1) == PLAIT_BAD_INPUT);
  assert(strstr(model->error(), "must be f32[1, 2, 1024, 64], but it is f32[1, 2, 1, 64]"));

  destinations[0] = &inputs[0];
  assert(model->run_into(context, inputs, 3, destinations, &present, 1) == PLAIT_SUCCESS);
  assert(present.data == cache && cache[0][kRow][0] == 3 && cache[1][kRow][0] == 4);
  model->destroy_context(context);
  puts("done");
}
