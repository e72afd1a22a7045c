//===- SeparateFolds.cpp - Give each fold a formula of its own ------------===//
// A linalg op either folds or does not, and stores its running values as they are.
// So what follows a fold, be it only the rounding to f16, is another formula:
//
//   y[i] = sqrt(sum_k x[i,k])    =>    s[i] = sum_k x[i,k];  y[i] = sqrt(s[i])
//
// Expects: invariants hoisted.
// Leaves:  folds inside other folds, and those whose extent differs from element
//          to element. They become scalar loops.
//===----------------------------------------------------------------------===//

#include "compiler/export/linalg/Formulas.h"
#include "compiler/export/linalg/Passes.h"
#include "compiler/ir/Queries.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::exported {

/// A formula like `formula` that yields the results of `fold`. Checks outside that stay behind.
static ir::GenerateOp formulaFor(ir::ReduceOp fold, ir::GenerateOp formula) {
  OpBuilder builder(formula);
  auto shaped = cast<RankedTensorType>(formula.getType(0));
  const SmallVector<Type> types =
      llvm::map_to_vector(fold.getResultTypes(), [&](Type it) -> Type { return shaped.clone(it); });
  auto own = ir::GenerateOp::create(builder, formula.getLoc(), types, formula.getSizes(), nullptr);
  Block *body = builder.createBlock(&own.getRegion());
  IRMapping mapping;
  for (const BlockArgument index : formula.getBody()->getArguments())
    mapping.map(index, body->addArgument(index.getType(), index.getLoc()));

  const SetVector<Value> needed = sourcesOf(fold.getResult(0), formula);
  for (Operation &op : *formula.getBody())
    if (llvm::any_of(op.getResults(), [&](Value result) { return needed.contains(result); }))
      builder.clone(op, mapping);
  ir::YieldOp::create(builder, formula.getLoc(), mapping.lookup(fold.getOperation())->getResults());
  return own;
}

void separateFolds(Program &program) {
  for (ir::GenerateOp formula : formulasOf(*program.module))
    for (auto fold : llvm::make_early_inc_range(formula.getOps<ir::ReduceOp>())) {
      auto varies = [&](Value size) { return size.getParentBlock() == formula.getBody(); };
      if (fold == soleFoldOf(formula) || fold.getNumResults() == 0 ||
          llvm::any_of(fold.getSizes(), varies))
        continue;
      OpBuilder builder(fold);
      for (auto [result, stored] :
           llvm::zip_equal(fold.getResults(), formulaFor(fold, formula).getResults()))
        result.replaceAllUsesWith(ir::LoadOp::create(builder, fold.getLoc(), result.getType(),
                                                     stored, formula.getBody()->getArguments(),
                                                     Value()));
      fold.erase();
    }
}

} // namespace pliant::exported
