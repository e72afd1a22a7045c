//===- Guards.cpp - Reads that padding may replace ------------------------===//
// A window's reads are each guarded, but away from the edges all guards hold.
// One test before the inner loop finds that out, and picks a copy without them.
// A guard that remains, and is the same in all lanes, is a branch and no blend.
//===----------------------------------------------------------------------===//

#include "compiler/codegen/cpu/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pliant::cpu {

/// Fewer guards do not pay for another copy of the loop, and a larger window not for the test.
static constexpr int64_t kFewestGuards = 4, kLargestWindow = 49;

std::optional<LaneEmitter::Interior> LaneEmitter::interiorOf(const Nest &nest) {
  // By the fold that they are in, if any.
  llvm::MapVector<Operation *, SetVector<Value>> steady;
  int64_t count = 0;
  for (Operation *op : nest.varying) {
    auto window = dyn_cast<ir::ReduceOp>(op);
    std::optional<int64_t> trips = window ? product(sizes.of(window.getSizes())).constant() : 1;
    auto add = [&](ir::LoadOp read) {
      if (read && read.getGuard() && !nest.changing.contains(read.getGuard()) &&
          steady[window].insert(read.getGuard()))
        count += *trips;
    };
    if (!window)
      add(dyn_cast<ir::LoadOp>(op));
    else if (trips && *trips <= kLargestWindow)
      llvm::for_each(window.getOps<ir::LoadOp>(), add);
  }
  if (count < kFewestGuards)
    return std::nullopt;

  Interior interior{code.getTrue(), {}};
  for (const auto &[op, guards] : steady) {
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

void LaneEmitter::emit(Operation *op) {
  auto select = dyn_cast<arith::SelectOp>(op);
  auto read = select ? select.getTrueValue().getDefiningOp<ir::LoadOp>() : dyn_cast<ir::LoadOp>(op);
  if (!read || !read.getGuard() || (select && !paddingOf(read)))
    return Emitter::emit(op);
  // A padded read waits for its select.
  if (!select && paddingOf(read))
    return;

  Size position = sizes.addressOf(read.getTensor(), read.getIndex());
  if (holding.contains(read.getGuard()))
    return bind(op->getResult(0), load(read.getTensor(), position, nullptr));
  Register guard = get(read.getGuard());
  if (!select || isVector(guard) || !variesOverLanes(position)) {
    bind(read, load(read.getTensor(), position, guard));
    return select ? Emitter::emit(op) : void();
  }
  auto element = [&] { return Registers{load(read.getTensor(), position, nullptr)}; };
  auto padding = [&] { return Registers{spreadOverLanes(get(select.getFalseValue()))}; };
  bind(select, code.ifElse(guard, element, padding).front());
}

} // namespace pliant::cpu
