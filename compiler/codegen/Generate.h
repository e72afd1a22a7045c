//===- Generate.h - From planned kernels to LLVM IR -----------------------===//
#pragma once

#include "compiler/codegen/WeightLayout.h"
#include "compiler/ir/Program.h"
#include "compiler/target/Target.h"

#include "llvm/IR/Module.h"

namespace pliant {

namespace gpu {
class DeviceModule;
} // namespace gpu

/// Adds the entry points of `program`, and the kernels that they launch, to `module`. If there is a
/// `device`, those that can run on it go there, and the result says why the others cannot.
std::vector<std::string> generateCode(Program &program, const Target &target, WeightLayout &weights,
                                      llvm::Module &module, gpu::DeviceModule *device);

} // namespace pliant
