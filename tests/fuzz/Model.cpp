//===- Model.cpp - Any bytes give either valid IR or a CompileError -------===//

#include "compiler/driver/Compile.h"
#include "compiler/driver/ScratchDirectory.h"
#include "compiler/support/Error.h"

#include <fstream>
#include <pthread.h>

using namespace pliant;

// Its header comes with the sanitizers, and this file is also compiled without those.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __sanitizer_set_death_callback(void (*callback)());

/// The child that tries a file is there to crash, so libFuzzer must not save that as a finding.
extern "C" int LLVMFuzzerInitialize(int *, char ***) {
  return pthread_atfork(nullptr, nullptr, [] { __sanitizer_set_death_callback(nullptr); });
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const ScratchDirectory directory;
  static const std::string model = directory.path("model");
  std::ofstream(model, std::ios::binary).write(data, size);
  try {
    // The exporter has the model imported in its own way, so neither phase covers the other.
    for (const Phase phase : {Phase::Core, Phase::Linalg})
      compile(model, "-", {.emit = phase});
  } catch (const CompileError &) {
    return 0;
  }
  return 0;
}
