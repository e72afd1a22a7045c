//===- PlanKernel.cpp - How a kernel runs on the CPU ----------------------===//
// Attention or a lone contraction goes to the tile kernels, which share it out.
// Any other lone stage is cut into ranges of its points. Several stages are cut
// into blocks of rows, and a thread takes a block through all of them.
//===----------------------------------------------------------------------===//

#include "compiler/schedule/PlanKernel.h"
#include "compiler/ir/Halo.h"
#include "compiler/schedule/PlanAttention.h"
#include "compiler/schedule/PlanBundles.h"
#include "compiler/schedule/PlanLoops.h"
#include "compiler/schedule/PlanTiles.h"
#include "compiler/target/LoopCosts.h"

#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace pliant {

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

/// Plans the sweep that computes and stores the elements of `stage`, along `loops`. `given` is not
/// computed there.
static void planStores(Operation *stage, const Loops &loops, Value given, SizeAnalysis &sizes,
                       const Target &target) {
  const Stores stores(stage, sizes);
  const Nest nest(loops, opsFor(&stage->getRegion(0).front(), stores.elements, given), sizes,
                  given ? ArrayRef(given) : ArrayRef<Value>(), stores.address);
  stage->setAttr(plan::SweepAttr::getMnemonic(), planSweep(stage, nest, sizes, target));
}

/// Finds the outer loops of a lone formula that only a broadcast keeps apart from its inner one.
static void planJoin(Operation *stage, SizeAnalysis &sizes) {
  const Loops loops = loopsOf(stage, sizes);
  const ArrayRef<Loop> inner =
      ArrayRef(loops).take_back(planOf<plan::SweepAttr>(stage).getInner().size());
  if (!isa<ir::GenerateOp>(stage) || holdsFold(stage) || tripsOf(inner, sizes).constant())
    return;
  const Sizes addresses = addressesIn(stage, sizes);
  auto hasStrides = [&](const Loop &loop) {
    return onlyFindsElements(loop, sizes) && llvm::all_of(addresses, [&](const Size &address) {
             return strideThroughout(stage, address, loop, sizes).has_value();
           });
  };
  const int64_t joinable = llvm::find_if_not(llvm::reverse(loops), hasStrides) - loops.rbegin();
  auto mayBeBroadcast = [&](const Size &address) {
    const Size stride = *strideOf(address, inner.back(), sizes);
    return !stride.constant() && stride.range().within(0, 1);
  };
  if (joinable > std::ssize(inner) && llvm::any_of(addresses, mayBeBroadcast))
    setPlan<plan::JoinAttr>(stage, joinable - std::ssize(inner));
}

/// The tile kernels call back for the epilogue, a row of a block at a time.
static void planContraction(const Contraction &contraction, SizeAnalysis &sizes,
                            const Target &target) {
  planTiles(contraction, sizes, target);
  planStores(contraction.stage, loopsOf(contraction.stage, contraction.columns),
             contraction.sum->getResult(0), sizes, target);
}

//===----------------------------------------------------------------------===//
// Work
//===----------------------------------------------------------------------===//

/// Whether what `load` reads is chosen by a value that the same stage has computed.
static bool isLookUp(ir::LoadOp load, SizeAnalysis &sizes) {
  return sizes.addressOf(load.getTensor(), load.getIndex()).anyAtom([](const Atom &atom) {
    Value symbol = SizeAnalysis::valueOf(atom);
    return symbol && symbol.getDefiningOp() && !isKnownAtLaunch(symbol);
  });
}

/// The work of `op` itself, without what is in its regions.
static double ownWorkOf(Operation *op, SizeAnalysis &sizes) {
  if (auto load = dyn_cast<ir::LoadOp>(op); load && isLookUp(load, sizes))
    return costs::kLookUpWork;
  // As a loop, a contraction also multiplies and adds.
  return isa<ir::ContractOp>(op) ? 3 : 1;
}

/// A guess at how often the regions of `op` run, leaving out the sizes that the launch knows.
static double guessTripsOf(Operation *op) {
  if (!isa<ir::ReduceOp, ir::ContractOp>(op))
    return isa<LoopLikeOpInterface>(op) ? costs::kUnknownTrips : 1;
  double trips = 1;
  for (Value extent : extentsOf(op))
    trips *= boundAtLaunch(extent) ? 1 : costs::kUnknownExtent;
  return trips;
}

static void setWork(Operation *op, double work) {
  setPlan<plan::WorkAttr>(op, static_cast<int64_t>(std::min<double>(work, kLargestSize)));
}

/// The work of running the regions of `op` so many `times`. That of each fold in them is left out,
/// and becomes its own plan.
static double planWorkIn(Operation *op, double times, SizeAnalysis &sizes) {
  double work = 0;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps()) {
      const double trips = times * guessTripsOf(&inner);
      const double own = trips * ownWorkOf(&inner, sizes) + planWorkIn(&inner, trips, sizes);
      if (isa<ir::ReduceOp, ir::ContractOp>(inner))
        setWork(&inner, own);
      else
        work += own;
    }
  return work;
}

