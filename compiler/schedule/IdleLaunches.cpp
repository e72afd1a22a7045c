//===- IdleLaunches.cpp - When a kernel has nothing to do -----------------===//
// A tensor of 2^40 x 0 elements has many rows, and a kernel would visit each.
// So the host skips a launch whose results are empty, or are read only by
// launches that it skips, like the maximum of each row in a softmax.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Queries.h"
#include "compiler/schedule/PlanHost.h"
#include "compiler/target/LoopCosts.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace pliant {

/// Sizes, any of which is enough to make something needless by being 0.
using Zeros = SmallVector<Value, 4>;

/// For each launch, such sizes that are known by then.
using IdleLaunches = llvm::MapVector<Operation *, Zeros>;

static Zeros whenEmpty(Value tensor) {
  Zeros zeros;
  for (Value size : sizeOperandsOf(tensor).value_or(ValueRange()))
    if (!matchPattern(size, m_NonZero()) && !llvm::is_contained(zeros, size))
      zeros.push_back(size);
  return zeros;
}

/// Those that `zerosOf` gives for every one of `items`.
template <typename Items, typename ZerosOf>
static Zeros forAll(const Items &items, ZerosOf zerosOf) {
  std::optional<Zeros> common;
  for (auto item : items) {
    const Zeros own = zerosOf(item);
    if (!common)
      common = own;
    llvm::erase_if(*common, [&](Value size) { return !llvm::is_contained(own, size); });
  }
  return common.value_or(Zeros());
}

static Zeros whenUnread(Value tensor, const IdleLaunches &later) {
  return forAll(tensor.getUsers(), [&](Operation *user) {
    return isa<ir::ReshapeOp>(user) ? whenUnread(user->getResult(0), later) : later.lookup(user);
  });
}

/// An update that checks its indices has work to do as long as there are any.
static Zeros whenUpdateIsIdle(ir::LaunchOp launch, ir::UpdateOp update) {
  SmallVector<Value> tensors;
  auto add = [&](Value inside) {
    tensors.push_back(launch.getInputs()[cast<BlockArgument>(memoryOf(inside)).getArgNumber()]);
  };
  llvm::for_each(update.getBuffers(), add);
  if (holds<ir::CheckOp>(update)) {
    if (!holds<ir::LoadOp>(update))
      return {};
    update.walk([&](ir::LoadOp load) { add(load.getTensor()); });
  }
  return forAll(tensors, whenEmpty);
}

/// Whether `launch` is one formula with short rows, and idle only if it has none. It returns at
/// once then, so a test would gain nothing.
static bool findsOutItself(ir::LaunchOp launch, func::FuncOp kernel, const Zeros &zeros) {
  if (launch.getNumResults() != 1 || !llvm::hasSingleElement(kernel.getOps<ir::GenerateOp>()) ||
      zeros.size() != 1 || !llvm::equal(zeros, launch.getSizes().take_front()))
    return false;
  const ArrayRef<int64_t> row = cast<ShapedType>(launch.getType(0)).getShape().drop_front();
  return ShapedType::isStaticShape(row) &&
         ShapedType::getNumElements(row) <= costs::kMostUnpolledElements;
}

static IdleLaunches findIdleLaunches(func::FuncOp host) {
  const SymbolTable kernels(host->getParentOp());
  const DominanceInfo dominance(host);
  IdleLaunches idle;
  host.walk<WalkOrder::PostOrder, ReverseIterator>([&](ir::LaunchOp launch) {
    auto kernel = kernels.lookup<func::FuncOp>(launch.getKernel());
    if (auto updates = kernel.getOps<ir::UpdateOp>(); !updates.empty()) {
      idle[launch] = whenUpdateIsIdle(launch, *updates.begin());
      return;
    }
    const bool mayFail = holds<ir::CheckOp>(kernel);
    Zeros found = forAll(launch.getResults(), [&](Value result) {
      Zeros zeros = whenEmpty(result);
      for (Value size : mayFail ? Zeros() : whenUnread(result, idle))
        if (zeros.size() < costs::kMostIdleTests && !llvm::is_contained(zeros, size) &&
            dominance.properlyDominates(size, launch))
          zeros.push_back(size);
      return zeros;
    });
    if (!findsOutItself(launch, kernel, found))
      idle[launch] = std::move(found);
  });
  return idle;
}

void planIdleLaunches(func::FuncOp host, SizeAnalysis &sizes) {
  for (auto &[launch, zeros] : findIdleLaunches(host)) {
    llvm::erase_if(zeros, [&](Value size) { return sizes.of(size).range().lowest > 0; });
    cast<ir::LaunchOp>(launch).getIdleIfZeroMutable().assign(zeros);
  }
}

} // namespace pliant
