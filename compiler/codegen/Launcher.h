//===- Launcher.h - The function that the host calls to run a kernel ------===//
// It bears the kernel's name, and takes the call, the name of the model's node,
// the kernel's inputs and memory for its results.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/KernelEmitter.h"
#include "compiler/codegen/Services.h"

namespace pliant {

class Launcher : public KernelEmitter {
public:
  Launcher(mlir::func::FuncOp kernel, SizeAnalysis &sizes, llvm::Module &module);

  /// Ends the function, with the report for a profile. That counts the operations of contractions.
  /// The reference has none, and counts its sums of products.
  void finish(bool isReference);

  /// Calls a function of the call and of what is `capturedBy` the kernel.
  void callWithCaptures(llvm::Function *function);
  /// The same where the tensors are on a device, and `function` needs them on the host.
  void callWithTransfers(llvm::Function *function);

  Services services;
  Register origin;

private:
  void emitCheck(ir::CheckOp) override { llvm_unreachable("only stages have checks"); }
  /// The kernel's inputs and results that are tensors.
  llvm::SmallVector<mlir::Value> tensors();
  /// The multiplications in the sums of one element of `stage`.
  Register productsIn(mlir::Operation *stage, bool isReference);
  Register bytesIn(mlir::Value tensor);
};

} // namespace pliant
