//===- Softmax.cpp - Recognizing a softmax by its formulas ----------------===//

#include "compiler/schedule/Softmax.h"
#include "compiler/transforms/InPlace.h"
#include "compiler/transforms/Inline.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace pliant {

ir::GenerateOp producerOf(Value value) {
  auto load = value.getDefiningOp<ir::LoadOp>();
  auto reader = load ? load->getParentOfType<ir::GenerateOp>() : nullptr;
  auto producer = reader ? load.getTensor().getDefiningOp<ir::GenerateOp>() : nullptr;
  const bool isAtHand = producer && producer->getBlock() == reader->getBlock() && !load.getGuard();
  return isAtHand && !readsWhatIsUpdatedBefore(producer, reader) ? producer : nullptr;
}

static Value unrounded(Value value) {
  auto widening = value.getDefiningOp<arith::ExtFOp>();
  auto narrowing = widening ? widening.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  return narrowing && narrowing.getIn().getType() == value.getType() ? unrounded(narrowing.getIn())
                                                                     : value;
}

Value open(Value load) {
  Value element = computeAt(producerOf(load), load.getDefiningOp<ir::LoadOp>());
  load.replaceAllUsesWith(element);
  return element;
}

/// Makes `value` what it was before it was rounded or stored, and gives its op if that is an `Op`.
template <typename Op>
static Op openAs(Value &value) {
  for (value = unrounded(value); producerOf(value);)
    value = unrounded(open(value));
  return value.getDefiningOp<Op>();
}

static bool isConstant(Value value, double wanted) {
  APFloat number(0.0);
  return matchPattern(value, m_ConstantFloat(&number)) && number.convertToDouble() == wanted;
}

/// Whether `a` at the index `i` is what `b` is at `j`.
static bool isSame(Value a, Value i, Value b, Value j, SizeAnalysis &sizes) {
  if (a == b || (a == i && b == j))
    return true;
  if (a.getType().isInteger(64) && b.getType().isInteger(64)) {
    const Size moved = sizes.of(a).substitute([&](const Atom &atom) {
      return &atom == sizes.of(i).atom() ? std::optional(sizes.of(j)) : std::nullopt;
    });
    if (moved == sizes.of(b))
      return true;
  }
  Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
  if (!x || !y || x->getNumRegions() != 0 || isa<TensorType>(a.getType()))
    return false;
  auto sameOperands = [&](Value left, Value right) {
    return success(isSame(left, i, right, j, sizes));
  };
  return OperationEquivalence::isEquivalentTo(x, y, sameOperands, nullptr,
                                              OperationEquivalence::IgnoreLocations);
}

/// Whether the algebra says so, or else a check that has passed before `stage` runs.
static bool areEqual(Value a, Value b, Operation *stage, SizeAnalysis &sizes) {
  const Size difference = sizes.of(a) - sizes.of(b);
  for (Operation *op = stage; difference != 0 && op; op = op->getPrevNode()) {
    auto check = dyn_cast<ir::CheckOp>(op);
    auto test = check ? check.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
    if (test && test.getPredicate() == arith::CmpIPredicate::eq &&
        test.getLhs().getType().isInteger(64))
      if (const Size zero = sizes.of(test.getLhs()) - sizes.of(test.getRhs());
          difference == zero || difference == -zero)
        return true;
  }
  return difference == 0;
}

/// Whether `result` is `term` combined over all `keys` by one of the ops, starting from `neutral`.
template <typename... Combiners>
static bool isFoldOf(Value result, Value term, const Loop &keys, double neutral) {
  auto fold = openAs<ir::ReduceOp>(result);
  if (!fold || fold.getNumResults() != 1 || fold.getSizes().size() != 1 ||
      !isConstant(fold.getInitial().front(), neutral))
    return false;
  Operation *combiner = combinerOf(fold, 0);
  if (!isa_and_present<Combiners...>(combiner) ||
      dependsOn(result, keys.index, fold->getParentOfType<ir::GenerateOp>()))
    return false;
  const Value own =
      combiner->getOperand(combiner->getOperand(0) == fold.getRunning().front() ? 1 : 0);
  SizeAnalysis sizes;
  return areEqual(fold.getSizes().front(), keys.extent, fold->getParentOfType<ir::GenerateOp>(),
                  sizes) &&
         isSame(unrounded(own), fold.getIndex().front(), unrounded(term), keys.index, sizes);
}

/// Looks through `select(tested == special, 0, value)`, and gives what is tested.
static Value skipZeroAt(Value &value, double special) {
  auto choice = openAs<arith::SelectOp>(value);
  auto test = choice ? choice.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  if (!test || test.getPredicate() != arith::CmpFPredicate::OEQ ||
      !isConstant(test.getRhs(), special) || !isConstant(choice.getTrueValue(), 0))
    return {};
  value = choice.getFalseValue();
  return test.getLhs();
}

/// `power / total`, where `power` is the exponential of a logit less the row's largest.
static std::optional<Softmax> matchQuotient(Value power, Value total, const Loop &keys) {
  if (!isFoldOf<arith::AddFOp>(total, power, keys, 0))
    return std::nullopt;
  auto exponential = openAs<math::ExpOp>(power);
  Value exponent = exponential ? exponential.getOperand() : Value();
  auto difference = exponent ? openAs<arith::SubFOp>(exponent) : nullptr;
  if (!difference)
    return std::nullopt;
  Value top = difference.getRhs();
  const Value tested = skipZeroAt(top, -HUGE_VAL);
  if (tested && tested != top)
    return std::nullopt;
  // JAX takes the larger of that and minus infinity once more.
  if (auto again = openAs<arith::MaximumFOp>(top))
    top = isConstant(again.getLhs(), -HUGE_VAL)   ? again.getRhs()
          : isConstant(again.getRhs(), -HUGE_VAL) ? again.getLhs()
                                                  : top;
  if (!isFoldOf<arith::MaxNumFOp, arith::MaximumFOp>(top, difference.getLhs(), keys, -HUGE_VAL))
    return std::nullopt;
  return Softmax{difference.getLhs(), tested != nullptr};
}

std::optional<Softmax> matchSoftmax(Value weight, const Loop &keys) {
  Value power, total, tested;
  if (auto quotient = openAs<arith::DivFOp>(weight)) {
    std::tie(power, total) = std::pair(quotient.getLhs(), quotient.getRhs());
  } else if (auto product = weight.getDefiningOp<arith::MulFOp>()) {
    Value scale = product.getRhs();
    tested = skipZeroAt(scale, 0);
    auto reciprocal = openAs<arith::DivFOp>(scale);
    if (!reciprocal || !isConstant(reciprocal.getLhs(), 1) ||
        (tested && tested != reciprocal.getRhs()))
      return std::nullopt;
    std::tie(power, total) = std::pair(product.getLhs(), reciprocal.getRhs());
  } else {
    return std::nullopt;
  }
  std::optional<Softmax> found = matchQuotient(power, total, keys);
  if (found)
    found->isZeroIfMasked &= tested != nullptr;
  return found;
}

} // namespace pliant
