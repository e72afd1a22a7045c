//===- Reference.h - A kernel as plain loops ------------------------------===//
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/IR/Module.h"

namespace pliant::cpu {

/// As `generateKernel`, for a kernel of one stage.
llvm::Function *generateReference(mlir::func::FuncOp kernel, llvm::Module &module);

} // namespace pliant::cpu
