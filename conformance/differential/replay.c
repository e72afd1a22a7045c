/* Calls a module's function where Python cannot, as under an emulator:
 *
 *   replay MODULE THREADS CALLS <inputs >results
 *
 * Each tensor is its sizes, as 64-bit integers, and then its elements. */

#include <pliant/runtime.h>

#include <stdio.h>
#include <stdlib.h>

enum { kMaxPorts = 256, kMaxRank = 32 };

static void require(int condition, const char *complaint) {
  if (!condition) {
    fprintf(stderr, "%s\n", complaint);
    exit(1);
  }
}

static void check(pliant_status status) { require(!status, pliant_status_message(status)); }

static size_t bytesIn(pliant_dtype dtype, size_t rank, const int64_t *sizes) {
  size_t bytes = pliant_dtype_bytes(dtype);
  for (size_t i = 0; i < rank; ++i)
    bytes *= sizes[i];
  return bytes;
}

/* The tensor borrows `*data`, which the caller frees after it. */
static pliant_value *readTensor(const pliant_port *port, void **data) {
  const size_t rank = pliant_port_rank(port);
  int64_t sizes[kMaxRank];
  require(fread(sizes, sizeof(int64_t), rank, stdin) == rank, "the input ends early");
  const size_t bytes = bytesIn(pliant_port_dtype(port), rank, sizes);
  *data = malloc(bytes + 1);
  require(*data && fread(*data, 1, bytes, stdin) == bytes, "the input ends early");

  pliant_value *tensor;
  const pliant_device cpu = {PLIANT_DEVICE_CPU, 0};
  check(pliant_tensor_wrap(pliant_port_dtype(port), rank, sizes, NULL, *data, cpu, &tensor));
  return tensor;
}

static void writeTensor(const pliant_value *tensor) {
  const size_t rank = pliant_tensor_rank(tensor);
  const int64_t *sizes = pliant_tensor_sizes(tensor);
  fwrite(sizes, sizeof(int64_t), rank, stdout);
  fwrite(pliant_tensor_data(tensor), 1, bytesIn(pliant_tensor_dtype(tensor), rank, sizes), stdout);
}

static void call(const pliant_function *function) {
  const size_t inputCount = pliant_function_input_count(function);
  const size_t outputCount = pliant_function_output_count(function);
  require(inputCount <= kMaxPorts && outputCount <= kMaxPorts, "too many inputs or outputs");
  void *data[kMaxPorts];
  pliant_value *inputs[kMaxPorts], *outputs[kMaxPorts];
  for (size_t i = 0; i < inputCount; ++i)
    inputs[i] = readTensor(pliant_function_input(function, i), &data[i]);

  check(pliant_call(function, NULL, inputs, inputCount, outputs, outputCount));

  for (size_t i = 0; i < outputCount; ++i) {
    writeTensor(outputs[i]);
    pliant_value_release(outputs[i]);
  }
  for (size_t i = 0; i < inputCount; ++i) {
    pliant_value_release(inputs[i]);
    free(data[i]);
  }
}

int main(int argc, char **argv) {
  require(argc == 4, "usage: replay MODULE THREADS CALLS");
  const pliant_load_options options = {.struct_size = sizeof(options),
                                       .threads = strtoul(argv[2], NULL, 10)};
  pliant_module *module;
  check(pliant_module_load(argv[1], &options, &module));
  for (long calls = strtol(argv[3], NULL, 10); calls > 0; --calls)
    call(pliant_module_function(module, 0));
  pliant_module_free(module);
  return 0;
}
