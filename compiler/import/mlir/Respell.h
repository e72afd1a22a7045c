//===- Respell.h - Text from other versions of MLIR -----------------------===//
// All keep every line where it is, so that messages point into the user's file.
//===----------------------------------------------------------------------===//
#pragma once

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace pliant::text {

/// Newer MLIR writes a hexadecimal `i1` constant with a byte for each element, where ours wants a
/// bit. Returns nothing if there is no such constant.
std::optional<std::string> packBooleans(llvm::StringRef text);

/// Until 2024 a `tensor.expand_shape` had no `output_shape`. Gives each such op an empty one, for
/// `completeOlderOps` to fill in. Returns nothing if there is none.
std::optional<std::string> addOutputShapes(llvm::StringRef text);

/// Rewrites the spellings of 2021, when `arith`, `func` and `cf` were the standard dialect.
/// Returns nothing for text of any other age.
std::optional<std::string> upgradeFrom2021(llvm::StringRef text);

} // namespace pliant::text
