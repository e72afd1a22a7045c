//===- Generic.h - Any loops and any body as a linalg.generic -------------===//
#pragma once

#include "compiler/export/linalg/Nest.h"

namespace pliant::exported {

/// Each trip of `nest` makes the `checks`, and stores `elements` in `outputs`, which have the shape
/// of the parallel loops. What they held before is `running`, unless that is empty.
llvm::SmallVector<Shaped> writeGeneric(const Nest &nest, llvm::ArrayRef<Shaped> outputs,
                                       mlir::ValueRange running, mlir::ValueRange elements,
                                       llvm::ArrayRef<mlir::Operation *> checks);

} // namespace pliant::exported
