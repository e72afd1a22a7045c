//===- Text.h - A model's names as text -----------------------------------===//
#pragma once

#include "llvm/Support/JSON.h"

namespace pliant {

/// A model's names need not be UTF-8, but JSON must.
inline std::string asUtf8(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

} // namespace pliant
