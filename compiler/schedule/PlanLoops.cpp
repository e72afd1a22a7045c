//===- PlanLoops.cpp - Vectors, unrolling, peeling and long sums ----------===//
// Of the loops around any op, one gets the vector: the inner loop of its stage, or
// that of a fold, whichever reads memory better. So the sum of each row takes its
// terms a vector at a time, and the sum of each column takes a vector of columns.
//===----------------------------------------------------------------------===//

#include "compiler/schedule/PlanLoops.h"
#include "compiler/target/LoopCosts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <bit>

using namespace mlir;

namespace pliant {

//===----------------------------------------------------------------------===//
// Folds
//===----------------------------------------------------------------------===//

/// The interval between carries, for a loop of `reduce` that takes at most `mostSteps`.
static int64_t carryIntervalOf(ir::ReduceOp reduce, int64_t mostSteps) {
  const bool hasSum = llvm::any_of(llvm::seq(reduce.getNumResults()),
                                   [&](size_t number) { return bool(termOfSum(reduce, number)); });
  return hasSum ? costs::stepsPerCarry(mostSteps) : 0;
}

/// Plans `loops`, which are those of `reduce` that get no vector.
static void planScalarFold(ir::ReduceOp reduce, ArrayRef<Loop> loops, SizeAnalysis &sizes) {
  const bool isShort = tripsOf(loopsOf(reduce), sizes).range().within(0, costs::kMostUnrolledTrips);
  const auto unrolled = llvm::filter_to_vector(loops, [&](const Loop &loop) {
    // An axis may be long all the same, if another one is empty.
    const std::optional<int64_t> trips = sizes.of(loop.extent).constant();
    return isShort && trips && *trips <= costs::kMostUnrolledTrips;
  });
  setPlan<plan::FoldAttr>(reduce, axesOf(unrolled),
                          carryIntervalOf(reduce, tripsOf(loops, sizes).range().highest));
}

/// Whether `loop` may run for so long that a cancelled call should not wait for it.
static bool needsPolls(Operation *loop, SizeAnalysis &sizes) {
  Size trips = kLargestSize;
  if (auto reduce = dyn_cast<ir::ReduceOp>(loop))
    trips = tripsOf(loopsOf(reduce), sizes);
  else if (auto counted = dyn_cast<scf::ForOp>(loop))
    trips = sizes.of(counted.getUpperBound()) - sizes.of(counted.getLowerBound());
  auto holdsLoop = [](Operation &op) { return holds<ir::ReduceOp, scf::ForOp, scf::WhileOp>(&op); };
  return trips.range().highest > costs::kMostUnpolledTrips ||
         llvm::any_of(loop->getRegion(0).getOps(), holdsLoop);
}

void planScalarLoops(func::FuncOp function, SizeAnalysis &sizes) {
  function.walk([&](Operation *op) {
    if (auto reduce = dyn_cast<ir::ReduceOp>(op))
      planScalarFold(reduce, loopsOf(reduce), sizes);
    if (isa<ir::ReduceOp, scf::ForOp, scf::WhileOp>(op) && needsPolls(op, sizes))
      op->setAttr(kPollsAttribute, UnitAttr::get(op->getContext()));
  });
}

/// The loops of `reduce`, if its terms are worth taking a vector at a time.
static std::optional<Nest> vectorNestOf(ir::ReduceOp reduce, SizeAnalysis &sizes) {
  if (combinersOf(reduce).empty())
    return std::nullopt;
  Nest nest = nestOf(reduce, sizes);
  if (!nest.admitsLanes || nest.contiguity < 0 ||
      tripsOf(nest.inner, sizes).range().highest < costs::kFewestVectorTerms)
    return std::nullopt;
  return nest;
}

/// Gives a vector to the outermost folds and independent loops among `ops` that suit one. No loop
/// around them has it.
static void vectorizeFolds(ArrayRef<Operation *> ops, SizeAnalysis &sizes, const Target &target) {
  const int64_t lanes = costs::lanesOf(target);
  auto visit = [&](Operation *op) {
    if (op->hasAttr(kIndependentAttribute)) {
      const auto [loops, body] = IndependentLoop(op);
      op->setAttr(plan::SweepAttr::getMnemonic(),
                  planSweep(op, Nest(loops, body, sizes), sizes, target));
      return WalkResult::skip();
    }
    auto reduce = dyn_cast<ir::ReduceOp>(op);
    const std::optional<Nest> nest = reduce ? vectorNestOf(reduce, sizes) : std::nullopt;
    if (!nest)
      return WalkResult::advance();
    const int64_t mostTrips =
        tripsOf(nest->inner, sizes).range().highest / (costs::kAccumulators * lanes);
    setPlan<plan::VectorFoldAttr>(reduce, axesOf(nest->inner), lanes, costs::kAccumulators,
                                  carryIntervalOf(reduce, mostTrips));
    planScalarFold(reduce, nest->outer, sizes);
    vectorizeFolds(nest->invariant, sizes, target);
    return WalkResult::skip();
  };
  for (Operation *op : ops)
    op->walk<WalkOrder::PreOrder>(visit);
}

//===----------------------------------------------------------------------===//
// Sweeps
//===----------------------------------------------------------------------===//

static bool holdsLoops(const Nest &nest) { return llvm::any_of(nest.varying, holds<scf::ForOp>); }

bool suitsVector(const Nest &nest, SizeAnalysis &sizes) {
  // A scan along the rows is better off alone in each than gathering from many.
  if (holdsLoops(nest) && nest.contiguity <= 0)
    return false;
  auto readsBetter = [&](Operation *op) {
    auto reduce = dyn_cast<ir::ReduceOp>(op);
    const std::optional<Nest> own = reduce ? vectorNestOf(reduce, sizes) : std::nullopt;
    return own && own->contiguity > Nest(nest.inner, op, sizes).contiguity;
  };
  return nest.admitsLanes && llvm::none_of(nest.varying, readsBetter);
}

/// A window's reads are each guarded, but away from the edges all guards hold. Marks the loads
/// whose guards stay the same along the inner loop, if it pays to test them ahead of it.
static bool peelGuards(const Nest &nest, SizeAnalysis &sizes) {
  SmallVector<ir::LoadOp> peeled;
  DenseSet<std::pair<Block *, Value>> guards;
  int64_t spared = 0;
  auto consider = [&](ir::LoadOp load, int64_t timesInTrip) {
    if (!load.getGuard() || nest.changing.contains(load.getGuard()))
      return;
    peeled.push_back(load);
    spared += guards.insert({load->getBlock(), load.getGuard()}).second ? timesInTrip : 0;
  };
  for (Operation *op : nest.varying) {
    if (auto load = dyn_cast<ir::LoadOp>(op))
      consider(load, 1);
    auto window = dyn_cast<ir::ReduceOp>(op);
    const std::optional<int64_t> taps =
        window ? tripsOf(loopsOf(window), sizes).constant() : std::nullopt;
    if (taps && *taps <= costs::kLargestPeeledWindow)
      for (ir::LoadOp load : window.getOps<ir::LoadOp>())
        consider(load, *taps);
  }
  if (spared < costs::kFewestPeeledGuards)
    return false;
  for (ir::LoadOp load : peeled)
    load->setAttr(kPeeledAttribute, UnitAttr::get(load.getContext()));
  return true;
}

/// Marks the gathers along a last axis whose places are the same in every row: a function of the
/// index, or a table's entries. Those mostly go up a little at a time.
static bool markNearGathers(const Nest &nest, SizeAnalysis &sizes, const Target &target) {
  const Value index = nest.inner.back().index;
  auto isTableEntry = [&](Value value) {
    return sizes.of(value).anyAtom([&](const Atom &atom) {
      auto entry = atom.handle ? SizeAnalysis::valueOf(atom).getDefiningOp<ir::LoadOp>() : nullptr;
      auto movesWithRow = [&](const Loop &loop) {
        return llvm::is_contained(entry.getIndex(), loop.index);
      };
      return entry && !nest.outer.empty() && llvm::is_contained(entry.getIndex(), index) &&
             llvm::none_of(nest.outer, movesWithRow);
    });
  };
  bool hasAny = false;
  for (Operation *op : nest.varying)
    op->walk([&](ir::LoadOp load) {
      if (!target.permutesLanes() || bytesOf(elementTypeOf(load.getTensor())) != 4 ||
          load.getIndex().empty() || !nest.changing.contains(load.getIndex().back()) ||
          llvm::any_of(load.getIndex().drop_back(),
                       [&](Value i) { return nest.changing.contains(i); }))
        return;
      const Size address = sizes.addressOf(load.getTensor(), load.getIndex());
      const bool isComputed = !address.coefficientOf(*sizes.of(index).atom());
      if (isComputed || isTableEntry(load.getIndex().back())) {
        load->setAttr(kNearAttribute, UnitAttr::get(load.getContext()));
        hasAny = true;
      }
    });
  return hasAny;
}

/// Whether the inner loop of `nest` has nothing wider than bytes, apart from its positions, and
/// reads them in runs.
static bool movesBytes(const Nest &nest) {
  auto isNarrow = [](Type type) { return type.isInteger(1) || type.isInteger(8); };
  auto staysNarrow = [&](Operation *op) {
    if (isa<ir::LoadOp>(op))
      return isNarrow(op->getResult(0).getType());
    const bool isPosition = op->getNumResults() == 1 && op->getResult(0).getType().isInteger(64);
    return op->getNumRegions() == 0 &&
           (isPosition || (llvm::all_of(op->getOperandTypes(), isNarrow) &&
                           llvm::all_of(op->getResultTypes(), isNarrow)));
  };
  return nest.contiguity > 0 && llvm::all_of(nest.varying, staysNarrow);
}

/// Whether each point has a long chain of steps, each of which waits for the last, and there may be
/// `width` neighbours to keep going at once.
static bool goesDownColumns(const Nest &nest, SizeAnalysis &sizes, int64_t width) {
  auto isLong = [&](Operation *op) {
    auto fold = dyn_cast<ir::ReduceOp>(op);
    return isa<scf::ForOp>(op) ||
           (fold && tripsOf(loopsOf(fold), sizes).range().highest > costs::kMostUnrolledTrips);
  };
  return nest.contiguity > 0 && llvm::any_of(nest.varying, isLong) &&
         tripsOf(nest.inner, sizes).range().highest >= width;
}

static SmallVector<plan::StretchAttr> vectorStretchesFor(const Nest &nest, MLIRContext *context,
                                                         SizeAnalysis &sizes,
                                                         const Target &target) {
  using enum plan::StretchKind;
  int64_t ops = 0;
  for (Operation *op : nest.varying)
    ops += countOps(op);
  const bool isShort = ops < costs::kShortLoopOps;
  // A permutation has the lanes of one register.
  const bool permutes = markNearGathers(nest, sizes, target);
  const bool isPaired = !isShort && !permutes && ops <= costs::mostPairedOps(target);
  const int64_t lanes = costs::lanesOf(target);

  SmallVector<plan::StretchAttr> stretches;
  if (movesBytes(nest) && tripsOf(nest.inner, sizes).range().highest >= target.vectorBytes)
    stretches.push_back(plan::StretchAttr::get(context, target.vectorBytes, Whole));
  else if (peelGuards(nest, sizes))
    stretches.push_back(plan::StretchAttr::get(context, isPaired ? 2 * lanes : lanes, Interior));
  else if (isShort && !permutes && goesDownColumns(nest, sizes, costs::kAccumulators * lanes))
    stretches.push_back(plan::StretchAttr::get(context, costs::kAccumulators * lanes, Whole));
  else if (isPaired)
    stretches.push_back(plan::StretchAttr::get(context, 2 * lanes, Whole));
  if (isShort || !target.hasFreeMasks)
    stretches.push_back(plan::StretchAttr::get(context, lanes, Whole));
  // A loop that is known to be short takes a narrower vector, whose masks and indices cost less.
  const uint64_t needed =
      std::clamp(tripsOf(nest.inner, sizes).range().highest, costs::kFewestLanes, lanes);
  stretches.push_back(plan::StretchAttr::get(context, std::bit_ceil(needed), Masked));
  return stretches;
}

/// Whether the folds in `nest` have vectors, but may turn out too short to fill them. Gathering a
/// term for each lane then beats combining the lanes for each point, if that has to mind NaN.
static bool mayHaveShortFolds(const Nest &nest, SizeAnalysis &sizes, int64_t lanes) {
  const auto folds = llvm::filter_to_vector(nest.varying, holds<ir::ReduceOp>);
  auto mayBeShort = [&](Operation *op) {
    auto fold = dyn_cast<ir::ReduceOp>(op);
    return fold && findPlan<plan::VectorFoldAttr>(fold) &&
           holds<arith::MaximumFOp, arith::MinimumFOp>(fold) && outermostFoldsIn(fold).empty() &&
           llvm::all_of(fold.getSizes(), isKnownAtLaunch) &&
           tripsOf(loopsOf(fold), sizes).range().lowest < lanes / 2;
  };
  return nest.admitsLanes && !folds.empty() && llvm::all_of(folds, mayBeShort) &&
         tripsOf(nest.inner, sizes).range().highest >= lanes;
}

plan::SweepAttr planSweep(Operation *op, const Nest &nest, SizeAnalysis &sizes,
                          const Target &target) {
  MLIRContext *context = op->getContext();
  vectorizeFolds(nest.invariant, sizes, target);
  SmallVector<plan::StretchAttr> stretches;
  if (suitsVector(nest, sizes)) {
    stretches = vectorStretchesFor(nest, context, sizes, target);
  } else {
    vectorizeFolds(nest.varying, sizes, target);
    if (const int64_t lanes = costs::lanesOf(target); mayHaveShortFolds(nest, sizes, lanes))
      stretches.push_back(plan::StretchAttr::get(context, lanes, plan::StretchKind::ShortFolds));
    if (!nest.inner.empty())
      stretches.push_back(plan::StretchAttr::get(context, 1, plan::StretchKind::Whole));
  }
  return plan::SweepAttr::get(context, axesOf(nest.inner), stretches);
}

} // namespace pliant
