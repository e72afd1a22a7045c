//===- Affine.cpp - Affine maps on symbolic sizes -------------------------===//

#include "compiler/import/mlir/Affine.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace pliant::text {

Size evaluate(mlir::AffineExpr expression, llvm::ArrayRef<Size> operands, unsigned dims) {
  if (auto constant = mlir::dyn_cast<mlir::AffineConstantExpr>(expression))
    return constant.getValue();
  if (auto dim = mlir::dyn_cast<mlir::AffineDimExpr>(expression))
    return operands[dim.getPosition()];
  if (auto symbol = mlir::dyn_cast<mlir::AffineSymbolExpr>(expression))
    return operands[dims + symbol.getPosition()];
  auto binary = mlir::cast<mlir::AffineBinaryOpExpr>(expression);
  const Size a = evaluate(binary.getLHS(), operands, dims);
  const Size b = evaluate(binary.getRHS(), operands, dims);
  switch (binary.getKind()) {
  case mlir::AffineExprKind::Add:
    return a + b;
  case mlir::AffineExprKind::Mul:
    return a * b;
  case mlir::AffineExprKind::FloorDiv:
    return floorDiv(a, b);
  case mlir::AffineExprKind::CeilDiv:
    return ceilDiv(a, b);
  default:
    return mod(a, b);
  }
}

Sizes evaluate(mlir::AffineMap map, llvm::ArrayRef<Size> operands) {
  return llvm::map_to_vector<4>(map.getResults(), [&](mlir::AffineExpr result) {
    return evaluate(result, operands, map.getNumDims());
  });
}

} // namespace pliant::text
