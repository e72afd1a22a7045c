//===- Files.h - Read and write whole files -------------------------------===//
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <string>

namespace pliant {

/// The whole file. Throws an error that names it.
std::string readFile(const std::string &path);

/// Replaces `path` with what `write` writes, or throws and leaves it as it was. "-" is standard
/// output; that, a device and a pipe are written directly.
void writeAtomically(const std::string &path, llvm::function_ref<void(llvm::raw_ostream &)> write);

} // namespace pliant
