//===- Stages.h - What every back end asks about a kernel -----------------===//
#pragma once

#include "compiler/codegen/Nest.h"
#include "compiler/ir/Contraction.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// Its generate ops, or its one update.
Ops stagesOf(mlir::func::FuncOp kernel);
std::optional<Contraction> contractionOf(mlir::Operation *stage);
/// What any function of a kernel has to be given: the arguments, and the memory of the stages.
llvm::SmallVector<mlir::Value> capturedBy(mlir::func::FuncOp kernel);
/// The results of stages that only later stages read.
llvm::SmallVector<mlir::Value> temporariesOf(mlir::func::FuncOp kernel);

/// The loops of `stage` that take more than one trip. In a kernel of several, its rows come first.
Loops loopsOf(mlir::Operation *stage, SizeAnalysis &sizes);
/// The loops of `reduce` and all that runs in them.
Nest nestOf(ir::ReduceOp reduce, SizeAnalysis &sizes);

/// The elements that a stage computes and where they go, leaving out results that nothing uses.
struct Stores {
  Stores(mlir::Operation *stage, SizeAnalysis &sizes);

  llvm::SmallVector<mlir::Value> tensors, elements;
  /// The same for them all. Empty if there are none.
  Sizes address;
};

/// A contraction as four groups of loops: C[batch,rows,columns] sums over terms.
struct ProductLoops {
  ProductLoops(const Contraction &contraction, SizeAnalysis &sizes);

  /// The ops that a factor, or its index, is computed by.
  Ops opsFor(mlir::ValueRange roots) const;
  /// The load that `factor` is, if it is no more than that.
  ir::LoadOp loadOf(mlir::Value factor) const;
  /// The stride of `load` along `loops`, if one holds for the whole contraction.
  std::optional<Size> strideAlong(ir::LoadOp load, const Loops &loops) const;

  mutable ir::GenerateOp stage;
  mutable ir::ReduceOp sum;
  SizeAnalysis &sizes;
  Loops batch, rows, columns, terms;
};

} // namespace pliant
