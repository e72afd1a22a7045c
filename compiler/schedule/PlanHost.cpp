//===- PlanHost.cpp - How the host allocates and launches -----------------===//

#include "compiler/schedule/PlanHost.h"
#include "compiler/ir/Ops.h"
#include "compiler/schedule/Plans.h"
#include "compiler/target/LoopCosts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pliant {

/// Whether a loop may carry `tensor`'s memory on to its next trip.
static bool outlivesTrip(Value tensor) {
  SetVector<Value> names;
  names.insert(tensor);
  for (size_t next = 0; next < names.size(); ++next)
    for (OpOperand &use : names[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<ir::ReshapeOp, ir::OpaqueOp>(user))
        names.insert(user->getResult(0));
      else if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(user->getParentOp()))
        names.insert(user->getParentOp()->getResult(use.getOperandNumber()));
      else if (!isa<ir::LaunchOp, ir::LoadOp, ir::OwnOp>(user))
        return true;
    }
  return false;
}

/// The most bytes that `tensor` can have, if that is few enough for the stack.
static std::optional<int64_t> boundIfSmall(Value tensor, SizeAnalysis &sizes) {
  int64_t bytes = bytesOf(elementTypeOf(tensor));
  for (const Size &size : sizes.shapeOf(tensor)) {
    if (!size.range().within(0, costs::kLargestStackBuffer))
      return std::nullopt;
    bytes *= size.range().highest;
    if (bytes > costs::kLargestStackBuffer)
      return std::nullopt;
  }
  return bytes;
}

/// Inside a loop, a small buffer that no later trip can see goes on the stack.
static void planStack(func::FuncOp host, SizeAnalysis &sizes) {
  int64_t room = costs::kMostStackBytes;
  host.walk([&](Operation *op) {
    if (!isa<ir::LaunchOp, tensor::FromElementsOp>(op) || !op->getParentOfType<scf::WhileOp>())
      return;
    SmallVector<int64_t> words(op->getNumResults());
    for (auto [result, count] : llvm::zip_equal(op->getResults(), words))
      if (std::optional<int64_t> bytes = boundIfSmall(result, sizes);
          bytes && *bytes <= room && !outlivesTrip(result)) {
        room -= *bytes;
        count = *bytes / 8 + 1;
      }
    if (llvm::any_of(words, std::identity()))
      setPlan<plan::StackAttr>(op, words);
  });
}

void planHost(func::FuncOp host, SizeAnalysis &sizes, const Target &target) {
  if (!target.gpu)
    planStack(host, sizes);
  planIdleLaunches(host, sizes);
  setPlan<plan::SegmentsAttr>(host, costs::kOpsInSegment, costs::kFewestSegments);
}

} // namespace pliant
