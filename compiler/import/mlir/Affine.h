//===- Affine.h - Affine maps on symbolic sizes ---------------------------===//
#pragma once

#include "compiler/sizes/Size.h"

#include "mlir/IR/AffineMap.h"

namespace pliant::text {

/// `operands` are the dimensions, of which there are `dims`, and then the symbols.
Size evaluate(mlir::AffineExpr expression, llvm::ArrayRef<Size> operands, unsigned dims);
Sizes evaluate(mlir::AffineMap map, llvm::ArrayRef<Size> operands);

} // namespace pliant::text
