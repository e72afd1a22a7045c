//===- Nest.cpp - Loops, what runs in them, and how to vectorize it -------===//

#include "compiler/codegen/Nest.h"
#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant {

/// A gather takes at least as long as this many contiguous loads.
static constexpr int kGatherCost = 4;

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

Ops combinersOf(ir::ReduceOp reduce) {
  Ops combiners;
  for (auto [running, next] :
       llvm::zip_equal(reduce.getRunning(), reduce.getBody()->back().getOperands())) {
    Operation *op = next.getDefiningOp();
    if (!running.hasOneUse() || *running.user_begin() != op || !next.hasOneUse() ||
        !isa<arith::AddFOp, arith::MulFOp, arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
             arith::MinNumFOp, arith::AddIOp, arith::MulIOp, arith::MaxSIOp, arith::MinSIOp,
             arith::MaxUIOp, arith::MinUIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
      return {};
    combiners.push_back(op);
  }
  return combiners;
}

Loops loopsOf(Operation *op, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(axes, [&](int64_t axis) {
    return Loop{op->getRegion(0).getArgument(axis), op->getOperand(axis)};
  });
}

Loops loopsOf(ir::ReduceOp reduce) {
  return loopsOf(reduce, llvm::to_vector(llvm::seq(std::ssize(reduce.getSizes()))));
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

/// Whether `index` is used for nothing but to find elements, in a way that the algebra can follow.
static bool onlyFindsElements(Value index, SizeAnalysis &sizes, DenseSet<Value> &seen) {
  return !seen.insert(index).second || llvm::all_of(index.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ir::LoadOp, ir::ReadOp, ir::WriteOp>(user))
      return use.getOperandNumber() > 0;
    if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, ir::FloorDivOp>(user))
      return false;
    const Atom *atom = sizes.of(user->getResult(0)).atom();
    return (!atom || SizeAnalysis::valueOf(*atom) != user->getResult(0)) &&
           onlyFindsElements(user->getResult(0), sizes, seen);
  });
}

Nest::Nest(Loops loops, ArrayRef<Operation *> ops, SizeAnalysis &sizes, ArrayRef<Value> given,
           ArrayRef<Size> stored) {
  Sizes addresses;
  for (Operation *op : ops)
    op->walk([&](Operation *inner) {
      if (std::optional<Size> address = addressIn(inner, sizes))
        addresses.push_back(*address);
    });

  auto runAsOne = [&](ArrayRef<Loop> merged) {
    DenseSet<Value> seen;
    auto isEven = [&](const Size &address) { return strideOf(address, merged, sizes).has_value(); };
    return llvm::all_of(
               merged,
               [&](const Loop &loop) { return onlyFindsElements(loop.index, sizes, seen); }) &&
           llvm::all_of(addresses, isEven) && llvm::all_of(stored, isEven);
  };
  size_t count = std::min<size_t>(1, loops.size());
  while (count < loops.size() && runAsOne(ArrayRef(loops).take_back(count + 1)))
    ++count;
  outer.assign(loops.begin(), loops.end() - count);
  inner.assign(loops.end() - count, loops.end());

  changing.insert_range(given);
  for (const Loop &loop : inner)
    changing.insert(loop.index);
  for (Operation *op : ops) {
    if (!usesAny(op, changing) && !isa<ir::ReadOp, ir::WriteOp>(op) &&
        !isa<scf::SCFDialect>(op->getDialect())) {
      invariant.push_back(op);
      continue;
    }
    varying.push_back(op);
    op->walk<WalkOrder::PreOrder>([&](Operation *part) {
      if (part != op && !usesAny(part, changing))
        return;
      changing.insert_range(part->getResults());
      // All lanes have to take the same path.
      auto reduce = dyn_cast<ir::ReduceOp>(part);
      if (reduce)
        changing.insert_range(reduce.getRunning());
      admitsLanes &= !(reduce && llvm::any_of(reduce.getSizes(),
                                              [&](Value size) { return changing.contains(size); }));
    });
    admitsLanes &= !holds<scf::IfOp, scf::ForOp, scf::WhileOp>(op);
  }

  admitsLanes &= !inner.empty();
  for (const Size &address : admitsLanes ? addresses : Sizes()) {
    std::optional<Size> stride = strideOf(address, inner.back(), sizes);
    bool isIndirect = address.anyAtom([&](const Atom &atom) {
      return atom.handle && SizeAnalysis::valueOf(atom) != inner.back().index &&
             SizeAnalysis::valueOf(atom).getDefiningOp() &&
             changing.contains(SizeAnalysis::valueOf(atom));
    });
    if (stride != Size(0) || isIndirect)
      contiguity += stride && !isIndirect && stride->range().within(0, 1) ? 1 : -kGatherCost;
  }
}

} // namespace pliant
