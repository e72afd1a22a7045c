//===- InPlace.cpp - Keeping the updates of loops and state in place ------===//
// An update works in the memory of its operand if nothing reads that afterwards.
// Where a loop, or a function with state, does read it afterwards, the update waits:
//
//   next = update(cache); row = cache[i]    =>    row = cache[i]; next = update(cache)
//
// Fusion asks here before it moves a read, so as not to undo that.
//
// Ensures: ops only ever move later, and no check of the block moves.
//===----------------------------------------------------------------------===//

#include "compiler/transforms/InPlace.h"
#include "compiler/ir/State.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace pliant {

/// Whether `memory` may come from an earlier trip of a loop, or from an earlier call. A formula's
/// is new each time, so to copy it costs no more than it did to compute.
static bool mayBeCarried(Value memory) {
  Operation *maker = memory.getDefiningOp();
  return !isa_and_present<ir::GenerateOp, ir::WeightOp>(maker) &&
         (memory.getParentRegion()->getParentOfType<scf::WhileOp>() ||
          (maker ? hasState(maker) : isStateArgument(memory)));
}

/// The ops that use `memory`, under any name.
static SmallVector<Operation *> usersOf(Value memory) {
  SmallVector<Operation *> users;
  for (SmallVector<Value> names{memory}; !names.empty();)
    for (Operation *user : names.pop_back_val().getUsers()) {
      users.push_back(user);
      for (Value result : user->getResults())
        if (isa<TensorType>(result.getType()) && memoryOf(result) == memory)
          names.push_back(result);
    }
  return users;
}

/// Whether `user` updates its operand, or hands it to something that may. Appending to state
/// disturbs no reader, and the runtime knows that.
static bool takesOver(Operation *user) {
  if (isa<ir::ReserveOp>(user))
    return user->getParentOfType<scf::WhileOp>();
  return isa<ir::OwnOp, scf::WhileOp>(user) ||
         (isa<scf::YieldOp>(user) && isa<scf::IfOp>(user->getParentOp()));
}

static bool startsBefore(Operation *a, Operation *b) {
  for (Operation *op = a; op->getBlock(); op = op->getParentOp())
    if (Operation *other = op->getBlock()->findAncestorOpInBlock(*b))
      return op == other ? op == a : op->isBeforeInBlock(other);
  return false;
}

bool readsWhatIsUpdatedBefore(ir::GenerateOp formula, Operation *place) {
  if (!formula->getParentOfType<scf::WhileOp>() && !hasState(formula))
    return false;
  llvm::SmallSetVector<Value, 4> read;
  formula.walk([&](ir::LoadOp load) { read.insert(memoryOf(load.getTensor())); });
  return llvm::any_of(read, [&](Value memory) {
    return mayBeCarried(memory) && llvm::any_of(usersOf(memory), [&](Operation *user) {
             return takesOver(user) && startsBefore(formula, user) && startsBefore(user, place);
           });
  });
}

/// Moves `first`, and what depends on it, behind the last of `readers` that does not.
static void delay(Operation *first, const DenseSet<Operation *> &readers) {
  llvm::SetVector<Operation *> delayed;
  delayed.insert(first);
  auto dependsOnDelayed = [&](Operation *inner) {
    const bool depends = llvm::any_of(inner->getOperands(), [&](Value operand) {
      return delayed.contains(operand.getDefiningOp());
    });
    return depends ? WalkResult::interrupt() : WalkResult::advance();
  };
  Operation *behind = nullptr;
  size_t count = 0, ahead = readers.size();
  for (Operation *op = first->getNextNode(); ahead > 0; op = op->getNextNode()) {
    ahead -= readers.count(op);
    if (op->walk(dependsOnDelayed).wasInterrupted()) {
      if (isa<ir::CheckOp>(op))
        break;
      delayed.insert(op);
    } else if (readers.contains(op)) {
      behind = op;
      count = delayed.size();
    }
  }
  for (Operation *op : llvm::reverse(delayed.getArrayRef().take_front(count)))
    op->moveAfter(behind);
}

void delayUpdates(Program &program) {
  SmallVector<Operation *> takers;
  program.module->walk([&](Operation *op) {
    if (takesOver(op))
      takers.push_back(op);
  });
  for (Operation *taker : takers)
    for (Value operand : taker->getOperands()) {
      if (!isa<TensorType>(operand.getType()) || !mayBeCarried(memoryOf(operand)))
        continue;
      const SmallVector<Operation *> users = usersOf(memoryOf(operand));
      // From the update's own block outward, to the one that holds the memory.
      Region *home = memoryOf(operand).getParentRegion();
      for (Operation *op = taker; home->isAncestor(op->getParentRegion()); op = op->getParentOp()) {
        DenseSet<Operation *> readers;
        for (Operation *user : llvm::make_filter_range(users, llvm::IsaPred<ir::LoadOp>))
          if (Operation *reader = op->getBlock()->findAncestorOpInBlock(*user);
              reader && op->isBeforeInBlock(reader))
            readers.insert(reader);
        delay(op, readers);
      }
    }
}

} // namespace pliant
