//===- Queries.cpp - What passes and back ends ask about formulas ---------===//

#include "compiler/ir/Queries.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pliant {

SmallVector<ir::GenerateOp> formulasOf(Operation *root) {
  SmallVector<ir::GenerateOp> formulas;
  root->walk([&](ir::GenerateOp formula) { formulas.push_back(formula); });
  return formulas;
}

SetVector<Value> sourcesOf(Value root, Operation *scope) {
  SetVector<Value> sources;
  sources.insert(root);
  for (size_t i = 0; i < sources.size(); ++i)
    if (Operation *op = sources[i].getDefiningOp(); op && scope->isProperAncestor(op))
      op->walk([&](Operation *inner) { sources.insert_range(inner->getOperands()); });
  return sources;
}

bool isRoundedTo(Value value, Type narrow) {
  SetVector<Value> candidates;
  candidates.insert(value);
  for (size_t i = 0; i < candidates.size(); ++i) {
    Operation *op = candidates[i].getDefiningOp();
    if (!op || candidates[i].getType().isInteger(1))
      continue;
    // These give one of their operands, but for its sign.
    if (isa<arith::SelectOp, arith::NegFOp, math::AbsFOp, arith::MaximumFOp, arith::MinimumFOp,
            arith::MaxNumFOp, arith::MinNumFOp>(op)) {
      candidates.insert_range(op->getOperands());
    } else if (APFloat number(0.0); matchPattern(op, m_ConstantFloat(&number))) {
      bool inexact = false;
      number.convert(cast<FloatType>(narrow).getFloatSemantics(), APFloat::rmTowardZero, &inexact);
      if (inexact)
        return false;
    } else if (!isa<ir::LoadOp, ir::ReadOp, arith::ExtFOp>(op) ||
               getElementTypeOrSelf(op->getOperand(0)) != narrow) {
      return false;
    }
  }
  return true;
}

bool isFloatSum(ir::ReduceOp reduce, size_t number) {
  Value running = reduce.getRunning()[number];
  auto add = reduce.getBody()->back().getOperand(number).getDefiningOp<arith::AddFOp>();
  return add && add->hasOneUse() && running.hasOneUse() && *running.user_begin() == add;
}

SmallVector<int64_t> spanningAxes(ir::GenerateOp stage) {
  SmallVector<int64_t> axes;
  for (auto [axis, size] : llvm::enumerate(stage.getSizes()))
    if (!matchPattern(size, m_One()))
      axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

} // namespace pliant