/// The work of one point of `op` with its folds, if that does not depend on the sizes.
static std::optional<double> staticWorkOf(Operation *op, SizeAnalysis &sizes) {
  double work = planOf<plan::WorkAttr>(op).getOps();
  for (Operation *fold : outermostFoldsIn(op)) {
    Size trips = 1;
    for (Value extent : extentsOf(fold))
      if (const Value bound = boundAtLaunch(extent))
        trips = trips * sizes.of(bound);
    const std::optional<double> each = staticWorkOf(fold, sizes);
    if (!each || !trips.constant())
      return std::nullopt;
    work += *each * *trips.constant();
  }
  return work;
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

static void setGrain(func::FuncOp kernel, int64_t multiple) {
  // Less work would be a single piece, for which the thread pool only adds time.
  constexpr int64_t kAloneBelow = 2 * costs::kLeastPieceWork;
  setPlan<plan::GrainAttr>(kernel, multiple, costs::kLeastPieceWork, costs::kMostPieceWork,
                           costs::kPiecesPerThread, kAloneBelow);
}

/// Pieces are whole inner loops if those are little work. Failing that they are whole vectors,
/// unless each point is on its own and may be a lot of work.
static void planRanges(func::FuncOp kernel, Operation *stage, SizeAnalysis &sizes) {
  int64_t multiple = costs::kPieceAlignment;
  if (const auto stretches = planOf<plan::SweepAttr>(stage).getStretches();
      holds<ir::ReduceOp, LoopLikeOpInterface>(stage))
    multiple =
        stretches.empty() || stretches.back().getLanes() == 1 ? 1 : stretches.front().getLanes();
  size_t wholeLoops = 0;
  const auto bundle = findPlan<plan::BundleAttr>(stage);
  const Loops loops = loopsBeside(bundle ? bundle.getAxes() : ArrayRef<int64_t>(), stage, sizes);
  // The loop over the bundles goes just outside the inner one.
  const size_t mostWhole = bundle ? planOf<plan::SweepAttr>(stage).getInner().size() : loops.size();
  const std::optional<double> work = staticWorkOf(stage, sizes);
  while (work && wholeLoops < mostWhole) {
    const int64_t points =
        tripsOf(ArrayRef(loops).take_back(wholeLoops + 1), sizes).constant().value_or(0);
    if (points <= 0 || *work * points > costs::kLeastPieceWork)
      break;
    multiple = points;
    ++wholeLoops;
  }
  setPlan<plan::SpanAttr>(stage, wholeLoops, /*poll_every=*/0);
  setGrain(kernel, multiple);
}

static void planRowBlocks(func::FuncOp kernel, ArrayRef<Operation *> stages, SizeAnalysis &sizes,
                          const Target &target) {
  for (Operation *stage : stages) {
    if (contractionOf(stage))
      continue;
    const Loops inRow = loopsInRowOf(stage, sizes);
    ArrayRef<Loop> whole = inRow;
    auto length = [&] { return tripsOf(whole, sizes).constant().value_or(0); };
    while (length() <= 0 || length() > costs::kMostUnpolledElements)
      whole = whole.drop_front();
    const int64_t unpolled = costs::kMostUnpolledElements / length() * length();
    setPlan<plan::SpanAttr>(stage, whole.size(), whole.size() == inRow.size() ? 0 : unpolled);
  }
  const std::optional<Halo> halo =
      contractionOf(stages[0]) && contractionOf(stages[0])->isPacked()
          ? haloOf(cast<ir::GenerateOp>(stages[0]), cast<ir::GenerateOp>(stages[1]))
          : std::nullopt;
  if (halo) {
    setPlan<plan::HaloAttr>(stages[0], halo->stride, halo->first, halo->rows);
    setPlan<plan::RowBlocksAttr>(kernel, costs::stripElementsOf(target) / halo->stride,
                                 costs::kFewestStripRows);
  } else if (holds<ir::ContractOp>(kernel))
    setPlan<plan::RowBlocksAttr>(kernel, costs::kContractionBlockElements,
                                 costs::kFewestContractionRows);
  else
    setPlan<plan::RowBlocksAttr>(kernel, costs::kBlockElements, /*fewest_rows=*/1);
  setGrain(kernel, /*multiple=*/1);
}

void planCpuKernel(func::FuncOp kernel, SizeAnalysis &sizes, const Target &target) {
  const Ops stages = stagesOf(kernel);
  if (ir::AttendOp attend = attentionOf(stages.front())) {
    const AttentionLoops loops(attend);
    planAttention(loops, sizes, target);
    return planStores(loops.stage, loops.columns, attend, sizes, target);
  }
  for (Operation *stage : stages) {
    if (const std::optional<Contraction> contraction = contractionOf(stage))
      planContraction(*contraction, sizes, target);
    else if (stages.size() > 1 || !planBundle(stage, sizes, target))
      planStores(stage, loopsOf(stage, sizes), /*given=*/{}, sizes, target);
  }
  if (stages.size() == 1 && contractionOf(stages.front()))
    return;

  for (Operation *stage : stages)
    setWork(stage, planWorkIn(stage, 1, sizes));
  if (stages.size() == 1 && !findPlan<plan::BundleAttr>(stages.front()))
    planJoin(stages.front(), sizes);
  if (stages.size() == 1)
    planRanges(kernel, stages.front(), sizes);
  else
    planRowBlocks(kernel, stages, sizes, target);
}

} // namespace pliant
