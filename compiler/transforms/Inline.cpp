//===- Inline.cpp - Computing an element where it is read -----------------===//

#include "compiler/transforms/Inline.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pliant {

/// Where `guard` is false, the index is out of bounds: nothing may be read, and nothing may fail.
static void putUnderGuard(Operation *op, Value guard) {
  OpBuilder builder(op);
  Location location = op->getLoc();
  if (auto load = dyn_cast<ir::LoadOp>(op)) {
    if (load.getGuard())
      guard = arith::AndIOp::create(builder, location, guard, load.getGuard());
    load.getGuardMutable().assign(guard);
  } else if (auto check = dyn_cast<ir::CheckOp>(op)) {
    Value always = arith::ConstantOp::create(builder, location, builder.getBoolAttr(true));
    check.getConditionMutable().assign(
        arith::SelectOp::create(builder, location, guard, check.getCondition(), always));
  }
}

Value computeAt(ir::GenerateOp producer, ir::LoadOp load) {
  OpBuilder builder(load);
  IRMapping mapping;
  mapping.map(producer.getBody()->getArguments(), load.getIndex());
  for (Operation &op : producer.getBody()->without_terminator()) {
    Operation *copy = builder.clone(op, mapping);
    if (load.getGuard())
      copy->walk([&](Operation *inner) { putUnderGuard(inner, load.getGuard()); });
  }
  unsigned which = cast<OpResult>(load.getTensor()).getResultNumber();
  return mapping.lookupOrDefault(producer.getBody()->back().getOperand(which));
}

} // namespace pliant
