//===- Writer.cpp - From the core IR's ops to upstream's ------------------===//

#include "compiler/export/linalg/Writer.h"
#include "compiler/export/linalg/Formulas.h"
#include "compiler/export/linalg/Statements.h"
#include "compiler/export/linalg/Tensors.h"
#include "compiler/ir/Messages.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pliant::exported {

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

Sizes Writer::resolve(ArrayRef<Size> all) const {
  auto solutionFor = [&](const Atom &atom) -> std::optional<Size> {
    for (const Facts &facts : scopes)
      if (auto found = facts.solutions.find(&atom); found != facts.solutions.end())
        return found->second;
    return std::nullopt;
  };
  return llvm::map_to_vector<4>(all,
                                [&](const Size &it) { return applySolutions(it, solutionFor); });
}

Size Writer::sizeOf(Value value) { return sizesOf(value).front(); }
Sizes Writer::sizesOf(ValueRange values) { return resolve(sizes.of(values)); }
Sizes Writer::shapeOf(Value tensor) { return resolve(sizes.shapeOf(tensor)); }

bool Writer::areEqual(const Size &a, const Size &b) const {
  return a == b || llvm::any_of(scopes, [&](const Facts &facts) {
           return llvm::is_contained(facts.zeros, a - b) || llvm::is_contained(facts.zeros, b - a);
         });
}

void Writer::name(ir::BindOp dimension, const std::string &label) {
  const Range range{dimension.getLowestAttr().getInt(), dimension.getHighestAttr().getInt()};
  named.insert(sizes.declare(dimension, range, label).atom());
}

/// A `pliant.floor_div` or a `pliant.broadcast`.
Value Writer::writeSizeFunction(Operation *op, ValueRange operands) {
  auto constant = [&](int64_t value) { return constantI64(ops, ops.getLoc(), value); };
  auto ifEqual = [&](Value x, int64_t value, Value then, Value otherwise) {
    Value is = ops.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, x, constant(value));
    return ops.createOrFold<arith::SelectOp>(is, then, otherwise);
  };
  if (isa<ir::BroadcastOp>(op)) {
    Value size = operands.back();
    for (Value earlier : llvm::reverse(operands.drop_back()))
      size = ifEqual(earlier, 1, size, earlier);
    return size;
  }
  // The machine's division traps on 0, and on -1 if the dividend is the lowest.
  const Value dividend = operands[0], divisor = operands[1];
  const Value safe = ifEqual(divisor, -1, constant(1), ifEqual(divisor, 0, constant(1), divisor));
  const Value quotient = ops.createOrFold<arith::FloorDivSIOp>(dividend, safe);
  return ifEqual(divisor, -1, ops.createOrFold<arith::SubIOp>(constant(0), dividend), quotient);
}

/// `nsw` only served the size algebra.
static void dropOverflowFlags(Operation *op) {
  using namespace arith;
  if (auto flagged = dyn_cast<ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(flagged.getIntegerOverflowAttrName(),
                IntegerOverflowFlagsAttr::get(op->getContext(), IntegerOverflowFlags::none));
}

Value Writer::valueOf(const Size &size) {
  auto lookup = [&](Value symbol) { return mapping.lookup(symbol); };
  auto adopt = [&](Operation *op) -> Value {
    dropOverflowFlags(op);
    if (!isa<ir::FloorDivOp, ir::BroadcastOp>(op))
      return op->getResult(0);
    const Value result = writeSizeFunction(op, op->getOperands());
    op->erase();
    return result;
  };
  return SizeWriter{ops, ops.getLoc(), lookup, adopt}.write(size);
}

SmallVector<OpFoldResult> Writer::asIndices(ArrayRef<Size> all) {
  return llvm::map_to_vector(all, [&](const Size &size) -> OpFoldResult {
    if (std::optional<int64_t> known = size.constant())
      return ops.getIndexAttr(*known);
    return asIndices(valueOf(size)).front();
  });
}

Values Writer::asIndices(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) {
    auto widened = value.getDefiningOp<arith::IndexCastOp>();
    return widened ? widened.getIn()
                   : ops.createOrFold<arith::IndexCastOp>(ops.getIndexType(), value);
  });
}

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

/// An assertion's message is plain text, so each size is spelled by the inputs' dimensions, and a
/// value that only the run knows is a question mark.
std::string Writer::messageOf(ir::CheckOp check) {
  auto isUnnamed = [&](const Atom &it) { return it.handle && !named.contains(&it); };
  return fillInMessage(check.getMessage(), llvm::map_to_vector(check.getValues(), [&](Value value) {
                         const Size size = sizes.of(value);
                         return size.anyAtom(isUnnamed) ? "?" : size.str();
                       }));
}

