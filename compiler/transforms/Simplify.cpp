//===- Simplify.cpp - Hoist, merge and drop -------------------------------===//
// Moves arithmetic that is the same for every element out of formulas, merges
// equal ops, and drops unused ones.
//
// This stands in for upstream's CSE, whose hash ignores regions: all formulas
// of one shape collide there, which takes time quadratic in a model's depth.
// Nothing ever moves above a check, as hoisted ops stop right before their
// formula.
//
// Ensures: equal sizes are one value, defined outside any formula, sums of
//          floats start from zero, and contractions are in their canonical form.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/transforms/FindContractions.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant {

static void hoistInvariants(Operation *formula) {
  Region &body = formula->getRegion(0);
  body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool invariant = llvm::none_of(op->getOperands(), [&](Value operand) {
      return body.isAncestor(operand.getParentRegion());
    });
    if (!invariant || !isMemoryEffectFree(op) || op->getNumRegions() != 0 ||
        op->hasTrait<OpTrait::IsTerminator>() || isa<ir::LoadOp>(op))
      return WalkResult::advance();
    op->moveBefore(formula);
    return WalkResult::skip();
  });
}

/// A sum that starts from a bias becomes a plain sum, plus the bias.
static void startFromZero(ir::ReduceOp sum) {
  if (sum.getNumResults() != 1 || !termOfSum(sum, 0) ||
      matchPattern(sum.getInitial().front(), m_AnyZeroFloat()))
    return;
  Value bias = sum.getInitial().front();
  OpBuilder builder(sum);
  sum.getInitialMutable().assign(
      arith::ConstantOp::create(builder, sum.getLoc(), builder.getFloatAttr(bias.getType(), -0.0)));
  builder.setInsertionPointAfter(sum);
  auto total = arith::AddFOp::create(builder, sum.getLoc(), sum.getResult(0), bias);
  sum.getResult(0).replaceAllUsesExcept(total, total);
}

namespace {

struct SameComputation : DenseMapInfo<Operation *> {
  static unsigned getHashValue(const Operation *key) {
    auto *op = const_cast<Operation *>(key);
    auto hashIfOutside = [&](Value value) {
      return op->isAncestor(value.getParentBlock()->getParentOp()) ? llvm::hash_code(0)
                                                                   : hash_value(value);
    };
    llvm::hash_code hash(0);
    op->walk([&](Operation *inner) {
      hash =
          llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                       inner, hashIfOutside, OperationEquivalence::ignoreHashValue,
                                       OperationEquivalence::IgnoreLocations));
    });
    return hash;
  }

  static bool isEqual(const Operation *a, const Operation *b) {
    auto isKey = [](const Operation *op) { return op == getEmptyKey() || op == getTombstoneKey(); };
    if (a == b || isKey(a) || isKey(b))
      return a == b;
    return OperationEquivalence::isEquivalentTo(const_cast<Operation *>(a),
                                                const_cast<Operation *>(b),
                                                OperationEquivalence::IgnoreLocations);
  }
};

using Available = DenseSet<Operation *, SameComputation>;

} // namespace

static void mergeEqualOps(Block &block, Available &available) {
  SmallVector<Operation *> added;
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        mergeEqualOps(inner, available);
    if (!isMemoryEffectFree(&op))
      continue;
    auto [earlier, isNew] = available.insert(&op);
    if (isNew) {
      added.push_back(&op);
    } else {
      op.replaceAllUsesWith(*earlier);
      op.erase();
    }
  }
  for (Operation *op : added)
    available.erase(op);
}

void dropUnused(Program &program) {
  program.module->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() != 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

void simplify(Program &program) {
  dropUnused(program);
  for (auto function : program.module->getOps<func::FuncOp>()) {
    // Once B is packed, its roles are in the order of its elements.
    function.walk([](ir::ContractOp sum) {
      if (!Contraction(sum).isPacked())
        canonicalize(sum);
    });
    function.walk(startFromZero);
    function.walk([](Operation *op) {
      if (isa<ir::GenerateOp, ir::UpdateOp>(op))
        hoistInvariants(op);
    });
    Available available;
    mergeEqualOps(function.front(), available);
  }
}

} // namespace pliant
