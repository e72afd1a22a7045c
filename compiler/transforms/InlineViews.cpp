//===- InlineViews.cpp - Read through transposes, slices and broadcasts ---===//
// A view is a formula that does no more than find an element: it reads at most
// one, and at most widens it or replaces it with padding. Fills and index
// patterns count too. Each is cheaper to repeat than to store:
//
//   t[i,j] = x[j,i];  y[i,j] = t[i,j+1] * 2    =>    y[i,j] = x[j+1,i] * 2
//
// Ensures: a view remains only where its memory is needed, as by a result or
//          because a loop updates its source, and one that keeps the order of
//          elements has become a reshape.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Queries.h"
#include "compiler/ir/SizeAnalysis.h"
#include "compiler/transforms/InPlace.h"
#include "compiler/transforms/Inline.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pliant {

/// Keeps a chain of views that each get read twice from doubling at every step.
static constexpr size_t kLongestView = 128;

static bool isView(ir::GenerateOp formula) {
  if (formula.getBody()->getOperations().size() > kLongestView)
    return false;
  DenseSet<Value> data;
  for (Operation &op : formula.getBody()->without_terminator()) {
    bool touchesData = llvm::any_of(op.getOperands(), [&](Value v) { return data.contains(v); });
    if (isa<ir::ReduceOp, ir::ContractOp, ir::CheckOp>(op) ||
        isa<math::MathDialect>(op.getDialect()) || (isa<ir::LoadOp>(op) && !data.empty()) ||
        (touchesData && !isa<arith::SelectOp, arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op)))
      return false;
    if (touchesData || isa<ir::LoadOp>(op))
      data.insert(op.getResult(0));
  }
  return true;
}

/// The tensor that `view` copies whole and in order, if it does.
static Value copiedBy(ir::GenerateOp view) {
  auto load = view.getBody()->back().getOperand(0).getDefiningOp<ir::LoadOp>();
  if (view.getNumResults() != 1 || !load || load.getGuard() ||
      elementTypeOf(load.getTensor()) != elementTypeOf(view.getResult(0)))
    return {};
  SizeAnalysis sizes;
  Sizes shape = sizes.of(view.getSizes()), index = sizes.of(view.getBody()->getArguments());
  Size distance = flatten(index, shape) - sizes.addressOf(load.getTensor(), load.getIndex());
  // The index along an axis of size 1 is 0, whatever its coefficient.
  for (auto [i, size] : llvm::zip_equal(index, shape))
    if (std::optional<Size> step = distance.coefficientOf(*i.atom()); step && size == 1)
      distance = distance - *step * i;
  bool same = product(shape) == product(sizes.shapeOf(load.getTensor())) && distance == 0;
  return same ? load.getTensor() : Value();
}

void inlineViews(Program &program) {
  for (ir::GenerateOp view : formulasOf(*program.module)) {
    if (!isView(view))
      continue;
    for (Operation *user : llvm::to_vector(view->getUsers()))
      if (auto load = dyn_cast<ir::LoadOp>(user); load && !readsWhatIsUpdatedBefore(view, load)) {
        load.replaceAllUsesWith(computeAt(view, load));
        load.erase();
      }
    if (Value source = view->use_empty() ? Value() : copiedBy(view)) {
      OpBuilder builder(view);
      view->replaceAllUsesWith(
          ir::ReshapeOp::create(builder, view.getLoc(), view.getType(0), source, view.getSizes()));
    }
    if (view->use_empty())
      view.erase();
  }
}

} // namespace pliant
