//===- Nest.cpp - Loops, what runs in them, and how to vectorize it -------===//

#include "compiler/analysis/Nest.h"
#include "compiler/target/LoopCosts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant {

static Ops sliceOf(ArrayRef<Block *> blocks, ValueRange roots, Value given, bool keepEffects) {
  DenseSet<Value> needed(llvm::from_range, roots);
  Ops ops;
  for (Block *block : llvm::reverse(blocks))
    for (Operation &op : llvm::reverse(block->without_terminator())) {
      bool isNeeded = llvm::any_of(op.getResults(), [&](Value result) {
        return result != given && needed.contains(result);
      });
      if (!isNeeded && (!keepEffects || isMemoryEffectFree(&op)))
        continue;
      ops.push_back(&op);
      op.walk([&](Operation *inner) { needed.insert_range(inner->getOperands()); });
    }
  std::ranges::reverse(ops);
  return ops;
}

Ops opsFor(ArrayRef<Block *> blocks, ValueRange roots, Value given) {
  return sliceOf(blocks, roots, given, /*keepEffects=*/true);
}

Ops pureOpsFor(ArrayRef<Block *> blocks, ValueRange roots) {
  return sliceOf(blocks, roots, {}, /*keepEffects=*/false);
}

/// Whether `op`, or anything in it, uses one of `values`.
static bool usesAny(Operation *op, const DenseSet<Value> &values) {
  auto visit = [&](Operation *inner) {
    bool uses =
        llvm::any_of(inner->getOperands(), [&](Value value) { return values.contains(value); });
    return uses ? WalkResult::interrupt() : WalkResult::advance();
  };
  return op->walk(visit).wasInterrupted();
}

Loops loopsOf(Operation *op, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(axes, [&](int64_t axis) {
    return Loop{op->getRegion(0).getArgument(axis), op->getOperand(axis)};
  });
}

Loops loopsOf(ir::ReduceOp reduce) {
  return loopsOf(reduce, llvm::to_vector(llvm::seq(std::ssize(reduce.getSizes()))));
}

Loops loopsOf(ir::ContractOp sum) {
  return loopsOf(sum, llvm::to_vector(llvm::seq(std::ssize(sum.getSizes()))));
}

SmallVector<int64_t> axesOf(ArrayRef<Loop> loops) {
  return llvm::map_to_vector(loops, [](const Loop &loop) -> int64_t {
    return cast<BlockArgument>(loop.index).getArgNumber();
  });
}

Size tripsOf(ArrayRef<Loop> loops, SizeAnalysis &sizes) {
  Size trips = 1;
  for (const Loop &loop : loops)
    trips = trips * sizes.of(loop.extent);
  return trips;
}

std::optional<Size> strideOf(const Size &address, ArrayRef<Loop> loops, SizeAnalysis &sizes) {
  std::optional<Size> stride;
  Size span = 1;
  for (const Loop &loop : llvm::reverse(loops)) {
    std::optional<Size> step = address.coefficientOf(*sizes.of(loop.index).atom());
    if (!step || (stride && *step != *stride * span))
      return std::nullopt;
    if (!stride)
      stride = step;
    span = span * sizes.of(loop.extent);
  }
  return stride.value_or(0);
}

/// The address of the element that `op` reads or writes, if it does.
static std::optional<Size> addressIn(Operation *op, SizeAnalysis &sizes) {
  return llvm::TypeSwitch<Operation *, std::optional<Size>>(op)
      .Case([&](ir::LoadOp load) { return sizes.addressOf(load.getTensor(), load.getIndex()); })
      .Case<ir::ReadOp, ir::WriteOp>(
          [&](auto access) { return sizes.addressOf(access.getBuffer(), access.getIndex()); })
      .Default([](Operation *) { return std::nullopt; });
}

static bool onlyFindsElements(Value index, SizeAnalysis &sizes, DenseSet<Value> &seen) {
  return !seen.insert(index).second || llvm::all_of(index.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    // A contraction only names its axes.
    if (isa<ir::ContractOp>(user))
      return true;
    if (isa<ir::LoadOp, ir::ReadOp, ir::WriteOp>(user))
      return use.getOperandNumber() > 0;
    if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, ir::FloorDivOp>(user))
      return false;
    const Atom *atom = sizes.of(user->getResult(0)).atom();
    return (!atom || SizeAnalysis::valueOf(*atom) != user->getResult(0)) &&
           onlyFindsElements(user->getResult(0), sizes, seen);
  });
}

