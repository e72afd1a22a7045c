//===- WriteModule.h - Write a module's file ------------------------------===//
#pragma once

#include "compiler/target/Target.h"
#include "runtime/abi/DeviceCode.h"
#include "runtime/abi/Signature.h"

#include "llvm/Support/raw_ostream.h"

#include <functional>

namespace pliant {

struct ModuleContents {
  std::vector<FunctionSignature> functions;
  std::string sharedObject;
  uint64_t weightBytes = 0;
  /// Writes exactly `weightBytes`. Not called if that is 0.
  std::function<void(llvm::raw_ostream &)> writeWeights;
  abi::DeviceCode deviceCode;
  std::string description = "[]";
};

/// Writes the format of runtime/abi/ModuleFormat.h, atomically.
void writeModule(const std::string &path, const Target &, const ModuleContents &);

} // namespace pliant
