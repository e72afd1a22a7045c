//===- ChooseLayouts.cpp - Order axes so that vectors are contiguous ------===//
// A tensor that is only ever read by index can store its axes in any order. A
// contraction's result gets its columns last, and any other formula gets last
// the axis along which it reads. So a convolution's result becomes channels-last,
// and whatever follows it stays so:
//
//   y[n,o,h,w] = sum_{c,i,j} x[n,h+i,w+j,c] k[o,c,i,j]
//     =>   y[n,h,w,o] = sum_{i,j,c} x[n,h+i,w+j,c] k[o,c,i,j]
//
// Inputs, results and reshaped tensors keep their order. Where it pays, a CPU works
// on a transposed copy of them.
//
// Expects: fused formulas, whose reads name stored tensors.
//===----------------------------------------------------------------------===//

#include "compiler/ir/Contraction.h"
#include "compiler/target/LoopCosts.h"
#include "compiler/transforms/Layout.h"
#include "compiler/transforms/Passes.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace pliant {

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

/// The one axis of its tensor that `load` steps along as `index` counts, unless that is in effect
/// the last.
static std::optional<int64_t> outerAxisAlong(ir::LoadOp load, Value index) {
  SizeAnalysis sizes;
  const Atom &own = *sizes.of(index).atom();
  const Sizes place = sizes.of(load.getIndex());
  auto moves = [&](const Size &position) { return position.contains(own); };
  const int64_t axis = llvm::find_if(place, moves) - place.begin();
  if (llvm::count_if(place, moves) != 1 || place[axis].coefficientOf(own) != Size(1) ||
      product(ArrayRef<Size>(sizes.shapeOf(load.getTensor())).drop_front(axis + 1)) == 1)
    return std::nullopt;
  return axis;
}

static bool isLong(Value extent) {
  SizeAnalysis sizes;
  return sizes.of(extent).range().highest >= costs::kShortestCopiedAxis;
}

/// A factor that is not a plain matrix is computed along its terms, and a window reads each element
/// several times. If the channels are not last, as in a model's input, it pays to make a copy in
/// which they are.
static void readChannelsLast(Contraction contraction, ArrayRef<ir::LoadOp> loads) {
  const auto terms = llvm::to_vector_of<Value>(contraction.sum.getIndex());
  auto movesWithRows = [&](Value position) {
    return dependsOn(position, contraction.indexOf(contraction.rows), contraction.stage);
  };
  for (ir::LoadOp load : loads) {
    if (load.getIndex().empty() || !movesWithRows(load.getIndex().back()))
      continue;
    if (contraction.rows.size() == 1 &&
        !dependsOn(load.getIndex().back(), terms, contraction.stage))
      continue;
    for (auto [term, extent] : llvm::zip(terms, contraction.sum.getSizes()))
      if (const std::optional<int64_t> axis = outerAxisAlong(load, term);
          axis && !movesWithRows(load.getIndex()[*axis]) && isLong(extent)) {
        readTransposed(load, *axis, contraction.stage);
        break;
      }
  }
}

static void layOut(Contraction contraction, const Target &target) {
  SmallVector<ir::LoadOp> loads;
  for (Value source : sourcesOf(contraction.a, contraction.stage))
    if (auto load = source.getDefiningOp<ir::LoadOp>())
      loads.push_back(load);
  if (!target.gpu)
    readChannelsLast(contraction, loads);
  SmallVector<Value> terms;
  llvm::copy_if(contraction.sum.getIndex(), std::back_inserter(terms),
                [](Value term) { return !term.use_empty(); });
  if (std::optional<int64_t> best = betterInnermost(terms, loads))
    permuteLoops(contraction.sum, withLast(contraction.sum.getSizes().size(),
                                           cast<BlockArgument>(terms[*best]).getArgNumber()));
  // On a CPU, a transposed copy costs less than an epilogue that scatters.
  if (contraction.columns.back() != spanningAxes(contraction.stage).back() &&
      (!target.gpu || hasFreeLayout(contraction.stage)))
    storeLast(contraction.stage, contraction.columns);
}

/// An update has its vector along its last axis. What it reads several times across that axis, as
/// Winograd's input transform does an image, is copied first.
static void layOut(ir::UpdateOp update) {
  if (update.getSizes().empty() || !isLong(update.getSizes().back()))
    return;
  const Value index = update.getBody()->getArgument(update.getSizes().size() - 1);
  llvm::MapVector<std::pair<Value, int64_t>, SmallVector<ir::LoadOp>> reads;
  for (ir::LoadOp load : update.getOps<ir::LoadOp>())
    if (const std::optional<int64_t> axis = outerAxisAlong(load, index))
      reads[{load.getTensor(), *axis}].push_back(load);
  for (const auto &[source, loads] : reads)
    if (std::ssize(loads) > costs::kGatherCost)
      readTransposed(loads, source.second, update);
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

static bool isWindow(ir::ReduceOp fold) {
  SizeAnalysis sizes;
  return fold.getSizes().size() > 1 && product(sizes.of(fold.getSizes())).constant();
}

static void layOut(ir::GenerateOp formula, const Target &target) {
  llvm::for_each(formula.getOps<ir::ReduceOp>(), orderTerms);
  SmallVector<int64_t> axes = spanningAxes(formula);
  SmallVector<ir::LoadOp> loads;
  formula.walk([&](ir::LoadOp load) { loads.push_back(load); });
  auto index = llvm::map_to_vector(
      axes, [&](int64_t axis) -> Value { return formula.getBody()->getArgument(axis); });
  // One transposed copy also costs less than gathers that cannot be turned in registers.
  auto hasNoStride = [&](ir::LoadOp load) {
    SizeAnalysis sizes;
    return !index.empty() && !sizes.addressOf(load.getTensor(), load.getIndex())
                                  .coefficientOf(*sizes.of(index.back()).atom());
  };
  const bool isWorthCopy = !target.gpu && (llvm::any_of(loads, hasNoStride) ||
                                           llvm::any_of(formula.getOps<ir::ReduceOp>(), isWindow));
  if (std::optional<int64_t> best = betterInnermost(index, loads);
      best && (hasFreeLayout(formula) || (isWorthCopy && isLong(formula.getSizes()[axes[*best]]))))
    storeLast(formula, axes[*best]);

  // A small weight that is read over and over, as by a depthwise convolution, follows suit.
  axes = spanningAxes(formula);
  for (ir::LoadOp load : loads) {
    if (axes.size() < 2 || !isa<ir::ReduceOp>(load->getParentOp()) ||
        !load.getTensor().getDefiningOp<ir::WeightOp>())
      continue;
    if (std::optional<int64_t> axis =
            outerAxisAlong(load, formula.getBody()->getArgument(axes.back())))
      readTransposed(load, *axis, formula);
  }
}

void chooseLayouts(Program &program, const Target &target) {
  Ops stages;
  program.module->walk([&](Operation *op) {
    if (isa<ir::GenerateOp>(op) || (isa<ir::UpdateOp>(op) && !target.gpu))
      stages.push_back(op);
  });
  for (Operation *stage : stages) {
    if (auto update = dyn_cast<ir::UpdateOp>(stage))
      layOut(update);
    else if (std::optional<Contraction> contraction = contractionOf(stage))
      layOut(*contraction, target);
    else
      layOut(cast<ir::GenerateOp>(stage), target);
  }
}

} // namespace pliant
