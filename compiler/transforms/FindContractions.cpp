//===- FindContractions.cpp - Turn sums of products into contractions -----===//
// The one place that recognizes a contraction. A formula has one if its only fold
// is a sum of products, and if some axis of the formula is one that only one of
// the factors depends on, so that the other's elements are used again and again:
//
//   reduce k: sum + x[i,k] * w[k,j]    =>    contract k, rows i, columns j: x[i,k], w[k,j]
//
// An axis that one factor depends on only through a pick (ir/Pick.h) is a row.
//
// Expects: views inlined, products fused into their sums, and sums that start
//          from zero.
// Leaves:  dot products, short sums of a vector times a matrix, depthwise windows,
//          sums of integers other than i32, sums that can fail, and those whose
//          length varies with the element.
//===----------------------------------------------------------------------===//

#include "compiler/transforms/FindContractions.h"
#include "compiler/builder/core/Builder.h"
#include "compiler/ir/Contraction.h"
#include "compiler/ir/Pick.h"
#include "compiler/target/LoopCosts.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallVectorExtras.h"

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

bool readsOnlyWeights(Value factor, ir::GenerateOp stage) {
  SetVector<Value> tensors = sourcesOf(factor, stage);
  tensors.remove_if([](Value source) { return !isa<TensorType>(source.getType()); });
  return !tensors.empty() && llvm::all_of(tensors, isMadeOfWeights);
}

/// Vectors run along B's columns. B is the matrix, or else the weight, which can be packed ahead of
/// time, or else the factor with the result's last axis.
static bool shouldSwapFactors(const Roles &roles, ir::GenerateOp stage) {
  if (roles.hasVector())
    return roles.columns.empty();
  // Bytes have been given their signs.
  if (roles.a.getType().isInteger(8))
    return false;
  if (const bool isLeft = readsOnlyWeights(roles.a, stage);
      isLeft != readsOnlyWeights(roles.b, stage))
    return isLeft;
  return cast<BlockArgument>(roles.rows.back()).getArgNumber() >
         cast<BlockArgument>(roles.columns.back()).getArgNumber();
}

/// Sorts the axes of `stage`. Those that choose the `pick` of `b`, if it has one, count as A's.
static Roles sortAxes(ir::GenerateOp stage, Value a, Value b, Value pick) {
  SetVector<Value> left = sourcesOf(a, stage);
  if (pick)
    left.insert_range(sourcesOf(pick, stage));
  const SetVector<Value> right = sourcesGiven(pick, b, stage);
  Roles roles{a, b, {}, {}, {}};
  for (int64_t axis : spanningAxes(stage)) {
    Value index = stage.getBody()->getArgument(axis);
    const bool inLeft = left.contains(index), inRight = right.contains(index);
    (inLeft == inRight ? roles.batch : inLeft ? roles.rows : roles.columns).push_back(index);
  }
  return roles;
}

/// The roles in the sum of `a * b`, if a pick chooses the matrix of one of them, which is then B.
static std::optional<Roles> rolesWithPick(ir::GenerateOp stage, Value a, Value b) {
  // Bytes have been given their signs.
  if (!pickBehind(b, stage) && !a.getType().isInteger(8))
    std::swap(a, b);
  const Value pick = pickBehind(b, stage);
  if (!pick)
    return std::nullopt;
  Roles roles = sortAxes(stage, a, b, pick);
  return roles.columns.empty() ? std::nullopt : std::optional(roles);
}

/// Whether `factor` is a window: each of its terms only moves an index that also moves with the
/// stage's. As a matrix, that would copy each element once for each tap.
static bool onlySlides(Value factor, ValueRange terms, ValueRange extents, ir::GenerateOp stage) {
  SmallVector<Value> positions;
  for (Value source : sourcesOf(factor, stage))
    if (auto load = source.getDefiningOp<ir::LoadOp>())
      llvm::append_range(positions, load.getIndex());
  return llvm::all_of(llvm::zip_equal(terms, extents), [&](const auto &loop) {
    const auto &[term, extent] = loop;
    return matchPattern(extent, m_One()) || llvm::any_of(positions, [&](Value position) {
             return dependsOn(position, term, stage) &&
                    dependsOn(position, stage.getBody()->getArguments(), stage);
           });
  });
}

/// Whether each product of a batch is a window of one channel, with too few filters for a tile.
static bool isDepthwise(const Roles &roles, ValueRange terms, ValueRange extents,
                        ir::GenerateOp stage) {
  auto hasFew = [&](ArrayRef<Value> axes) {
    SizeAnalysis sizes;
    Size count = 1;
    for (Value index : axes)
      count = count * sizes.of(stage.getSizes()[cast<BlockArgument>(index).getArgNumber()]);
    return count.range().highest <= costs::kMostDepthwiseFilters;
  };
  return !roles.batch.empty() && isa<FloatType>(roles.a.getType()) &&
         ((hasFew(roles.columns) && onlySlides(roles.a, terms, extents, stage)) ||
          (hasFew(roles.rows) && onlySlides(roles.b, terms, extents, stage)));
}

