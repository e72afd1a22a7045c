//===- Digest.cpp - A fast hash of many bytes -----------------------------===//

#include "runtime/support/Digest.h"

#define XXH_INLINE_ALL
#include <xxhash/xxhash.h>

uint64_t pliant::runtime::digestOf(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}
