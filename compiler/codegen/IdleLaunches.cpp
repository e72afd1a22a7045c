//===- IdleLaunches.cpp - When a kernel has nothing to do -----------------===//

#include "compiler/codegen/IdleLaunches.h"
#include "compiler/ir/Queries.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant {

/// Sizes, any of which is enough to make something needless by being 0.
using Zeros = SmallVector<Value, 4>;

/// A launch's own sizes always count. Those of its readers do while there are fewer than this.
static constexpr size_t kMostTested = 6;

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
  auto reads = [](Operation *user) { return !isa<ir::ReleaseOp>(user); };
  return forAll(llvm::make_filter_range(tensor.getUsers(), reads), [&](Operation *user) {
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
  constexpr int64_t kLongestRow = 1 << 16;
  if (launch.getNumResults() != 1 || !llvm::hasSingleElement(kernel.getOps<ir::GenerateOp>()) ||
      zeros.size() != 1 || !llvm::equal(zeros, launch.getSizes().take_front()))
    return false;
  const ArrayRef<int64_t> row = cast<ShapedType>(launch.getType(0)).getShape().drop_front();
  return ShapedType::isStaticShape(row) && ShapedType::getNumElements(row) <= kLongestRow;
}

IdleLaunches findIdleLaunches(func::FuncOp host) {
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
        if (zeros.size() < kMostTested && !llvm::is_contained(zeros, size) &&
            dominance.properlyDominates(size, launch))
          zeros.push_back(size);
      return zeros;
    });
    if (!findsOutItself(launch, kernel, found))
      idle[launch] = std::move(found);
  });
  return idle;
}

} // namespace pliant
