//===- FirstSizes.cpp - The dynamic sizes of state that was never set -----===//

#include "compiler/builder/core/FirstSizes.h"
#include "compiler/ir/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace pliant {

namespace {

/// Symbols that a check compares for equality are in one group, as are those that are broadcast
/// against each other. Making them equal gets a call past those checks.
class Groups {
public:
  Groups(Operation *function, SizeAnalysis &sizes) {
    SetVector<Value> conditions;
    function->walk([&](ir::CheckOp check) { conditions.insert(check.getCondition()); });
    for (size_t next = 0; next < conditions.size(); ++next) {
      Operation *op = conditions[next].getDefiningOp();
      if (isa_and_present<arith::AndIOp, arith::OrIOp>(op))
        conditions.insert_range(op->getOperands());
      auto compare = dyn_cast_if_present<arith::CmpIOp>(op);
      if (compare && compare.getPredicate() == arith::CmpIPredicate::eq &&
          compare.getLhs().getType().isInteger(64))
        join(sizes.of(compare.getLhs()).atom(), sizes.of(compare.getRhs()).atom());
    }
  }

  void join(const Atom *a, const Atom *b) {
    if (!a || !b)
      return;
    // An atom's operands are older than it.
    classes.grow(std::max(a->id, b->id) + 1);
    classes.join(a->id, b->id);
    for (const Atom *atom : {a, b})
      for (const Size &operand : atom->operands)
        if (atom->kind == Atom::Kind::Broadcast && operand.atom())
          classes.join(atom->id, operand.atom()->id);
  }

  /// A number that only the symbol's group has, until the next `join`.
  int64_t of(const Atom *symbol) {
    classes.grow(symbol->id + 1);
    return classes.findLeader(symbol->id);
  }

private:
  llvm::IntEqClasses classes;
};

} // namespace

void chooseFirstSizes(ArrayRef<OpenSize> all, Operation *function, SizeAnalysis &sizes) {
  Groups groups(function, sizes);
  SmallVector<const Atom *> given;
  llvm::StringMap<const Atom *> byLabel;
  for (const OpenSize &size : all)
    if (!size.isOfState) {
      given.push_back(size.symbol);
      byLabel.try_emplace(size.label, size.symbol);
    }
  auto isGiven = [&](const OpenSize &size) {
    return llvm::any_of(given,
                        [&](const Atom *it) { return groups.of(it) == groups.of(size.symbol); });
  };

  // A careless export gives every length one name, so what is lengthened goes by none.
  for (const OpenSize &size : all)
    if (!isGiven(size) && !size.isLengthened && !size.label.empty())
      groups.join(byLabel.try_emplace(size.label, size.symbol).first->second, size.symbol);
  for (const OpenSize &size : all) {
    if (!isGiven(size) && (size.changes || size.isLengthened))
      size.first = 0;
    else
      size.group = groups.of(size.symbol);
  }
}

} // namespace pliant
