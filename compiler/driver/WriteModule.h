//===- WriteModule.h - Write a module's file ------------------------------===//
#pragma once

#include "compiler/codegen/Target.h"
#include "runtime/abi/DeviceCode.h"
#include "runtime/abi/Signature.h"

#include "llvm/ADT/STLFunctionalExtras.h"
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

/// Replaces `path` with what `write` writes, or throws and leaves it as it was. "-" is standard
/// output; that, a device and a pipe are written directly.
void writeAtomically(const std::string &path, llvm::function_ref<void(llvm::raw_ostream &)> write);

} // namespace pliant
