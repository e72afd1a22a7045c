//===- SizeAnalysis.cpp - Between i64 values and symbolic sizes -----------===//

#include "compiler/ir/SizeAnalysis.h"
#include "compiler/ir/Queries.h"
#include "compiler/sizes/Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pliant {

/// No size takes this many steps to write. A longer chain is data, and is not followed further
/// back.
static constexpr int kDeepest = 512;

Size SizeAnalysis::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  const llvm::SaveAndRestore deeper(depth, depth + 1);
  Size size = analyze(value);
  if (isUnwieldy(size))
    return declare(value, size.range(), "?");
  return known[value] = size;
}

Sizes SizeAnalysis::of(ValueRange values) {
  Sizes sizes;
  for (Value value : values)
    sizes.push_back(of(value));
  return sizes;
}

Sizes SizeAnalysis::shapeOf(Value tensor) {
  if (std::optional<ValueRange> sizes = sizeOperandsOf(tensor))
    return of(*sizes);
  auto type = cast<RankedTensorType>(tensor.getType());
  assert(type.hasStaticShape() && "no sizes are tied to this tensor");
  return {type.getShape().begin(), type.getShape().end()};
}

Size SizeAnalysis::addressOf(Value tensor, ValueRange index) {
  return flatten(of(index), shapeOf(tensor));
}

bool SizeAnalysis::seesThrough(Value value) {
  if (!value.getType().isInteger(64))
    return false;
  const Atom *atom = of(value).atom();
  return !atom || valueOf(*atom) != value;
}

Size SizeAnalysis::declare(Value value, Range range, std::string name) {
  return known[value] = atoms.symbol(range, std::move(name), value.getAsOpaquePointer());
}

Size SizeAnalysis::declareIndex(Value value, const Size &extent) {
  int64_t count = std::clamp<int64_t>(extent.range().highest, 1, kLargestSize);
  return declare(value, {0, count - 1}, "i");
}

Size SizeAnalysis::analyze(Value value) {
  auto symbol = [&](Range range) { return declare(value, range, "?"); };
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    // Each of these has its sizes as its first operands.
    Operation *loop = argument.getOwner()->getParentOp();
    auto reduce = dyn_cast_if_present<ir::ReduceOp>(loop);
    if (isa_and_present<ir::GenerateOp, ir::ContractOp, ir::AttendOp, ir::UpdateOp>(loop) ||
        (reduce && argument.getArgNumber() < reduce.getSizes().size()))
      return declareIndex(value, of(loop->getOperand(argument.getArgNumber())));
    if (loop && loop->hasAttr(kIndependentAttribute))
      return declareIndex(value, of(cast<scf::ForOp>(loop).getUpperBound()));
    return symbol({});
  }
  if (depth > kDeepest && value.getDefiningOp()->getNumOperands() > 1)
    return symbol({});
  auto operand = [&](unsigned i) { return of(value.getDefiningOp()->getOperand(i)); };
  // Left first, since the order in which symbols are met decides the order of terms.
  auto binary = [&](Size (*function)(const Size &, const Size &)) {
    Size left = operand(0);
    return function(left, operand(1));
  };
  // Only `nsw` says that arithmetic is on sizes. Any other may overflow.
  auto arithmetic = [&](auto op, Size (*function)(const Size &, const Size &)) {
    Size result = binary(function);
    return op.hasNoSignedWrap() || isSafeIfWrapped(result) ? result : symbol({});
  };
  return llvm::TypeSwitch<Operation *, Size>(value.getDefiningOp())
      .Case([&](arith::ConstantOp op) { return cast<IntegerAttr>(op.getValue()).getInt(); })
      .Case([&](arith::AddIOp op) { return arithmetic(op, operator+); })
      .Case([&](arith::SubIOp op) { return arithmetic(op, operator-); })
      .Case([&](arith::MulIOp op) { return arithmetic(op, operator*); })
      .Case([&](arith::MinSIOp) { return binary(min); })
      .Case([&](arith::MaxSIOp) { return binary(max); })
      .Case([&](ir::FloorDivOp) { return binary(floorDiv); })
      .Case([&](ir::BroadcastOp op) { return broadcastOf(of(op.getSizes())); })
      .Case([&](ir::BindOp op) {
        return symbol({op.getLowestAttr().getInt(), op.getHighestAttr().getInt()});
      })
      .Case([&](arith::SelectOp) {
        Range a = operand(1).range(), b = operand(2).range();
        return symbol({std::min(a.lowest, b.lowest), std::max(a.highest, b.highest)});
      })
      .Case([&](arith::ExtUIOp op) {
        return symbol(op.getIn().getType().isInteger(1) ? Range{0, 1} : Range{});
      })
      .Default([&](Operation *) { return symbol({}); });
}

//===----------------------------------------------------------------------===//
// SizeWriter
//===----------------------------------------------------------------------===//

template <typename Op, typename... Args>
Value SizeWriter::create(Args &&...args) const {
  Op op = Op::create(builder, location, std::forward<Args>(args)...);
  return adopt ? adopt(op) : op->getResult(0);
}

Value SizeWriter::write(const Atom &atom) const {
  SmallVector<Value> operands;
  for (const Size &operand : atom.operands)
    operands.push_back(write(operand));
  switch (atom.kind) {
  case Atom::Kind::Symbol:
    return lookup ? lookup(SizeAnalysis::valueOf(atom)) : SizeAnalysis::valueOf(atom);
  case Atom::Kind::FloorDiv:
    return create<ir::FloorDivOp>(builder.getI64Type(), operands[0], operands[1]);
  case Atom::Kind::Min:
    return create<arith::MinSIOp>(operands[0], operands[1]);
  case Atom::Kind::Max:
    return create<arith::MaxSIOp>(operands[0], operands[1]);
  case Atom::Kind::Broadcast:
    return create<ir::BroadcastOp>(builder.getI64Type(), operands);
  }
  llvm_unreachable("unknown kind of atom");
}

Value SizeWriter::write(const Size &size) const {
  auto constant = [&](int64_t value) {
    return create<arith::ConstantOp>(builder.getI64IntegerAttr(value));
  };
  auto flags = [](bool mayWrap) {
    return mayWrap ? arith::IntegerOverflowFlags::none : arith::IntegerOverflowFlags::nsw;
  };
  Value sum;
  bool sumMayWrap = false;
  for (const Size::Term &term : size.terms()) {
    const bool mayWrap =
        Size(term.coefficient).mayWrap() ||
        llvm::any_of(term.factors, [](const Atom *factor) { return Size(*factor).mayWrap(); });
    sumMayWrap |= mayWrap;
    Value value;
    auto multiply = [&](Value factor) {
      value = value ? create<arith::MulIOp>(value, factor, flags(mayWrap)) : factor;
    };
    for (const Atom *factor : term.factors)
      multiply(write(*factor));
    if (term.coefficient != 1 || !value)
      multiply(constant(term.coefficient));
    sum = sum ? create<arith::AddIOp>(sum, value, flags(sumMayWrap)) : value;
  }
  return sum ? sum : constant(0);
}

} // namespace pliant
