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

void inlineViews(Program &program) {
  for (ir::GenerateOp view : formulasOf(*program.module)) {
    if (!isView(view))
      continue;
    inlineIntoReaders(view);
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
