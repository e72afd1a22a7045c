//===- TiledStage.cpp - A contraction or attention, as tiles see it -------===//

#include "compiler/schedule/gpu/TiledStage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant::gpu {

Operation *tiledFoldOf(Operation *stage) {
  Block &body = stage->getRegion(0).front();
  auto found = llvm::find_if(body, llvm::IsaPred<ir::ContractOp, ir::AttendOp>);
  return found == body.end() ? nullptr : &*found;
}

TiledStage::TiledStage(Operation *fold, SizeAnalysis &sizes)
    : fold(fold), plan(findPlan<plan::BlockTilesAttr>(fold)) {
  Operation *stage = fold->getParentOp();
  auto addFactor = [&](Region &region, unsigned number, const Loops &own, const Loops &summed) {
    factors.emplace_back(region.front().back().getOperand(number), own, summed, &region.front(),
                         sizes);
  };
  if (auto attend = dyn_cast<ir::AttendOp>(fold)) {
    auto loopsOver = [&](ValueRange index) {
      return llvm::map_to_vector<4>(index, [&](Value i) {
        return Loop{i, stage->getOperand(cast<BlockArgument>(i).getArgNumber())};
      });
    };
    batch = loopsOver(attend.getBatch());
    rows = loopsOver(attend.getRows());
    columns = loopsOver(attend.getColumn());
    terms = {{attend.getValue().getArgument(0), attend.getKeys()}};
    const Loops keys{{attend.getFactors().getArgument(0), attend.getKeys()}},
        features{{attend.getFactors().getArgument(1), attend.getFeatures()}};
    addFactor(attend.getFactors(), 0, rows, features);
    addFactor(attend.getFactors(), 1, keys, features);
    addFactor(attend.getValue(), 0, columns, terms);
  } else {
    const ProductLoops loops(Contraction(cast<ir::ContractOp>(fold)), sizes);
    std::tie(batch, rows, columns, terms) =
        std::tie(loops.batch, loops.rows, loops.columns, loops.terms);
    addFactor(fold->getRegion(0), 0, rows, terms);
    addFactor(fold->getRegion(0), 1, columns, terms);
  }
  const int64_t last = spanningAxes(cast<ir::GenerateOp>(stage)).back();
  isTransposed = !rows.empty() && rows.back().index == stage->getRegion(0).getArgument(last);
  if (plan)
    for (auto [factor, fetch] : llvm::zip_equal(factors, plan.getFactors()))
      factor.follow(fetch, plan.getElement());
}

Loops TiledStage::points() const {
  return llvm::to_vector_of<Loop, 4>(llvm::concat<const Loop>(batch, across(), along()));
}

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

static bool isMinusInfinity(Value value) {
  APFloat number(0.0);
  return matchPattern(value, m_ConstantFloat(&number)) && number.isNegInfinity();
}

using Conditions = SmallVector<std::pair<arith::CmpIOp, bool>>;

/// Adds the comparisons that all have to come out so, for `condition` to be `wanted`.
static void addNecessary(Value condition, bool wanted, Conditions &found) {
  Operation *op = condition.getDefiningOp();
  if (auto compare = dyn_cast_if_present<arith::CmpIOp>(op))
    found.emplace_back(compare, wanted);
  else if (wanted ? isa_and_present<arith::AndIOp>(op) : isa_and_present<arith::OrIOp>(op))
    for (Value operand : op->getOperands())
      addNecessary(operand, wanted, found);
  else if (isa_and_present<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    addNecessary(op->getOperand(0), !wanted, found);
}

/// The same for `logit` to be more than minus infinity.
static void addNecessary(Value logit, Conditions &found) {
  Operation *op = logit.getDefiningOp();
  if (auto choice = dyn_cast_if_present<arith::SelectOp>(op)) {
    const bool masksIfTrue = isMinusInfinity(choice.getTrueValue());
    if (!masksIfTrue && !isMinusInfinity(choice.getFalseValue()))
      return;
    addNecessary(choice.getCondition(), !masksIfTrue, found);
    addNecessary(masksIfTrue ? choice.getFalseValue() : choice.getTrueValue(), found);
  } else if (isa_and_present<arith::AddFOp, arith::ExtFOp, arith::TruncFOp>(op)) {
    for (Value operand : op->getOperands())
      addNecessary(operand, found);
  }
}

/// What is not negative just where `compare` comes out as `wanted`.
static std::optional<Size> marginOf(arith::CmpIOp compare, bool wanted, SizeAnalysis &sizes) {
  using enum arith::CmpIPredicate;
  // Within this, no difference of two sides can overflow.
  constexpr int64_t kLimit = int64_t{1} << 61;
  if (!compare.getLhs().getType().isInteger(64))
    return std::nullopt;
  const Size left = sizes.of(compare.getLhs()), right = sizes.of(compare.getRhs());
  if (!left.range().within(-kLimit, kLimit) || !right.range().within(-kLimit, kLimit))
    return std::nullopt;
  switch (wanted ? compare.getPredicate() : arith::invertPredicate(compare.getPredicate())) {
  case sle:
    return right - left;
  case slt:
    return right - left - 1;
  case sge:
    return left - right;
  case sgt:
    return left - right - 1;
  default:
    return std::nullopt;
  }
}

SmallVector<KeyBound> keyBoundsOf(ir::AttendOp attend, SizeAnalysis &sizes) {
  Conditions conditions;
  addNecessary(attend.getLogit().front().back().getOperand(0), conditions);
  const Value key = attend.getLogit().getArgument(0);
  const Value row = attend.getRows().empty() ? key : attend.getRows().front();
  auto isOtherVariable = [&](const Atom &atom) {
    const Value value = atom.handle ? SizeAnalysis::valueOf(atom) : Value();
    return value && value != key && value != row && !isKnownAtLaunch(value) &&
           !llvm::is_contained(attend.getBatch(), value);
  };

  SmallVector<KeyBound> bounds;
  for (auto [compare, wanted] : conditions) {
    const std::optional<Size> margin = marginOf(compare, wanted, sizes);
    if (!margin || margin->anyAtom(isOtherVariable))
      continue;
    const Atom &ofRow = *sizes.of(row).atom();
    const std::optional<Size> slope = margin->coefficientOf(*sizes.of(key).atom());
    if (slope && !slope->contains(ofRow) && margin->coefficientOf(ofRow))
      bounds.push_back({compare, wanted, *margin, *slope});
  }
  return bounds;
}

} // namespace pliant::gpu
