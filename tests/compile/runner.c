/* Runs the compiled model that it is linked with, on three threads. All numbers are i64, and a
   string is its length and then its bytes.

   In:  the weights' count, and each as a string;
        the inputs' count, and for each its type, its shape as a string
        and its elements as another; the outputs' count, and the size of each one's elements.
   Out: for each output, its shape and its elements, as strings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/abi.h"

void plait_main(plait_call* call);

typedef struct {
  void* data;
  int64_t bytes;
} string;

typedef struct {
  int64_t element_bytes;
  string shape, elements;
} output;

static string allocate(int64_t bytes) { return (string){plait_pages_allocate(bytes), bytes}; }

static int64_t read_number(void) {
  int64_t number = 0;
  if (fread(&number, sizeof number, 1, stdin) != 1) abort();
  return number;
}

static string read_string(void) {
  const string text = allocate(read_number());
  if (fread(text.data, 1, text.bytes, stdin) != (size_t)text.bytes) abort();
  return text;
}

static void write_string(string text) {
  fwrite(&text.bytes, sizeof text.bytes, 1, stdout);
  fwrite(text.data, 1, text.bytes, stdout);
}

static void* allocate_output(void* outputs, int64_t number, const int64_t* shape, int64_t rank) {
  output* out = (output*)outputs + number;
  out->shape = allocate(rank * sizeof *shape);
  memcpy(out->shape.data, shape, out->shape.bytes);
  int64_t bytes = out->element_bytes;
  for (int64_t axis = 0; axis < rank; ++axis) bytes *= shape[axis];
  out->elements = allocate(bytes);
  return out->elements.data;
}

int main(void) {
  const int64_t weight_count = read_number();
  const void** weights = calloc(weight_count, sizeof *weights);
  for (int64_t i = 0; i < weight_count; ++i) weights[i] = read_string().data;
  const int64_t input_count = read_number();
  plait_argument* inputs = calloc(input_count, sizeof *inputs);
  for (int64_t i = 0; i < input_count; ++i) {
    const int64_t dtype = read_number();
    const string shape = read_string();
    inputs[i] = (plait_argument){read_string().data, shape.data, shape.bytes / 8, dtype};
  }
  const int64_t output_count = read_number();
  output* outputs = calloc(output_count, sizeof *outputs);
  for (int64_t i = 0; i < output_count; ++i) outputs[i].element_bytes = read_number();

  plait_call call = {.inputs = inputs,
                     .weights = weights,
                     .pool = plait_pool_create(3),
                     .arena = plait_arena_create(),
                     .allocate_output = allocate_output,
                     .user = outputs};
  plait_main(&call);
  for (int64_t i = 0; call.status == PLAIT_OK && i < output_count; ++i) {
    write_string(outputs[i].shape);
    write_string(outputs[i].elements);
  }
  return call.status;
}
