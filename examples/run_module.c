/* Runs a module from C, with only the runtime linked in:
 *
 *   pliant compile model.onnx -o model.pliant
 *   run_module model.pliant 5
 *
 * The module's first function must take and return f32 tensors. Each input is filled with
 * 0, 1, 2, ..., and each of its dynamic sizes is the second argument. */

#include <pliant/runtime.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMaxPorts = 16, kMaxRank = 8 };

static void require(int condition, const char *complaint) {
  if (!condition) {
    fprintf(stderr, "error: %s\n", complaint);
    exit(1);
  }
}

static void check(pliant_status status) { require(!status, pliant_status_message(status)); }

/* The tensor borrows `*data`, which the caller frees after it. */
static pliant_value *makeInput(const pliant_port *port, int64_t dynamicSize, float **data) {
  const size_t rank = pliant_port_rank(port);
  require(rank <= kMaxRank, "an input's rank is too high for this example");
  int64_t sizes[kMaxRank];
  size_t count = 1;
  for (size_t i = 0; i < rank; ++i) {
    sizes[i] = pliant_port_size(port, i) < 0 ? dynamicSize : pliant_port_size(port, i);
    count *= sizes[i];
  }
  *data = calloc(count, sizeof(float));
  require(*data || count == 0, "out of memory");
  for (size_t i = 0; i < count; ++i)
    (*data)[i] = (float)i;

  pliant_value *tensor;
  const pliant_device cpu = {PLIANT_DEVICE_CPU, 0};
  check(pliant_tensor_wrap(PLIANT_F32, rank, sizes, NULL, *data, cpu, &tensor));
  return tensor;
}

static void print(const pliant_value *tensor) {
  require(pliant_value_kind(tensor) == PLIANT_TENSOR && pliant_tensor_dtype(tensor) == PLIANT_F32,
          "an output is not an f32 tensor");
  int64_t count = 1;
  for (size_t i = 0; i < pliant_tensor_rank(tensor); ++i) {
    printf("%" PRId64 "x", pliant_tensor_sizes(tensor)[i]);
    count *= pliant_tensor_sizes(tensor)[i];
  }
  printf("f32=");
  const float *data = pliant_tensor_data(tensor);
  for (int64_t i = 0; i < count; ++i)
    printf(i == 0 ? "%g" : " %g", data[i]);
  printf("\n");
}

int main(int argc, char **argv) {
  require(argc == 3, "usage: run_module MODULE SIZE");
  pliant_module *module;
  check(pliant_module_load(argv[1], NULL, &module));
  const pliant_function *function = pliant_module_function(module, 0);
  require(function != NULL, "the module has no function");
  const size_t inputCount = pliant_function_input_count(function);
  const size_t outputCount = pliant_function_output_count(function);
  require(inputCount <= kMaxPorts && outputCount <= kMaxPorts, "too many inputs or outputs");

  float *data[kMaxPorts];
  pliant_value *inputs[kMaxPorts], *outputs[kMaxPorts];
  for (size_t i = 0; i < inputCount; ++i)
    inputs[i] = makeInput(pliant_function_input(function, i), strtol(argv[2], NULL, 10), &data[i]);

  check(pliant_call(function, NULL, inputs, inputCount, outputs, outputCount));

  for (size_t i = 0; i < outputCount; ++i) {
    print(outputs[i]);
    pliant_value_release(outputs[i]);
  }
  for (size_t i = 0; i < inputCount; ++i) {
    pliant_value_release(inputs[i]);
    free(data[i]);
  }
  pliant_module_free(module);
  return 0;
}
