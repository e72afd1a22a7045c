//===- Inline.cpp - Computing an element where it is read -----------------===//

#include "compiler/transforms/Inline.h"
#include "compiler/ir/SizeAnalysis.h"
#include "compiler/transforms/InPlace.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant {

/// Whether `load` reads the first element of a tensor that has one, as of a scale for all of it.
static bool isAlwaysSafe(ir::LoadOp load) {
  auto type = cast<ShapedType>(load.getTensor().getType());
  return type.hasStaticShape() && type.getNumElements() > 0 &&
         llvm::all_of(load.getIndex(), [](Value i) { return matchPattern(i, m_Zero()); });
}

/// Where `guard` is false, the index is out of bounds: nothing may be read, and nothing may fail.
static void putUnderGuard(Operation *op, Value guard) {
  OpBuilder builder(op);
  Location location = op->getLoc();
  if (auto load = dyn_cast<ir::LoadOp>(op); load && !isAlwaysSafe(load)) {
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

void inlineAt(ir::GenerateOp producer, ir::LoadOp load) {
  load.replaceAllUsesWith(computeAt(producer, load));
  load.erase();
}

void inlineIntoReaders(ir::GenerateOp producer) {
  for (Operation *user : llvm::to_vector(producer->getUsers()))
    if (auto load = dyn_cast<ir::LoadOp>(user); load && !readsWhatIsUpdatedBefore(producer, load))
      inlineAt(producer, load);
}

Value copiedBy(ir::GenerateOp view) {
  auto load = view.getBody()->back().getOperand(0).getDefiningOp<ir::LoadOp>();
  if (view.getNumResults() != 1 || !load || load.getGuard() ||
      elementTypeOf(load.getTensor()) != elementTypeOf(view.getResult(0)))
    return {};
  SizeAnalysis sizes;
  Sizes shape = sizes.of(view.getSizes()), index = sizes.of(view.getBody()->getArguments());
  Size distance = flatten(index, shape) - sizes.addressOf(load.getTensor(), load.getIndex());
  // The index along an axis of size 1 is 0, whatever its coefficient.
  for (auto [i, size] : llvm::zip_equal(index, shape))
    if (std::optional<Size> step = distance.coefficientOf(*i.atom()); step && size == 1)
      distance = distance - *step * i;
  bool same = product(shape) == product(sizes.shapeOf(load.getTensor())) && distance == 0;
  return same ? load.getTensor() : Value();
}

} // namespace pliant
