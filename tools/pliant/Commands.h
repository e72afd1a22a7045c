//===- Commands.h - What `pliant` can do ----------------------------------===//
// Each command returns whether it succeeded. What it throws is reported as an
// error in the first file.
//===----------------------------------------------------------------------===//
#pragma once

#include "tools/pliant/Options.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

namespace pliant::cli {

bool run(const Options &);
bool bench(const Options &);
bool check(const Options &);
bool inspect(const Options &);
bool showCache(const Options &);

/// Writes "FILE: SEVERITY: MESSAGE". The Python package reads this form.
inline void report(llvm::StringRef file, llvm::StringRef severity, llvm::StringRef message) {
  llvm::outs().flush();
  llvm::errs() << file << ": " << severity << ": " << message << "\n";
}

} // namespace pliant::cli
