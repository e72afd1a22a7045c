//===- SizeGroups.cpp - The sizes that a function's checks want equal -----===//

#include "compiler/builder/core/SizeGroups.h"
#include "compiler/ir/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pliant {

SizeGroups::SizeGroups(Operation *function, SizeAnalysis &sizes) {
  function->walk([&](ir::CheckOp check) { addCondition(check.getCondition(), sizes); });
}

void SizeGroups::addCondition(Value condition, SizeAnalysis &sizes) {
  for (SmallVector<Value> pending{condition}; !pending.empty();) {
    const Value part = pending.pop_back_val();
    Operation *op = part.getDefiningOp();
    if (!seen.insert(part).second)
      continue;
    if (isa_and_present<arith::AndIOp, arith::OrIOp>(op))
      llvm::append_range(pending, op->getOperands());
    auto compare = dyn_cast_if_present<arith::CmpIOp>(op);
    if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq ||
        !compare.getLhs().getType().isInteger(64))
      continue;
    const Atom *a = sizes.of(compare.getLhs()).atom(), *b = sizes.of(compare.getRhs()).atom();
    if (a && b)
      join(a, b);
  }
}

void SizeGroups::join(const Atom *a, const Atom *b) {
  count = std::max({count, a->id + 1, b->id + 1});
  classes.grow(count);
  classes.join(a->id, b->id);
  for (const Atom *atom : {a, b})
    for (const Size &operand : atom->operands)
      if (atom->kind == Atom::Kind::Broadcast && operand.atom())
        classes.join(atom->id, operand.atom()->id);
}

int64_t SizeGroups::of(const Atom *symbol) const {
  return symbol->id < count ? classes.findLeader(symbol->id) : symbol->id;
}

} // namespace pliant
