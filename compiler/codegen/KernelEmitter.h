//===- KernelEmitter.h - Writes one of the functions of a kernel ----------===//
#pragma once

#include "compiler/analysis/Stages.h"
#include "compiler/codegen/Emitter.h"

namespace pliant {

class KernelEmitter : public Emitter {
public:
  KernelEmitter(llvm::Function *function, mlir::func::FuncOp kernel, SizeAnalysis &sizes)
      : Emitter(function, sizes), kernel(kernel) {}

  /// Starts the function, given what is `capturedBy` the kernel. Its sizes are known after this.
  void enter(llvm::ArrayRef<Register> captured);

  void emitAll(llvm::ArrayRef<mlir::Operation *> ops);
  void storeAll(const Stores &stores);

  Registers extentsOf(llvm::ArrayRef<Loop> loops) const;
  /// How many trips `loops` take together.
  Register countOf(llvm::ArrayRef<Loop> loops);
  void bindIndex(llvm::ArrayRef<Loop> loops, llvm::ArrayRef<Register> index);
  void bindPosition(llvm::ArrayRef<Loop> loops, Register position);

  /// In a kernel of several stages: the loops over the rows, and over the elements of one.
  Loops rowLoopsOf(mlir::Operation *stage);
  Loops loopsInRowOf(mlir::Operation *stage) { return pliant::loopsInRowOf(stage, sizes); }

  mlir::func::FuncOp kernel;
};

} // namespace pliant
