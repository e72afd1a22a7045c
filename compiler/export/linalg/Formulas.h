//===- Formulas.h - Formulas as views and linalg ops ----------------------===//
#pragma once

#include "compiler/export/linalg/Nest.h"

namespace pliant::exported {

/// Whether `formula` is no more than one fold, whose results it stores as they are.
ir::ReduceOp soleFoldOf(ir::GenerateOp formula);

void writeFormula(Writer &writer, ir::GenerateOp formula);

/// For each of `elements`, the tensor that has its value in each trip of `nest`, in the `stored`
/// type. The `checks` are made in each trip too.
llvm::SmallVector<Shaped> writeElements(const Nest &nest, mlir::ValueRange elements,
                                        mlir::TypeRange stored,
                                        llvm::ArrayRef<mlir::Operation *> checks);

/// The ops of `block` that are or hold checks.
llvm::SmallVector<mlir::Operation *> checksIn(mlir::Block &block);

} // namespace pliant::exported
