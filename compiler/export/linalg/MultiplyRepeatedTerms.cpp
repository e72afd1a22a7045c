//===- MultiplyRepeatedTerms.cpp - A sum of equal terms is a product ------===//
// Counting is often written as a sum of ones. As a linalg op that has no operand to
// go through, and IREE's vectorizer then adds the term only once:
//
//   sum_{k < n} c    =>    n * c
//
// Expects: invariants hoisted.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Passes.h"
#include "compiler/ir/Queries.h"

using namespace mlir;

namespace pliant::exported {

/// `count` times `term`, added to `start`.
static Value addRepeatedly(ImplicitLocOpBuilder &ops, Value start, Value count, Value term) {
  const Type type = term.getType();
  if (type.isInteger()) {
    const Value times = type == count.getType() ? count : arith::TruncIOp::create(ops, type, count);
    return arith::AddIOp::create(ops, start, arith::MulIOp::create(ops, times, term));
  }
  const Value all = arith::MulFOp::create(ops, arith::SIToFPOp::create(ops, type, count), term);
  // Even an infinite term adds nothing if there is none.
  const Value isEmpty = arith::CmpIOp::create(ops, arith::CmpIPredicate::eq, count,
                                              constantI64(ops, ops.getLoc(), 0));
  return arith::SelectOp::create(ops, isEmpty, start, arith::AddFOp::create(ops, start, all));
}

void multiplyRepeatedTerms(Program &program) {
  program.module->walk([](ir::ReduceOp fold) {
    Operation *add = fold.getNumResults() == 1 ? combinerOf(fold, 0) : nullptr;
    if (!isa_and_present<arith::AddIOp, arith::AddFOp>(add) ||
        holds<ir::CheckOp, ir::WriteOp>(fold))
      return;
    Value term = termOf(fold, 0);
    if (term.getParentBlock() == fold.getBody())
      return;
    ImplicitLocOpBuilder ops(fold.getLoc(), fold);
    Value count = constantI64(ops, fold.getLoc(), 1);
    for (const Value extent : fold.getSizes())
      count = arith::MulIOp::create(ops, count, extent);
    fold.getResult(0).replaceAllUsesWith(addRepeatedly(ops, fold.getInitial()[0], count, term));
    fold.erase();
  });
}

} // namespace pliant::exported
