//===- WriteModule.h - Write a module's file ------------------------------===//
#pragma once

#include "compiler/support/Files.h"
#include "compiler/target/Target.h"
#include "runtime/abi/DeviceCode.h"
#include "runtime/abi/Signature.h"
#include "runtime/abi/State.h"

#include "llvm/Support/raw_ostream.h"

#include <functional>

namespace pliant {

struct LevelCode {
  Target target;
  std::string sharedObject;
};

struct ModuleContents {
  /// The name given to `--target`.
  std::string target;
  std::vector<FunctionSignature> functions;
  /// One for each function, or none if there is no state.
  std::vector<abi::Ties> ties;
  /// From the plainest to the best. All read the same weights.
  std::vector<LevelCode> levels;
  uint64_t weightBytes = 0;
  /// Writes exactly `weightBytes`. Not called if that is 0.
  std::function<void(llvm::raw_ostream &)> writeWeights;
  abi::DeviceCode deviceCode;
  std::string description = "[]";
};

/// Writes the format of runtime/abi/ModuleFormat.h, atomically.
void writeModule(const std::string &path, const ModuleContents &, const WhenWritten & = {});

} // namespace pliant
