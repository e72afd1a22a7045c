//===- Messages.h - The text of a check -----------------------------------===//
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace pliant {

/// Fills in the `message` of a `pliant.check` as the runtime would, but with text for each value.
std::string fillInMessage(llvm::StringRef message, llvm::ArrayRef<std::string> values);

} // namespace pliant
