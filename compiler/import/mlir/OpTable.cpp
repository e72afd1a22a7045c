//===- OpTable.cpp - The ops of StableHLO, linalg and their companions ----===//

#include "compiler/import/mlir/OpTable.h"

namespace pliant::text {

const Op *findOp(llvm::StringRef name) {
  static const llvm::StringMap<Op> kTable = [] {
    llvm::StringMap<Op> table;
    for (const auto family :
         {checkOps, functionOps, hlo::controlOps, hlo::elementwiseOps, hlo::indexingOps,
          hlo::mhloOps, hlo::productOps, hlo::quantizedOps, hlo::randomOps, hlo::reductionOps,
          hlo::shapeOps, tosa::dialectOps, upstream::arithOps, upstream::ireeOps,
          upstream::linalgExtOps, upstream::scfOps, upstream::shapeDialectOps,
          upstream::structuredOps, upstream::tensorOps})
      for (const Op &op : family())
        table[op.name] = op;
    return table;
  }();
  const auto found = kTable.find(name);
  return found == kTable.end() ? nullptr : &found->second;
}

std::string rowNameOf(mlir::Operation *op) {
  const std::string name = op->getName().getStringRef().str();
  if (auto target = op->getAttrOfType<mlir::StringAttr>("call_target_name"))
    return hlo::rowNameForMhlo(name + " @" + target.str());
  return upstream::isStructured(op) ? "linalg.generic" : hlo::rowNameForMhlo(name);
}

} // namespace pliant::text
