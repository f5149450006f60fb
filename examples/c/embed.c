/* Sentence embeddings from C, with a BERT such as MiniLM that was compiled ahead of time:
 *
 *   plait compile minilm.onnx -o encoder.so
 *   cc -I. embed.c ./encoder.so -o embed
 *   ./embed "101 7592 2088 102" "101 1037 2936 6251 2084 2008 102"
 *
 * Each argument is one sentence's tokens, and each line of output is its mean state. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "encoder.h"

enum { kMostTokens = 512, kMostInputs = 3 };

static int embed(const plait_model* model, plait_context* context, const char* sentence) {
  int64_t ids[kMostTokens], ones[kMostTokens], zeros[kMostTokens] = {0};
  int64_t length = 0;
  for (char* end; length < kMostTokens; sentence = end, ++length) {
    ids[length] = strtol(sentence, &end, 10);
    ones[length] = 1;
    if (end == sentence) break;
  }

  const int64_t shape[] = {1, length};
  plait_tensor inputs[kMostInputs];
  int count = 0;
  for (; count < model->input_count && count < kMostInputs; ++count) {
    const plait_port* port = &model->inputs[count];
    const int64_t* data = strcmp(port->name, "input_ids") == 0        ? ids
                          : strcmp(port->name, "attention_mask") == 0 ? ones
                                                                      : zeros;
    inputs[count] = plait_tensor_for(port, data, shape);
  }

  plait_tensor states; /* f32[1, length, width], which the context owns. */
  const int result = model->run(context, inputs, count, &states, 1);
  if (result != PLAIT_SUCCESS) return result;

  const int64_t width = states.shape[2];
  for (int64_t column = 0; column < width; ++column) {
    double sum = 0;
    for (int64_t row = 0; row < length; ++row) sum += ((float*)states.data)[row * width + column];
    printf("%.7g%c", sum / (double)length, column + 1 < width ? ' ' : '\n');
  }
  fflush(stdout);
  return PLAIT_SUCCESS;
}

int main(int argc, char** argv) {
  const plait_model* model = plait_get_encoder();
  plait_context* context;
  int result = model->create_context(0, NULL, &context);
  for (int n = 1; n < argc && result == PLAIT_SUCCESS; ++n) result = embed(model, context, argv[n]);
  if (result != PLAIT_SUCCESS) fprintf(stderr, "embed: %s\n", model->error());
  model->destroy_context(context);
  return result;
}
