//===- Host.h - The code that sizes, allocates and launches ---------------===//
#pragma once

#include "compiler/codegen/WeightLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/IR/Function.h"

namespace pliant {

/// Writes a public `function` as the body of `entry`, an `abi::Entry`. The launchers of its kernels
/// must be in the same module already.
void generateHost(mlir::func::FuncOp function, llvm::Function *entry, WeightLayout &weights,
                  bool tensorsAreOnDevice);

} // namespace pliant
