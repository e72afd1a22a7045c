//===- Npy.h - NumPy's file format ----------------------------------------===//
// NumPy has no name for bf16 and the narrow types, and saves them as raw bytes
// of the right width. So do we.
//===----------------------------------------------------------------------===//
#pragma once

#include "tools/pliant/Array.h"

#include "llvm/Support/raw_ostream.h"

namespace pliant::cli {

/// Either byte order, and C or Fortran order. Raw bytes are read as `expected`.
Array parseNpy(llvm::StringRef file, DType expected);

void writeNpy(llvm::raw_ostream &, const Array &);

} // namespace pliant::cli
