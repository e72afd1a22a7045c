//===- Layout.cpp - Changing the order of axes ----------------------------===//

#include "compiler/transforms/Layout.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

SmallVector<int64_t> withLast(size_t rank, ArrayRef<int64_t> last) {
  SmallVector<int64_t> order;
  for (int64_t axis : llvm::seq<int64_t>(rank))
    if (!llvm::is_contained(last, axis))
      order.push_back(axis);
  llvm::append_range(order, last);
  return order;
}

void permuteLoops(Operation *op, ArrayRef<int64_t> order) {
  SmallVector<Value> sizes(op->getOperands().take_front(order.size()));
  op->setOperands(0, order.size(), applyPermutation(sizes, order));
  Block &body = op->getRegion(0).front();
  SmallVector<BlockArgument> old(body.getArguments().take_front(order.size()));
  for (auto [position, axis] : llvm::enumerate(order))
    old[axis].replaceAllUsesWith(body.insertArgument(position, old[axis].getType(), op->getLoc()));
  body.eraseArguments(order.size(), order.size());
}

/// Writes the formula that only reads `tensor`.
static ir::GenerateOp copyOf(Value tensor, OpBuilder builder, Location location) {
  const auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<Value> extents(sizeOperandsOf(tensor).value_or(ValueRange()));
  if (extents.empty())
    for (int64_t size : type.getShape())
      extents.push_back(constantI64(builder, location, size));
  auto copy = ir::GenerateOp::create(builder, location, type, extents, nullptr);
  Block *body = builder.createBlock(&copy.getRegion(), {}, ValueRange(extents).getTypes(),
                                    SmallVector<Location>(extents.size(), location));
  const Value element = ir::LoadOp::create(builder, location, computeType(type.getElementType()),
                                           tensor, body->getArguments(), Value());
  ir::YieldOp::create(builder, location, element);
  return copy;
}

bool hasFreeLayout(ir::GenerateOp formula) {
  return llvm::all_of(formula->getUsers(), llvm::IsaPred<ir::LoadOp>);
}

void storeLast(ir::GenerateOp formula, ArrayRef<int64_t> axes) {
  auto needsOrder = [](OpOperand &use) { return !isa<ir::LoadOp>(use.getOwner()); };
  for (Value result : formula.getResults())
    if (llvm::any_of(result.getUses(), needsOrder)) {
      ir::GenerateOp copy = copyOf(result, OpBuilder(formula->getNextNode()), formula.getLoc());
      result.replaceUsesWithIf(copy.getResult(0), needsOrder);
    }

  const SmallVector<int64_t> order = withLast(formula.getSizes().size(), axes);
  permuteLoops(formula, order);
  for (Value result : formula.getResults()) {
    auto type = cast<RankedTensorType>(result.getType());
    result.setType(type.clone(applyPermutation(type.getShape(), order)));
    for (Operation *user : llvm::to_vector(result.getUsers())) {
      auto load = cast<ir::LoadOp>(user);
      load.getIndexMutable().assign(applyPermutation(SmallVector<Value>(load.getIndex()), order));
    }
  }
}

void readTransposed(ArrayRef<ir::LoadOp> loads, int64_t axis, Operation *reader) {
  ir::GenerateOp copy =
      copyOf(ir::LoadOp(loads.front()).getTensor(), OpBuilder(reader), reader->getLoc());
  for (ir::LoadOp load : loads)
    load.getTensorMutable().assign(copy.getResult(0));
  storeLast(copy, axis);
}

} // namespace pliant