/// The roles in the sum of `a * b` over the `terms` of `extents`, if that suits the tile kernels.
static std::optional<Roles> rolesIn(ir::GenerateOp stage, Value a, Value b, ValueRange terms,
                                    ValueRange extents) {
  if (!dependsOn(a, terms, stage) || !dependsOn(b, terms, stage))
    return std::nullopt;
  if (std::optional<Roles> roles = rolesWithPick(stage, a, b))
    return roles;

  Roles roles = sortAxes(stage, a, b, /*pick=*/{});
  if (roles.rows.empty() && roles.columns.empty())
    return std::nullopt;
  if (SizeAnalysis sizes; roles.hasVector() &&
                          product(sizes.of(extents)).range().highest < costs::kFewestTermsForVector)
    return std::nullopt;
  if (isDepthwise(roles, terms, extents, stage))
    return std::nullopt;
  if (shouldSwapFactors(roles, stage))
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
static Operation *productSummedBy(ir::ReduceOp fold) {
  if (fold.getNumResults() != 1)
    return nullptr;
  const Value initial = fold.getInitial().front();
  if (matchPattern(initial, m_AnyZeroFloat()))
    return productInSum(fold, 0);
  auto add = dyn_cast_if_present<arith::AddIOp>(combinerOf(fold, 0));
  if (!add || !initial.getType().isInteger(32) || !matchPattern(initial, m_Zero()))
    return nullptr;
  Value term = add->getOperand(add.getLhs() == fold.getRunning().front() ? 1 : 0);
  return term.getParentBlock() == fold.getBody() ? term.getDefiningOp<arith::MulIOp>() : nullptr;
}

std::optional<SumOfProducts> sumOfProductsIn(ir::GenerateOp stage) {
  if (std::optional<Contraction> contraction = contractionOf(stage))
    return {{contraction->sum, llvm::to_vector_of<Value>(contraction->sum.getIndex()),
             contraction->a, contraction->b}};
  ir::ReduceOp fold = soleFoldOf(stage);
  Operation *term = fold ? productSummedBy(fold) : nullptr;
  if (!term)
    return std::nullopt;
  return {
      {fold, llvm::to_vector_of<Value>(fold.getIndex()), term->getOperand(0), term->getOperand(1)}};
}

void findContraction(ir::GenerateOp stage) {
  ir::ReduceOp fold = soleFoldOf(stage);
  Operation *term = fold ? productSummedBy(fold) : nullptr;
  const std::optional<Roles> roles = term ? rolesIn(stage, term->getOperand(0), term->getOperand(1),
                                                    fold.getIndex(), fold.getSizes())
                                          : std::nullopt;
  if (!roles)
    return;

  OpBuilder builder(fold);
  auto sum = ir::ContractOp::create(builder, fold.getLoc(), fold.getType(0), fold.getSizes(),
                                    roles->batch, roles->rows, roles->columns);
  Operation *add = combinerOf(fold, 0);
  sum.getRegion().takeBody(fold.getRegion());
  Block &body = *sum.getBody();
  body.back().setOperands({roles->a, roles->b});
  add->erase();
  if (term->use_empty())
    term->erase();
  body.eraseArgument(sum.getSizes().size());
  fold->replaceAllUsesWith(sum);
  fold.erase();
}

ir::ContractOp rewrite(ir::ContractOp sum, ArrayRef<Size> terms, DType dtype,
                       function_ref<std::pair<Scalar, Scalar>(const Index &)> factors) {
  Builder &builder = Builder::current();
  Block *body = builder.newBlock();
  {
    const Builder::Inside inside(body);
    const auto [a, b] = factors(builder.addIndex(terms));
    builder.create<ir::YieldOp>(valuesOf({a, b}));
  }
  // The sizes belong outside the stage.
  OpBuilder host(sum.getParentOp());
  const SizeWriter writer{host, sum.getLoc(), nullptr, nullptr};
  const auto sizes = llvm::map_to_vector(terms, [&](const Size &n) { return writer.write(n); });
  auto made = builder.create<ir::ContractOp>(builder.computeType(dtype), sizes, sum.getBatch(),
                                             sum.getRows(), sum.getColumns());
  Builder::attach(body, made.getRegion());
  return made;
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
  Value a = yield->getOperand(0), b = yield->getOperand(1);
  if (a.getType() != sum.getType()) {
    a = convertScalarToDtype(builder, location, a, sum.getType(), sum.getUnsignedA());
    b = convertScalarToDtype(builder, location, b, sum.getType(), /*isUnsignedCast=*/false);
  }
  ArithBuilder arithmetic(builder, location);
  yield->setOperands(arithmetic.add(running, arithmetic.mul(a, b)));
  sum->replaceAllUsesWith(fold);
  sum.erase();
}

void canonicalize(ir::ContractOp sum) {
  const std::optional<Roles> roles =
      rolesIn(sum.getParentOp(), sum.getA(), sum.getB(), sum.getIndex(), sum.getSizes());
  if (!roles || (sum.getUnsignedA() && roles->a != sum.getA()))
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
