//===- RoundForDecisions.cpp - Round 16-bit values that decide something --===//
// Formulas compute 16-bit floats in f32, and a fused one is never stored, so it
// keeps its extra bits. For arithmetic those do no harm. But a comparison would
// then depend on which of its sides happened to be stored:
//
//   s[i] = x[i] * 0.3;  m = max_i s[i];  y[i] = s[i] == m       true nowhere?
//
// So each 16-bit formula from which a decision can be reached, through any number
// of steps, rounds its element just as storing it would.
//
// Expects: a formula for each of the model's tensors, before any is inlined.
// Leaves:  the arithmetic inside one formula, which the builder rounds itself.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Queries.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pliant {

/// Whether `compare` only picks one of its own operands. Rounding before or after that is the same.
static bool isClamp(arith::CmpFOp compare) {
  return llvm::all_of(compare->getUsers(), [&](Operation *user) {
    return isa<arith::SelectOp>(user) &&
           std::is_permutation(compare->operand_begin(), compare->operand_end(),
                               user->operand_begin() + 1);
  });
}

/// Whether the result of `op` can jump when a float operand changes by its last bit.
static bool isDecision(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return !isClamp(compare);
  return isa<arith::FPToSIOp, arith::FPToUIOp, arith::BitcastOp, arith::RemFOp, math::FloorOp,
             math::CeilOp, math::TruncOp, math::RoundOp, math::RoundEvenOp>(op);
}

/// The ops that some decision depends on. One with regions counts as a whole.
static SetVector<Operation *> opsBehindDecisions(Operation *root) {
  SetVector<Operation *> behind;
  root->walk([&](Operation *op) {
    if (isDecision(op))
      behind.insert(op);
  });
  for (size_t i = 0; i < behind.size(); ++i)
    behind[i]->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands()) {
        Operation *owner = operand.getParentBlock()->getParentOp();
        if (Operation *source = operand.getDefiningOp())
          behind.insert(source);
        else if (!isa<ir::GenerateOp>(owner) && !owner->hasTrait<OpTrait::IsIsolatedFromAbove>())
          behind.insert(owner);
      }
    });
  return behind;
}

static void roundElements(ir::GenerateOp formula) {
  Operation *yield = &formula.getBody()->back();
  OpBuilder builder(yield);
  for (auto [result, element] : llvm::zip_equal(formula.getResults(), yield->getOpOperands())) {
    Type stored = elementTypeOf(result), computed = element.get().getType();
    if (stored == computed || isRoundedTo(element.get(), stored))
      continue;
    Value narrow = arith::TruncFOp::create(builder, formula.getLoc(), stored, element.get());
    element.set(arith::ExtFOp::create(builder, formula.getLoc(), computed, narrow));
  }
}

void roundForDecisions(Program &program) {
  for (Operation *op : opsBehindDecisions(*program.module))
    if (auto formula = dyn_cast<ir::GenerateOp>(op))
      roundElements(formula);
}

} // namespace pliant
