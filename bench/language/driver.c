// llama.cpp behind a few plain functions, so that Python need not know its structs.
#include "llama.h"

#include <string.h>

enum { kContextLength = 2560, kBatchLength = 512 };

static void beQuiet(enum ggml_log_level level, const char *text, void *data) {
  if (level == GGML_LOG_LEVEL_ERROR)
    fputs(text, stderr);
  (void)data;
}

/// To Q8_0 or Q4_0, with the defaults of llama-quantize. Returns 0 on success.
int quantize(const char *source, const char *destination, int bits) {
  llama_log_set(beQuiet, NULL);
  llama_model_quantize_params options = llama_model_quantize_default_params();
  options.ftype = bits == 8 ? LLAMA_FTYPE_MOSTLY_Q8_0 : LLAMA_FTYPE_MOSTLY_Q4_0;
  return (int)llama_model_quantize(source, destination, &options);
}

/// Null on failure. The model lives as long as the process does.
struct llama_context *load(const char *path, int threads, bool flashAttention) {
  llama_log_set(beQuiet, NULL);
  llama_backend_init();
  // A mapped file would stay resident beside the weights that are repacked from it.
  struct llama_model_params loading = llama_model_default_params();
  loading.load_mode = LLAMA_LOAD_MODE_NONE;
  struct llama_model *model = llama_model_load_from_file(path, loading);
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = kContextLength;
  options.type_k = options.type_v = GGML_TYPE_F16;
  options.n_threads = options.n_threads_batch = threads;
  options.flash_attn_type =
      flashAttention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  return model ? llama_init_from_model(model, options) : NULL;
}

/// Puts `tokens` at the positions from `first` on, in the place of any that were there. The last
/// token's logits are computed, and all are if `logits` is there to take them. Returns 0 on
/// success.
int feed(struct llama_context *context, const llama_token *tokens, int first, int count,
         float *logits) {
  const size_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  llama_memory_seq_rm(llama_get_memory(context), 0, first, -1);
  struct llama_batch_ext *batch = llama_batch_ext_init(context);
  int status = 0;
  for (int start = 0; start < count && status == 0; start += kBatchLength) {
    const int end = start + kBatchLength < count ? start + kBatchLength : count;
    llama_batch_ext_clear(batch);
    for (int i = start; i < end; ++i) {
      const int index = llama_batch_ext_add_token(batch, 0, tokens[i]);
      const llama_pos position = first + i;
      llama_batch_ext_set_pos(batch, index, &position);
      llama_batch_ext_set_output_logits(batch, index, logits || i == count - 1);
    }
    status = llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch);
    llama_synchronize(context);
    for (int i = start; i < end && logits && status == 0; ++i)
      memcpy(logits + i * vocabulary, llama_get_logits_ith(context, i - start),
             vocabulary * sizeof(float));
  }
  llama_batch_ext_free(batch);
  return status;
}
