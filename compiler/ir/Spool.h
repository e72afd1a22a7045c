//===- Spool.h - Derived weights that may not fit in memory ---------------===//
#pragma once

#include "compiler/ir/Weights.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/raw_ostream.h"

namespace pliant {

/// The `size` bytes that `write` gives. A large weight goes through a mapped file, not memory.
Bytes spooled(uint64_t size, llvm::function_ref<void(llvm::raw_ostream &)> write);

} // namespace pliant
