//===- Contraction.cpp - Recognizing a matrix product by its structure ----===//

#include "compiler/ir/Contraction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

/// A product of a vector and a matrix has no reuse for a tile to exploit. Over fewer terms than
/// this, as in a depthwise convolution, plain vector loops do better.
static constexpr int64_t kFewestTermsForVector = 128;

/// The product that `sum` adds up, if that is all that it does.
static arith::MulFOp termOf(ir::ReduceOp sum) {
  if (sum.getNumResults() != 1 || !sum.getRunning().front().hasOneUse() ||
      !matchPattern(sum.getInitial().front(), m_AnyZeroFloat()))
    return {};
  auto add = sum.getBody()->back().getOperand(0).getDefiningOp<arith::AddFOp>();
  Value running = sum.getRunning().front();
  if (!add || !llvm::is_contained(add->getOperands(), running))
    return {};
  return add->getOperand(add.getLhs() == running ? 1 : 0).getDefiningOp<arith::MulFOp>();
}

static bool isWeightLoad(Value value) {
  auto load = value.getDefiningOp<ir::LoadOp>();
  return load && load.getTensor().getDefiningOp<ir::WeightOp>();
}

static bool isPackedLoad(Value value) {
  return value.getDefiningOp() && value.getDefiningOp()->hasAttr(kPackedAttribute);
}

bool Contraction::isPacked() const { return isPackedLoad(b); }

static bool hasFewTerms(ir::ReduceOp sum) {
  SizeAnalysis sizes;
  return product(sizes.of(sum.getSizes())).range().highest < kFewestTermsForVector;
}

std::optional<Contraction> Contraction::match(ir::GenerateOp stage) {
  SmallVector<ir::ReduceOp> sums;
  stage.walk([&](ir::ReduceOp sum) { sums.push_back(sum); });
  if (sums.size() != 1)
    return std::nullopt;
  ir::ReduceOp sum = sums.front();
  arith::MulFOp term = termOf(sum);
  auto isInside = [&](Value value) {
    return stage.getRegion().isAncestor(value.getParentRegion());
  };
  if (!term || holds<ir::CheckOp>(sum) || llvm::any_of(sum.getSizes(), isInside))
    return std::nullopt;

  Contraction found{stage, sum, term.getLhs(), term.getRhs(), {}, {}, {}};
  SetVector<Value> left = sourcesOf(found.a, stage), right = sourcesOf(found.b, stage);
  for (int64_t axis : spanningAxes(stage)) {
    Value index = stage.getBody()->getArgument(axis);
    bool inLeft = left.contains(index), inRight = right.contains(index);
    (inLeft == inRight ? found.batch : inLeft ? found.rows : found.columns).push_back(axis);
  }
  auto isSummed = [&](const SetVector<Value> &factor) {
    return llvm::any_of(sum.getIndex(), [&](Value index) { return factor.contains(index); });
  };
  bool isVector = found.rows.empty() || found.columns.empty();
  if (!isSummed(left) || !isSummed(right) || (found.rows.empty() && found.columns.empty()) ||
      (isVector && hasFewTerms(sum)))
    return std::nullopt;

  // Vectors run along B's columns. B is the matrix, or else the weight, which can be packed ahead
  // of time, or else the factor with the result's last axis.
  bool swap = found.columns.empty();
  if (isPackedLoad(found.a) || isPackedLoad(found.b))
    swap = isPackedLoad(found.a);
  else if (!isVector && isWeightLoad(found.a) != isWeightLoad(found.b))
    swap = isWeightLoad(found.a);
  else if (!isVector)
    swap = found.rows.back() > found.columns.back();
  if (swap) {
    std::swap(found.a, found.b);
    std::swap(found.rows, found.columns);
  }
  return found;
}

SmallVector<Value> Contraction::indexOf(ArrayRef<int64_t> axes) const {
  return llvm::map_to_vector(
      axes, [&](int64_t axis) -> Value { return stage->getRegion(0).getArgument(axis); });
}

SmallVector<Value> Contraction::sizesOf(ArrayRef<int64_t> axes) const {
  return llvm::map_to_vector(axes, [&](int64_t axis) { return stage->getOperand(axis); });
}

} // namespace pliant
