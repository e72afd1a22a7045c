//===- FindContractions.cpp - Turn sums of products into contractions -----===//
// The one place that recognizes a contraction. A formula has one if its only fold
// is a sum of products, and if some axis of the formula is one that only one of
// the factors depends on, so that the other's elements are used again and again:
//
//   reduce k: sum + x[i,k] * w[k,j]    =>    contract k, rows i, columns j: x[i,k], w[k,j]
//
// Expects: views inlined, products fused into their sums, and sums that start
//          from zero.
// Leaves:  dot products, short sums of a vector times a matrix, sums of integers,
//          sums that can fail, and those whose length varies with the element.
//===----------------------------------------------------------------------===//

#include "compiler/transforms/FindContractions.h"
#include "compiler/ir/Contraction.h"
#include "compiler/target/LoopCosts.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pliant {

namespace {

/// The two factors, and the index variables of the stage by which of the factors depend on them.
struct Roles {
  Value a, b;
  SmallVector<Value> batch, rows, columns;

  bool hasVector() const { return rows.empty() || columns.empty(); }
};

} // namespace

static bool isWeightLoad(Value value) {
  auto load = value.getDefiningOp<ir::LoadOp>();
  return load && load.getTensor().getDefiningOp<ir::WeightOp>();
}

/// Vectors run along B's columns. B is the matrix, or else the weight, which can be packed ahead of
/// time, or else the factor with the result's last axis.
static bool shouldSwapFactors(const Roles &roles) {
  if (roles.hasVector())
    return roles.columns.empty();
  if (isWeightLoad(roles.a) != isWeightLoad(roles.b))
    return isWeightLoad(roles.a);
  return cast<BlockArgument>(roles.rows.back()).getArgNumber() >
         cast<BlockArgument>(roles.columns.back()).getArgNumber();
}

/// The roles in the sum of `a * b` over the `terms` of `extents`, if that suits the tile kernels.
static std::optional<Roles> rolesIn(ir::GenerateOp stage, Value a, Value b,
                                    ArrayRef<BlockArgument> terms, ValueRange extents) {
  const SetVector<Value> left = sourcesOf(a, stage), right = sourcesOf(b, stage);
  auto isSummed = [&](const SetVector<Value> &factor) {
    return llvm::any_of(terms, [&](Value index) { return factor.contains(index); });
  };
  if (!isSummed(left) || !isSummed(right))
    return std::nullopt;

  Roles roles{a, b, {}, {}, {}};
  for (int64_t axis : spanningAxes(stage)) {
    Value index = stage.getBody()->getArgument(axis);
    const bool inLeft = left.contains(index), inRight = right.contains(index);
    (inLeft == inRight ? roles.batch : inLeft ? roles.rows : roles.columns).push_back(index);
  }
  if (roles.rows.empty() && roles.columns.empty())
    return std::nullopt;
  if (SizeAnalysis sizes; roles.hasVector() &&
                          product(sizes.of(extents)).range().highest < costs::kFewestTermsForVector)
    return std::nullopt;
  if (shouldSwapFactors(roles))
    return Roles{b, a, roles.batch, roles.columns, roles.rows};
  return roles;
}

/// The fold of `stage`, if it has just one, which has the same extents for each element and cannot
/// fail.
static ir::ReduceOp soleFoldOf(ir::GenerateOp stage) {
  SmallVector<ir::ReduceOp> folds;
  stage.walk([&](ir::ReduceOp fold) { folds.push_back(fold); });
  if (folds.size() != 1 || folds.front()->getParentOp() != stage)
    return {};
  auto varies = [&](Value extent) { return extent.getParentBlock() == stage.getBody(); };
  ir::ReduceOp fold = folds.front();
  return llvm::any_of(fold.getSizes(), varies) || holds<ir::CheckOp>(fold) ? nullptr : fold;
}

/// The product that `fold` adds up from zero, if that is all that it does.
static arith::MulFOp productSummedBy(ir::ReduceOp fold) {
  if (fold.getNumResults() != 1 || !matchPattern(fold.getInitial().front(), m_AnyZeroFloat()))
    return {};
  return productInSum(fold, 0);
}

void findContraction(ir::GenerateOp stage) {
  ir::ReduceOp fold = soleFoldOf(stage);
  arith::MulFOp term = fold ? productSummedBy(fold) : nullptr;
  const std::optional<Roles> roles =
      term ? rolesIn(stage, term.getLhs(), term.getRhs(), fold.getIndex(), fold.getSizes())
           : std::nullopt;
  if (!roles)
    return;

  OpBuilder builder(fold);
  auto sum = ir::ContractOp::create(builder, fold.getLoc(), term.getType(), fold.getSizes(),
                                    roles->batch, roles->rows, roles->columns);
  Operation *add = combinerOf(fold, 0);
  sum.getRegion().takeBody(fold.getRegion());
  Block &body = *sum.getBody();
  body.back().setOperands({roles->a, roles->b});
  add->erase();
  if (term->use_empty())
    term.erase();
  body.eraseArgument(sum.getSizes().size());
  fold->replaceAllUsesWith(sum);
  fold.erase();
}

void expand(ir::ContractOp sum) {
  OpBuilder builder(sum);
  const Location location = sum.getLoc();
  Value zero = arith::ConstantOp::create(builder, location, builder.getZeroAttr(sum.getType()));
  auto fold = ir::ReduceOp::create(builder, location, sum.getType(), sum.getSizes(), zero);
  fold.getRegion().takeBody(sum.getRegion());

  Operation *yield = &fold.getBody()->back();
  builder.setInsertionPoint(yield);
  Value running = fold.getBody()->addArgument(sum.getType(), location);
  Value term = arith::MulFOp::create(builder, location, yield->getOperand(0), yield->getOperand(1));
  Value next = arith::AddFOp::create(builder, location, running, term);
  yield->setOperands(next);
  sum->replaceAllUsesWith(fold);
  sum.erase();
}

void canonicalize(ir::ContractOp sum) {
  const std::optional<Roles> roles =
      rolesIn(sum.getParentOp(), sum.getA(), sum.getB(), sum.getIndex(), sum.getSizes());
  if (!roles)
    return expand(sum);
  sum.getBatchMutable().assign(roles->batch);
  sum.getRowsMutable().assign(roles->rows);
  sum.getColumnsMutable().assign(roles->columns);
  sum.getBody()->back().setOperands({roles->a, roles->b});
}

void findContractions(Program &program) {
  llvm::for_each(formulasOf(*program.module), findContraction);
}

} // namespace pliant
