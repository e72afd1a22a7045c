//===- Affine.h - Affine maps on symbolic sizes ---------------------------===//
#pragma once

#include "compiler/sizes/Size.h"

#include "mlir/IR/AffineMap.h"

namespace pliant::text::upstream {

/// `operands` are the dimensions, and then the symbols.
Sizes evaluate(mlir::AffineMap map, llvm::ArrayRef<Size> operands);

} // namespace pliant::text::upstream
