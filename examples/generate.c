/* Generates from a saved language model, with only the runtime linked in:
 *
 *   python -m pliant chat HuggingFaceTB/SmolLM2-135M-Instruct --save smol < /dev/null
 *   generate smol/model.pliant 8 504 3575 282 4649 314
 *
 * The arguments are the number of tokens to generate, and the ids of the prompt's tokens. It prints
 * the id of the likeliest token at each step. The model must be a decoder without an encoder. */

#include <pliant/runtime.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(int condition, const char *complaint) {
  if (!condition) {
    fprintf(stderr, "error: %s\n", complaint);
    exit(1);
  }
}

static void check(pliant_status status) { require(!status, pliant_status_message(status)); }

static void *allocate(size_t count, size_t size) {
  void *memory = calloc(count, size);
  require(memory != NULL, "out of memory");
  return memory;
}

static int64_t parse(const char *text) {
  char *end;
  const int64_t number = strtoll(text, &end, 10);
  require(*text && !*end && number >= 0 && number <= INT32_MAX, "an argument is not a count or id");
  return number;
}

/* One row of `length` elements, which the tensor borrows. */
static pliant_value *wrap(pliant_dtype dtype, size_t rank, int64_t length, void *data) {
  const int64_t sizes[] = {1, length};
  const pliant_device cpu = {PLIANT_DEVICE_CPU, 0};
  pliant_value *tensor;
  check(pliant_tensor_wrap(dtype, rank, sizes + 2 - rank, NULL, data, cpu, &tensor));
  return tensor;
}

/* A token, a position and a flag of the mask, for each place in the text. */
typedef struct {
  int64_t *tokens, *positions;
  uint8_t *mask;
} Text;

/* Gives the session the tokens from `begin` to `end`, and returns the likeliest next one. */
static int64_t predict(pliant_session *session, const pliant_function *model, Text text,
                       int64_t begin, int64_t end) {
  const size_t inputCount = pliant_function_input_count(model);
  const size_t outputCount = pliant_function_output_count(model);
  pliant_value **inputs = (pliant_value **)allocate(inputCount, sizeof *inputs);
  pliant_value **outputs = (pliant_value **)allocate(outputCount, sizeof *outputs);

  /* The other inputs are the cache. They stay NULL, so the session supplies them. */
  int64_t last = end - begin - 1;
  for (size_t i = 0; i < inputCount; ++i) {
    const char *name = pliant_port_name(pliant_function_input(model, i));
    if (strcmp(name, "input_ids") == 0)
      inputs[i] = wrap(PLIANT_I64, 2, end - begin, text.tokens + begin);
    else if (strcmp(name, "position_ids") == 0)
      inputs[i] = wrap(PLIANT_I64, 2, end - begin, text.positions + begin);
    else if (strcmp(name, "attention_mask") == 0)
      inputs[i] = wrap(PLIANT_BOOL, 2, end, text.mask);
    else if (strcmp(name, "logits_to_keep") == 0)
      inputs[i] = wrap(PLIANT_I64, 1, 1, &last);
  }
  check(pliant_session_call(session, model, NULL, inputs, inputCount, outputs, outputCount));

  const float *logits = pliant_tensor_data(outputs[0]);
  int64_t best = 0;
  for (int64_t token = 1; token < pliant_tensor_sizes(outputs[0])[2]; ++token)
    if (logits[token] > logits[best])
      best = token;

  pliant_value_release(outputs[0]);
  for (size_t i = 0; i < inputCount; ++i)
    pliant_value_release(inputs[i]);
  free((void *)inputs);
  free((void *)outputs);
  return best;
}

int main(int argc, char **argv) {
  require(argc > 3, "usage: generate MODULE COUNT TOKEN...");
  const int64_t prompt = argc - 3, total = prompt + parse(argv[2]);
  const Text text = {allocate(total, sizeof(int64_t)), allocate(total, sizeof(int64_t)),
                     allocate(total, 1)};
  for (int64_t i = 0; i < total; ++i) {
    text.tokens[i] = i < prompt ? parse(argv[3 + i]) : 0;
    text.positions[i] = i;
    text.mask[i] = 1;
  }

  pliant_module *module;
  check(pliant_module_load(argv[1], NULL, &module));
  require(pliant_module_function_count(module) == 1 && pliant_module_state_count(module) > 0,
          "the module is not a decoder that pliant.transformers has saved");
  pliant_session *session;
  check(pliant_session_create(module, &session));

  /* The first call takes the whole prompt, and each later one the token that the last has chosen.
   */
  for (int64_t begin = 0, end = prompt; end < total; begin = end++) {
    text.tokens[end] = predict(session, pliant_module_function(module, 0), text, begin, end);
    printf("%" PRId64 "\n", text.tokens[end]);
  }

  pliant_session_free(session);
  pliant_module_free(module);
  free(text.tokens);
  free(text.positions);
  free(text.mask);
  return 0;
}
