//===- PlanBuffers.cpp - Give each tensor's memory a lifetime -------------===//
// Memory is counted. The block that defines a tensor holds one reference, and
// drops it after the last use. An op that takes a reference with it (a yield, a
// return, a loop's initial value, `pliant.own`) gets that one if it is the last
// use, and a new one if not:
//
//   a = launch(x); b = launch(a); yield b, x   =>   release a after b; retain x
//
// So a loop that appends to its carried value does so in place.
//
// Expects: launches in their final order.
// Ensures: every path drops what it took. Inputs and weights are not counted,
//          and the runtime ignores references to them.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Ops.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace pliant {

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

static bool takesReferences(Operation *op) {
  return op->hasTrait<OpTrait::IsTerminator>() || isa<scf::WhileOp, ir::OwnOp>(op);
}

/// The memory that `block` holds, and the op of the block that last uses each, if any does.
static llvm::MapVector<Value, Operation *> lastUses(Block &block) {
  llvm::MapVector<Value, Operation *> last;
  if (!isa<func::FuncOp>(block.getParentOp()))
    for (Value argument : llvm::make_filter_range(block.getArguments(), isTensor))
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

static bool isUsedInRegionsOf(Operation *op, Value memory) {
  auto uses = [&](Operation *inner) {
    bool found = inner != op && llvm::any_of(inner->getOperands(), [&](Value operand) {
                   return isTensor(operand) && memoryOf(operand) == memory;
                 });
    return found ? WalkResult::interrupt() : WalkResult::advance();
  };
  return op->walk(uses).wasInterrupted();
}

static void plan(Block &block) {
  llvm::MapVector<Value, Operation *> last = lastUses(block);
  DenseSet<Value> handedOn;
  OpBuilder builder(block.getParentOp()->getContext());
  for (Operation &op : block) {
    if (!takesReferences(&op))
      continue;
    builder.setInsertionPoint(&op);
    for (Value operand : llvm::make_filter_range(op.getOperands(), isTensor)) {
      Value memory = memoryOf(operand);
      if (last.lookup(memory) != &op || isUsedInRegionsOf(&op, memory) ||
          !handedOn.insert(memory).second)
        ir::RetainOp::create(builder, op.getLoc(), operand);
    }
  }
  for (auto [memory, user] : last) {
    if (handedOn.contains(memory))
      continue;
    if (user)
      builder.setInsertionPointAfter(user);
    else
      builder.setInsertionPointAfterValue(memory);
    ir::ReleaseOp::create(builder, memory.getLoc(), memory);
  }
}

void planBuffers(Program &program) {
  for (auto function : program.module->getOps<func::FuncOp>())
    if (function.isPublic())
      function.walk([](Block *block) {
        if (!isa<ir::ReduceOp>(block->getParentOp()))
          plan(*block);
      });
}

} // namespace pliant
