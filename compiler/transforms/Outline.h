//===- Outline.h - Making a kernel of some stages -------------------------===//
#pragma once

#include "compiler/ir/SizeAnalysis.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringMap.h"

namespace pliant {

/// A kernel takes tensors and the atoms of its sizes, and rebuilds the polynomials, so that it
/// still knows how its sizes relate. The kernels of equal layers come out equal, and are kept once.
class Outliner {
public:
  explicit Outliner(mlir::ModuleOp module) : module(module) {}

  /// Replaces `stages`, generate ops of one block in order or one update, with a launch at the
  /// last.
  void outline(llvm::ArrayRef<mlir::Operation *> stages);

private:
  mlir::StringAttr intern(mlir::OwningOpRef<mlir::func::FuncOp> kernel);

  mlir::ModuleOp module;
  llvm::StringMap<mlir::StringAttr> kernelsByText;
};

} // namespace pliant
