//===- Contraction.cpp - A `pliant.contract`, in the terms of its stage ---===//

#include "compiler/ir/Contraction.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

static SmallVector<int64_t> axesOf(ValueRange index) {
  auto axes = llvm::map_to_vector(
      index, [](Value i) -> int64_t { return cast<BlockArgument>(i).getArgNumber(); });
  llvm::sort(axes);
  return axes;
}

Contraction::Contraction(ir::ContractOp op)
    : stage(op.getParentOp()), sum(op), a(op.getA()), b(op.getB()), batch(axesOf(op.getBatch())),
      rows(axesOf(op.getRows())), columns(axesOf(op.getColumns())) {}

std::optional<Contraction> contractionOf(Operation *stage) {
  auto sums = stage->getRegion(0).getOps<ir::ContractOp>();
  return sums.empty() ? std::nullopt : std::optional(Contraction(*sums.begin()));
}

bool Contraction::isPacked() const {
  return b.getDefiningOp() && b.getDefiningOp()->hasAttr(kPackedAttribute);
}

SmallVector<Value> Contraction::indexOf(ArrayRef<int64_t> axes) const {
  return llvm::map_to_vector(
      axes, [&](int64_t axis) -> Value { return stage->getRegion(0).getArgument(axis); });
}

SmallVector<Value> Contraction::sizesOf(ArrayRef<int64_t> axes) const {
  return llvm::map_to_vector(axes, [&](int64_t axis) { return stage->getOperand(axis); });
}

} // namespace pliant
