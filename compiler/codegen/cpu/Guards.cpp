//===- Guards.cpp - What only some lanes need -----------------------------===//
// A window's reads are each guarded, but away from the edges all guards hold.
// One test before the inner loop finds that out, and picks a copy without them.
// A guard that remains, and is the same in all lanes, is a branch and no blend.
// So is the choice of the C library, for an argument that a formula cannot take.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/cpu/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pliant::cpu {

LaneEmitter::Interior LaneEmitter::interiorOf(const Nest &nest) {
  // The guards of the peeled loads, by the window that they are in, if any.
  llvm::MapVector<Operation *, SetVector<Value>> peeled;
  for (Operation *op : nest.varying)
    op->walk([&](ir::LoadOp read) {
      // An op that two sweeps share may be marked for the other one.
      if (read->hasAttr(kPeeledAttribute) && !nest.changing.contains(read.getGuard()))
        peeled[read == op ? nullptr : op].insert(read.getGuard());
    });

  Interior interior{code.getTrue(), {}};
  for (const auto &[op, guards] : peeled) {
    auto window = cast_if_present<ir::ReduceOp>(op);
    auto conjoin = [&](Registers all) {
      if (window)
        emitAll(pureOpsFor(window.getBody(), guards.getArrayRef()));
      for (Value guard : guards)
        all.front() = code.CreateAnd(all.front(), get(guard));
      return all;
    };
    size_t axes = window ? window.getSizes().size() : 0;
    interior.condition = foldOver(window, axes, {interior.condition}, conjoin).front();
    interior.guards.insert_range(guards);
  }
  return interior;
}

/// The select that replaces `read` where its guard is false, if that is its only use.
static arith::SelectOp paddingOf(ir::LoadOp read) {
  auto select =
      read && read->hasOneUse() ? dyn_cast<arith::SelectOp>(*read->user_begin()) : nullptr;
  bool pads = select && select->getBlock() == read->getBlock() &&
              select.getCondition() == read.getGuard() && select.getTrueValue() == read;
  return pads ? select : nullptr;
}

bool LaneEmitter::emitGuarded(Operation *op) {
  auto select = dyn_cast<arith::SelectOp>(op);
  auto read = select ? select.getTrueValue().getDefiningOp<ir::LoadOp>() : dyn_cast<ir::LoadOp>(op);
  if (!read || !read.getGuard() || (select && !paddingOf(read)))
    return false;
  // A padded read waits for its select.
  if (!select && paddingOf(read))
    return true;

  Size position = sizes.addressOf(read.getTensor(), read.getIndex());
  if (holding.contains(read.getGuard())) {
    bind(op->getResult(0), load(read.getTensor(), position, nullptr));
    return true;
  }
  Register guard = get(read.getGuard());
  if (!select || isVector(guard) || !variesOverLanes(position)) {
    bind(read, load(read.getTensor(), position, guard));
    if (select)
      Emitter::emit(op);
    return true;
  }
  auto element = [&] { return Registers{load(read.getTensor(), position, nullptr)}; };
  auto padding = [&] { return Registers{spreadOverLanes(get(select.getFalseValue()))}; };
  bind(select, code.ifElse(guard, element, padding).front());
  return true;
}

bool LaneEmitter::emitFallback(Operation *op) {
  // The call waits for its select.
  if (selectOfFallback(op))
    return true;
  auto select = dyn_cast<arith::SelectOp>(op);
  Operation *call = select ? select.getTrueValue().getDefiningOp() : nullptr;
  if (!selectOfFallback(call))
    return false;
  Registers operands = get(call->getOperands());
  operands.append({get(select.getCondition()), get(select.getFalseValue())});
  code.spread(operands);
  auto withLibrary = [&] {
    Emitter::emit(call);
    Emitter::emit(op);
    return Registers{get(select)};
  };
  bind(select,
       code.rarely(inAnyLane(get(select.getCondition())), {operands.back()}, withLibrary).front());
  return true;
}

} // namespace pliant::cpu
