//===- Value.cpp - Any text or .npy file gives a value or a CompileError --===//

#include "compiler/support/Error.h"
#include "tools/pliant/Npy.h"
#include "tools/pliant/Values.h"

#include "llvm/ADT/StringExtras.h"

using namespace pliant;

/// A value may rightly name a file, or ask for more memory than the fuzzer has.
static bool isCostly(llvm::StringRef text) {
  return text.contains('@') || llvm::any_of(llvm::split(text, ';'), [](llvm::StringRef item) {
           return llvm::count_if(item.split('=').first, llvm::isDigit) > 7;
         });
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  const llvm::StringRef text(data, size);
  const ValueSignature port{
      .dtype = static_cast<DType>(size % kDTypes.size()), .isSequence = true, .isOptional = true};
  try {
    cli::Datum datum;
    if (text.starts_with("\x93"))
      datum.arrays = {cli::parseNpy(text, port.dtype)};
    else if (!isCostly(text))
      datum = cli::parseValue(text, port);
    cli::printValue(datum);
  } catch (const CompileError &) {
    return 0;
  }
  return 0;
}
