//===- Model.cpp - Any bytes give either valid IR or a CompileError -------===//

#include "compiler/driver/Compile.h"
#include "compiler/driver/ScratchDirectory.h"
#include "compiler/support/Error.h"

#include <fstream>

using namespace pliant;

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const ScratchDirectory directory;
  static const std::string model = directory.path("model");
  std::ofstream(model, std::ios::binary).write(data, size);
  try {
    compile(model, "-", {.emit = Phase::Core});
  } catch (const CompileError &) {
    return 0;
  }
  return 0;
}
