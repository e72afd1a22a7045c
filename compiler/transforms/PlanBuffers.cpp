//===- PlanBuffers.cpp - Give each tensor's memory a lifetime -------------===//
// Memory is counted. The block that defines a tensor holds one reference, and
// drops it after the last use. An op that takes a reference with it (a yield, a
// return, a loop's initial value, `pliant.own`) gets that one if it is the last
// use, and a new one if not:
//
//   a = launch(x); b = launch(a); yield b, x   =>   release a after b; retain x
//
// A branch that is the last use takes the reference into both of its arms. So a
// loop that updates its carried value does so in place, even under a condition.
//
// Expects: launches in their final order.
// Ensures: every path drops what it took. Weights, and inputs other than state,
//          are not counted, and the runtime ignores references to them.
//===----------------------------------------------------------------------===//

#include "compiler/ir/State.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace pliant {

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

static bool takesReferences(Operation *op) {
  return op->hasTrait<OpTrait::IsTerminator>() || isa<scf::WhileOp, ir::OwnOp, ir::ReserveOp>(op);
}

/// The memory that `block` holds, and the op of the block that last uses each, if any does.
static llvm::MapVector<Value, Operation *> lastUses(Block &block, ArrayRef<Value> inherited) {
  llvm::MapVector<Value, Operation *> last;
  for (Value memory : inherited)
    last[memory] = nullptr;
  for (Value argument : llvm::make_filter_range(block.getArguments(), isTensor))
    if (!isa<func::FuncOp>(block.getParentOp()) || isStateArgument(argument))
      last[argument] = nullptr;
  for (Operation &op : block) {
    op.walk([&](Operation *inner) {
      for (Value operand : llvm::make_filter_range(inner->getOperands(), isTensor))
        if (auto *found = last.find(memoryOf(operand)); found != last.end())
          found->second = &op;
    });
    for (Value result : llvm::make_filter_range(op.getResults(), isTensor))
      if (memoryOf(result) == result && !isa<ir::WeightOp>(op))
        last[result] = nullptr;
  }
  return last;
}

static DenseSet<Value> memoryUsedInRegionsOf(Operation *op) {
  DenseSet<Value> used;
  op->walk([&](Operation *inner) {
    for (Value operand : llvm::make_filter_range(inner->getOperands(), isTensor))
      if (inner != op)
        used.insert(memoryOf(operand));
  });
  return used;
}

/// `inherited` is memory from outside, of which the block holds a reference all the same.
static void plan(Block &block, ArrayRef<Value> inherited) {
  llvm::MapVector<Value, Operation *> last = lastUses(block, inherited);
  DenseSet<Value> handedOn;
  DenseMap<Operation *, SmallVector<Value>> takenIntoArms;
  for (auto [memory, user] : last)
    if (auto branch = dyn_cast_if_present<scf::IfOp>(user); branch && branch.elseBlock()) {
      takenIntoArms[user].push_back(memory);
      handedOn.insert(memory);
    }

  OpBuilder builder(block.getParentOp()->getContext());
  for (Operation &op : block) {
    if (takesReferences(&op)) {
      builder.setInsertionPoint(&op);
      const DenseSet<Value> usedInside = memoryUsedInRegionsOf(&op);
      for (Value operand : llvm::make_filter_range(op.getOperands(), isTensor)) {
        Value memory = memoryOf(operand);
        if (last.lookup(memory) != &op || usedInside.contains(memory) ||
            !handedOn.insert(memory).second)
          ir::RetainOp::create(builder, op.getLoc(), operand);
      }
    }
    if (!isa<ir::ReduceOp>(op))
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          plan(inner, takenIntoArms.lookup(&op));
  }
  for (auto [memory, user] : last) {
    if (handedOn.contains(memory))
      continue;
    if (user)
      builder.setInsertionPointAfter(user);
    else if (memory.getParentBlock() != &block)
      builder.setInsertionPointToStart(&block);
    else
      builder.setInsertionPointAfterValue(memory);
    ir::ReleaseOp::create(builder, memory.getLoc(), memory);
  }
}

void planBuffers(Program &program) {
  for (auto function : program.module->getOps<func::FuncOp>())
    if (function.isPublic())
      plan(function.front(), {});
}

} // namespace pliant
