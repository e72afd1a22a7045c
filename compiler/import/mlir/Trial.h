//===- Trial.h - Try what may crash in a copy of the process --------------===//
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <optional>
#include <string>

namespace pliant::text {

/// The outcome, in memory that both processes see.
struct Trial {
  /// Ends the child at once.
  [[noreturn]] void fail(llvm::StringRef why);

  bool passed = false;
  std::array<char, 400> reason = {};
};

/// Returns nothing if `attempt` returns true. Otherwise returns the reason that it failed with, or
/// `otherwise` if it gave none, crashed, or took far more time or memory than `inputSize` needs.
std::optional<std::string> tryInChild(size_t inputSize, llvm::StringRef otherwise,
                                      llvm::function_ref<bool(Trial &)> attempt);

} // namespace pliant::text