bool onlyFindsElements(const Loop &loop, SizeAnalysis &sizes) {
  DenseSet<Value> seen;
  return onlyFindsElements(loop.index, sizes, seen);
}

Sizes addressesIn(ArrayRef<Operation *> ops, SizeAnalysis &sizes) {
  Sizes addresses;
  for (Operation *op : ops)
    op->walk([&](Operation *inner) {
      if (std::optional<Size> address = addressIn(inner, sizes))
        addresses.push_back(*address);
    });
  return addresses;
}

size_t collapsibleLoops(ArrayRef<Loop> loops, ArrayRef<Operation *> ops, ArrayRef<Size> stored,
                        SizeAnalysis &sizes) {
  Sizes addresses = addressesIn(ops, sizes);
  llvm::append_range(addresses, stored);
  auto runAsOne = [&](ArrayRef<Loop> merged) {
    auto isUnseen = [&](const Loop &loop) { return onlyFindsElements(loop, sizes); };
    auto isEven = [&](const Size &address) { return strideOf(address, merged, sizes).has_value(); };
    return llvm::all_of(merged, isUnseen) && llvm::all_of(addresses, isEven);
  };
  size_t count = std::min<size_t>(1, loops.size());
  while (count < loops.size() && runAsOne(loops.take_back(count + 1)))
    ++count;
  return count;
}

Nest::Nest(const Loops &loops, size_t innerLoops, ArrayRef<Operation *> ops, ArrayRef<Value> given)
    : outer(ArrayRef(loops).drop_back(innerLoops)), inner(ArrayRef(loops).take_back(innerLoops)),
      changing(llvm::from_range, given), admitsLanes(innerLoops != 0) {
  for (const Loop &loop : inner)
    changing.insert(loop.index);
  for (Operation *op : ops) {
    const bool isImperative =
        isa<ir::ReadOp, ir::WriteOp>(op) || isa<scf::SCFDialect>(op->getDialect());
    if (isImperative || usesAny(op, changing))
      addVarying(op);
    else
      invariant.push_back(op);
  }
}

Nest::Nest(const Loops &loops, ArrayRef<Operation *> ops, SizeAnalysis &sizes,
           ArrayRef<Value> given, ArrayRef<Size> stored)
    : Nest(loops, collapsibleLoops(loops, ops, stored, sizes), ops, given) {
  if (admitsLanes)
    for (const Size &address : addressesIn(ops, sizes))
      contiguity += contiguityOf(address, sizes);
}

/// Whether all lanes go the same way through `op`.
bool Nest::takesOnePath(Operation *op) const {
  auto isShared = [&](ValueRange values) {
    return llvm::none_of(values, [&](Value value) { return changing.contains(value); });
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](ir::ReduceOp reduce) { return isShared(reduce.getSizes()); })
      .Case([&](scf::ForOp loop) {
        return !loop->hasAttr(kIndependentAttribute) &&
               isShared({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
      })
      .Case<scf::IfOp, scf::WhileOp>([](Operation *) { return false; })
      .Default([](Operation *) { return true; });
}

void Nest::addVarying(Operation *op) {
  varying.push_back(op);
  op->walk<WalkOrder::PreOrder>([&](Operation *part) {
    admitsLanes &= takesOnePath(part);
    // What a loop carries is a vector from the start.
    if (auto loop = dyn_cast<scf::ForOp>(part)) {
      changing.insert_range(loop.getRegionIterArgs());
      changing.insert_range(loop.getResults());
    }
    if (part != op && !usesAny(part, changing))
      return;
    changing.insert_range(part->getResults());
    if (auto reduce = dyn_cast<ir::ReduceOp>(part))
      changing.insert_range(reduce.getRunning());
  });
}

int Nest::contiguityOf(const Size &address, SizeAnalysis &sizes) const {
  const bool isIndirect = address.anyAtom([&](const Atom &atom) {
    Value symbol = SizeAnalysis::valueOf(atom);
    return symbol && symbol.getDefiningOp() && changing.contains(symbol);
  });
  const std::optional<Size> stride = strideOf(address, inner.back(), sizes);
  if (isIndirect || !stride || !stride->range().within(0, 1))
    return -costs::kGatherCost;
  return *stride == 0 ? 0 : 1;
}

} // namespace pliant