void Writer::writeCheck(ir::CheckOp check) {
  const Value condition = check.getCondition();
  cf::AssertOp::create(ops, mapping.lookup(condition), messageOf(check));
  scopes.back().conditions.insert(condition);

  // As in the builder, only the host learns of sizes.
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq ||
      !compare.getLhs().getType().isInteger(64) || check->getParentOfType<ir::GenerateOp>() ||
      check->getParentOfType<ir::UpdateOp>())
    return;
  const Size a = sizeOf(compare.getLhs()), b = sizeOf(compare.getRhs());
  if (const std::optional<Solution> solution = solve(a, b))
    scopes.back().solutions.try_emplace(solution->atom, solution->value);
  else
    scopes.back().zeros.push_back(a - b);
}

bool Writer::isAsserted(Value condition) const {
  if (llvm::any_of(scopes, [&](const Facts &it) { return it.conditions.contains(condition); }))
    return true;
  auto both = condition.getDefiningOp<arith::AndIOp>();
  return both && isAsserted(both.getLhs()) && isAsserted(both.getRhs());
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Values Writer::operator[](ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value value) { return mapping.lookup(value); });
}

Shaped Writer::tensorOf(Value tensor) {
  return withShape(*this, mapping.lookup(tensor), shapeOf(tensor));
}

Value Writer::convert(Value element, Type type) {
  if (element.getType() == type)
    return element;
  if (auto widened = element.getDefiningOp<arith::ExtFOp>();
      widened && widened.getIn().getType() == type)
    return widened.getIn();
  return type.isF32() ? ops.createOrFold<arith::ExtFOp>(type, element)
                      : ops.createOrFold<arith::TruncFOp>(type, element);
}

Value Writer::writeLoad(ir::LoadOp load) {
  Values index = (*this)[load.getIndex()];
  auto extract = [&] {
    const Value tensor = mapping.lookup(load.getTensor());
    return convert(tensor::ExtractOp::create(ops, tensor, asIndices(index)), load.getType());
  };
  if (!load.getGuard() || isAsserted(load.getGuard()))
    return extract();

  // If there is surely a first element, reading that in vain takes no branch.
  const Value guard = mapping.lookup(load.getGuard());
  if (provablyLess(0, product(shapeOf(load.getTensor())))) {
    for (Value &i : index)
      i = ops.createOrFold<arith::SelectOp>(guard, i, constantI64(ops, ops.getLoc(), 0));
    return extract();
  }
  const Value zero = arith::ConstantOp::create(ops, ops.getZeroAttr(load.getType()));
  auto branch = scf::IfOp::create(ops, load.getType(), guard, /*withElseRegion=*/true);
  const OpBuilder::InsertionGuard restored(ops);
  ops.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(ops, extract());
  ops.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(ops, zero);
  return branch.getResult(0);
}

static bool hasShape(Value tensor) {
  return sizeOperandsOf(tensor) || cast<ShapedType>(tensor.getType()).hasStaticShape();
}

void Writer::write(Operation *op) {
  const Location outer = ops.getLoc();
  if (!isa<UnknownLoc>(op->getLoc()))
    ops.setLoc(op->getLoc());
  llvm::TypeSwitch<Operation *>(op)
      .Case<ir::BindOp, ir::OpaqueOp>([&](auto it) { bind(it, mapping.lookup(it.getValue())); })
      .Case<ir::FloorDivOp, ir::BroadcastOp>(
          [&](auto it) { bind(it, writeSizeFunction(op, (*this)[op->getOperands()])); })
      .Case([&](arith::SelectOp select) {
        bind(select, isAsserted(select.getCondition()) ? mapping.lookup(select.getTrueValue())
                                                       : ops.clone(*op, mapping)->getResult(0));
      })
      .Case([&](ir::CheckOp check) { writeCheck(check); })
      .Case([&](ir::NonceOp nonce) {
        bind(nonce, ops.createOrFold<arith::AddIOp>(mapping.lookup(nonce.getResult()), valueOf(1)));
      })
      .Case([&](ir::LoadOp load) { bind(load, writeLoad(load)); })
      .Case([&](ir::WeightOp weight) { bind(weight, blobs.write(ops, weight)); })
      .Case([&](ir::ReshapeOp it) {
        // Without a shape, the source comes from an argument or a region, and this gives it one.
        const Value source = it.getSource();
        bind(it, hasShape(source) ? reshape(*this, tensorOf(source), shapeOf(it)).value
                                  : mapping.lookup(source));
      })
      .Case([&](ir::GenerateOp formula) { writeFormula(*this, formula); })
      .Default([&](Operation *) {
        if (!writeStatement(*this, op))
          dropOverflowFlags(ops.clone(*op, mapping));
      });
  ops.setLoc(outer);
}

Values Writer::write(Block &block, ValueRange arguments) {
  const Scope scope(*this);
  bind(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    write(&op);
  return (*this)[block.back().getOperands()];
}

} // namespace pliant::exported
