//===- ChooseLayouts.cpp - Order axes so that vectors are contiguous ------===//
// A tensor that is only ever read by index can store its axes in any order. A
// contraction's result gets its columns last, and any other formula gets last
// the axis along which it reads. So a convolution's result becomes channels-last,
// and whatever follows it stays so:
//
//   y[n,o,h,w] = sum_{c,i,j} x[n,h+i,w+j,c] k[o,c,i,j]
//     =>   y[n,h,w,o] = sum_{i,j,c} x[n,h+i,w+j,c] k[o,c,i,j]
//
// Expects: fused formulas, whose reads name stored tensors.
// Leaves:  the order of results, reshaped tensors and values that leave a region.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

/// Reorders the leading operands of a formula or a contraction, and the index that runs over them.
static void permuteLoops(Operation *op, ArrayRef<int64_t> order) {
  SmallVector<Value> sizes(op->getOperands().take_front(order.size()));
  op->setOperands(0, order.size(), applyPermutation(sizes, order));
  Block &body = op->getRegion(0).front();
  SmallVector<BlockArgument> old(body.getArguments().take_front(order.size()));
  for (auto [position, axis] : llvm::enumerate(order))
    old[axis].replaceAllUsesWith(body.insertArgument(position, old[axis].getType(), op->getLoc()));
  body.eraseArguments(order.size(), order.size());
}

static SmallVector<int64_t> withLast(size_t rank, ArrayRef<int64_t> last) {
  SmallVector<int64_t> order;
  for (int64_t axis : llvm::seq<int64_t>(rank))
    if (!llvm::is_contained(last, axis))
      order.push_back(axis);
  llvm::append_range(order, last);
  return order;
}

static void storeLast(ir::GenerateOp formula, ArrayRef<int64_t> axes) {
  if (!llvm::all_of(formula->getUsers(), llvm::IsaPred<ir::LoadOp>))
    return;
  SmallVector<int64_t> order = withLast(formula.getSizes().size(), axes);
  permuteLoops(formula, order);
  for (Value result : formula.getResults()) {
    auto type = cast<RankedTensorType>(result.getType());
    result.setType(type.clone(applyPermutation(type.getShape(), order)));
    for (Operation *user : llvm::to_vector(result.getUsers())) {
      auto load = cast<ir::LoadOp>(user);
      load.getIndexMutable().assign(applyPermutation(SmallVector<Value>(load.getIndex()), order));
    }
  }
}

/// Which of `index` should be the innermost loop for the sake of `loads`, if not the last: the one
/// along which they are contiguous, provided that they jump along the last.
static std::optional<int64_t> betterInnermost(ArrayRef<Value> index, ArrayRef<ir::LoadOp> loads) {
  SizeAnalysis sizes;
  SmallVector<int> scores(index.size());
  for (ir::LoadOp load : loads) {
    if (load.getTensor().getDefiningOp<ir::WeightOp>())
      continue;
    Size address = sizes.addressOf(load.getTensor(), load.getIndex());
    for (auto [i, score] : llvm::zip_equal(index, scores)) {
      std::optional<Size> step = address.coefficientOf(*sizes.of(i).atom());
      if (step != Size(0))
        score += step && step->range().within(0, 1) ? 1 : -1;
    }
  }
  const int *best = llvm::max_element(scores);
  if (index.empty() || scores.back() >= 0 || *best <= 0)
    return std::nullopt;
  return best - scores.begin();
}

static void layOut(Contraction contraction) {
  SmallVector<ir::LoadOp> loads;
  for (Value source : sourcesOf(contraction.a, contraction.stage))
    if (auto load = source.getDefiningOp<ir::LoadOp>())
      loads.push_back(load);
  SmallVector<Value> terms(contraction.sum.getIndex().begin(), contraction.sum.getIndex().end());
  if (std::optional<int64_t> axis = betterInnermost(terms, loads))
    permuteLoops(contraction.sum, withLast(terms.size(), *axis));
  if (contraction.columns.back() != spanningAxes(contraction.stage).back())
    storeLast(contraction.stage, contraction.columns);
}

/// If `load` jumps through a weight as `index` counts, makes it read a transposed one.
static void transposeWeight(ir::LoadOp load, Value index, ir::GenerateOp reader) {
  auto weight = load.getTensor().getDefiningOp<ir::WeightOp>();
  SizeAnalysis sizes;
  Sizes place = sizes.of(load.getIndex());
  int64_t axis = llvm::find(place, sizes.of(index)) - place.begin();
  if (!weight || axis == std::ssize(place) ||
      product(ArrayRef<Size>(sizes.shapeOf(weight)).drop_front(axis + 1)) == 1)
    return;
  OpBuilder builder(reader);
  Location location = weight.getLoc();
  auto extents = llvm::map_to_vector(weight.getType().getShape(), [&](int64_t size) {
    return constantI64(builder, location, size);
  });
  auto copy = ir::GenerateOp::create(builder, location, weight.getType(), extents, nullptr);
  Block *body = builder.createBlock(&copy.getRegion(), {}, ValueRange(extents).getTypes(),
                                    SmallVector<Location>(extents.size(), location));
  Value element =
      ir::LoadOp::create(builder, location, load.getType(), weight, body->getArguments(), Value());
  ir::YieldOp::create(builder, location, element);
  load.getTensorMutable().assign(copy.getResult(0));
  storeLast(copy, axis);
}

/// Integers may be added in any order, as are the codes under a window for a zero point's sake.
static void orderTerms(ir::ReduceOp fold) {
  if (fold.getNumResults() != 1 || !isa_and_present<arith::AddIOp>(combinerOf(fold, 0)))
    return;
  const auto terms = llvm::to_vector_of<Value>(fold.getIndex());
  if (std::optional<int64_t> axis =
          betterInnermost(terms, llvm::to_vector(fold.getOps<ir::LoadOp>())))
    permuteLoops(fold, withLast(terms.size(), *axis));
}

static void layOut(ir::GenerateOp formula) {
  llvm::for_each(formula.getOps<ir::ReduceOp>(), orderTerms);
  SmallVector<int64_t> axes = spanningAxes(formula);
  SmallVector<ir::LoadOp> loads;
  formula.walk([&](ir::LoadOp load) { loads.push_back(load); });
  auto index = llvm::map_to_vector(
      axes, [&](int64_t axis) -> Value { return formula.getBody()->getArgument(axis); });
  if (std::optional<int64_t> best = betterInnermost(index, loads))
    storeLast(formula, axes[*best]);

  // A small weight that is read over and over, as by a depthwise convolution, follows suit.
  axes = spanningAxes(formula);
  for (ir::LoadOp load : loads)
    if (axes.size() > 1 && isa<ir::ReduceOp>(load->getParentOp()))
      transposeWeight(load, formula.getBody()->getArgument(axes.back()), formula);
}

void chooseLayouts(Program &program) {
  for (ir::GenerateOp formula : formulasOf(*program.module)) {
    if (std::optional<Contraction> contraction = contractionOf(formula))
      layOut(*contraction);
    else
      layOut(formula);
  }
}

} // namespace pliant
