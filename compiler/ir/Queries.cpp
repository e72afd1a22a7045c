//===- Queries.cpp - What passes and back ends ask about formulas ---------===//

#include "compiler/ir/Queries.h"

#include "mlir/IR/Matchers.h"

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

SmallVector<int64_t> spanningAxes(ir::GenerateOp stage) {
  SmallVector<int64_t> axes;
  for (auto [axis, size] : llvm::enumerate(stage.getSizes()))
    if (!matchPattern(size, m_One()))
      axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

} // namespace pliant
