//===- BytecodeOutline.h - What bytecode says before any op is read -------===//
// MLIR's reader tells none of this, and takes the properties of an op that it
// does not know for something else. So we look before it does.
//===----------------------------------------------------------------------===//
#pragma once

#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace pliant::text {

inline constexpr llvm::StringLiteral kBytecodeMagic = "ML\xEFR";

struct BytecodeOutline {
  /// Throws an error if `file` is cut short, or its tables are damaged.
  explicit BytecodeOutline(llvm::StringRef file);

  /// Of the format. If that is newer than MLIR's here, no ops are listed.
  uint64_t version = 0;
  /// Such as "MLIR22.1.0" or "StableHLO_v1.9.3".
  std::string producer;
  /// The names of the ops that were written in encodings of their own.
  std::vector<std::string> encodedOps;
};

} // namespace pliant::text
