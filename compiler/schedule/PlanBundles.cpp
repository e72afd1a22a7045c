//===- PlanBundles.cpp - A second loop inside the trips of the inner one --===//
// One vector loop serves most formulas. Three kinds need a few trips of another
// loop at the same time, which make a bundle:
//
//   y[i,j] = x[j,i]                       transposed: squares turn in registers
//   y[i,j] = j == 0 ? a[i] : b[i], j < 2  interleaved: i gets the vector
//   y[i,c] = sum_k x[i+k,c] w[k,c]        jammed: neighbours in i share their loads
//===----------------------------------------------------------------------===//

#include "compiler/schedule/PlanBundles.h"
#include "compiler/schedule/PlanLoops.h"
#include "compiler/target/LoopCosts.h"

using namespace mlir;

namespace pliant {

namespace {

class Bundler {
public:
  Bundler(ir::GenerateOp stage, SizeAnalysis &sizes, const Target &target)
      : stage(stage), sizes(sizes), target(target), loops(loopsOf(stage, sizes)),
        stores(stage, sizes), ops(opsFor(stage.getBody(), stores.elements)),
        plain(loops, ops, sizes, {}, stores.address) {}

  bool run() {
    if (stores.tensors.empty() || !suitsVector(plain, sizes))
      return false;
    return tryInterleaving() || tryTransposing() || tryJamming();
  }

private:
  /// The other loops, around all that changes within `bundle`.
  Nest nestBeside(ArrayRef<Loop> bundle) const {
    return {loopsBeside(axesOf(bundle), stage, sizes), ops, sizes, bundle.back().index,
            stores.address};
  }

  Size addressOf(ir::LoadOp load) const {
    return sizes.addressOf(load.getTensor(), load.getIndex());
  }

  /// The stride of `load` along `loop`, if it has the same one everywhere.
  std::optional<Size> strideAlong(ir::LoadOp load, const Loop &loop) const {
    return strideThroughout(stage, addressOf(load), loop, sizes);
  }

  bool canWriteOut(int64_t copies) const {
    return copies * countOps(stage) <= costs::kMostBundledOps;
  }

  /// `widest` is the lanes of the first stretch, and `lanes` of the masked one.
  void adopt(plan::BundleKind kind, ArrayRef<Loop> bundle, int64_t trips, int64_t widest,
             int64_t lanes) const {
    using enum plan::StretchKind;
    MLIRContext *context = stage->getContext();
    SmallVector<plan::StretchAttr> stretches;
    if (widest > lanes)
      stretches.push_back(plan::StretchAttr::get(context, widest, Whole));
    if (widest == lanes || !target.hasFreeMasks)
      stretches.push_back(plan::StretchAttr::get(context, lanes, Whole));
    stretches.push_back(plan::StretchAttr::get(context, lanes, Masked));
    setPlan<plan::BundleAttr>(stage, kind, axesOf(bundle), trips);
    setPlan<plan::SweepAttr>(stage, axesOf(nestBeside(bundle).inner), stretches);
  }

  bool tryInterleaving() const {
    const int64_t trips = tripsOf(plain.inner, sizes).constant().value_or(0);
    if (plain.outer.empty() || trips < 2 || trips > costs::kMostInterleaved || !canWriteOut(trips))
      return false;
    const Nest nest = nestBeside(plain.inner);
    const bool readsRuns = plain.contiguity > 0 && nest.contiguity < plain.contiguity;
    if (!nest.admitsLanes || readsRuns ||
        tripsOf(nest.inner, sizes).range().highest <= costs::kMostInterleaved)
      return false;
    const int64_t lanes = costs::lanesOf(target);
    adopt(plan::BundleKind::Interleaved, plain.inner, trips, lanes, lanes);
    return true;
  }

  /// The loads that jump along the inner loop, but read a run along `loop`.
  SmallVector<ir::LoadOp> loadsAcross(const Loop &loop) const {
    SmallVector<ir::LoadOp> loads;
    for (Operation *op : plain.varying) {
      auto load = dyn_cast<ir::LoadOp>(op);
      if (!load || load.getGuard())
        continue;
      const std::optional<Size> along = strideAlong(load, loop);
      const std::optional<Size> across = strideAlong(load, plain.inner.back());
      if (along && *along != 0 && along->range().within(0, 1) && across &&
          !across->range().within(-1, costs::kLongestShuffledStride))
        loads.push_back(load);
    }
    return loads;
  }

  bool tryTransposing() const {
    for (size_t count = plain.outer.size(); count > 0; --count) {
      const ArrayRef<Loop> upTo = ArrayRef(plain.outer).take_front(count);
      const SmallVector<ir::LoadOp> loads = loadsAcross(upTo.back());
      if (loads.empty())
        continue;
      const ArrayRef<Loop> bundle =
          upTo.take_back(collapsibleLoops(upTo, ops, stores.address, sizes));
      if (holdsFold(stage) || tripsOf(bundle, sizes).range().highest < costs::kFewestLanes)
        return false;
      int64_t side = costs::lanesOf(target);
      for (ir::LoadOp load : loads) {
        load->setAttr(kTransposedAttribute, UnitAttr::get(load.getContext()));
        side = std::min(side, target.vectorBytes / bytesOf(elementTypeOf(load.getTensor())));
      }
      adopt(plan::BundleKind::Transposed, bundle, side, side, side);
      return true;
    }
    return false;
  }

  /// The stage's only fold, if it is a window without guards whose last axis slides along `loop`.
  ir::ReduceOp windowAlong(const Loop &loop) const {
    const Ops folds = outermostFoldsIn(stage);
    auto fold = folds.size() == 1 ? dyn_cast<ir::ReduceOp>(folds.front()) : nullptr;
    if (!fold || !outermostFoldsIn(fold).empty() || fold.getSizes().empty())
      return {};
    const Loops taps = loopsOf(fold);
    const int64_t count = tripsOf(taps, sizes).constant().value_or(0);
    const std::optional<int64_t> last = sizes.of(taps.back().extent).constant();
    auto loads = fold.getOps<ir::LoadOp>();
    auto slides = [&](ir::LoadOp load) {
      const std::optional<Size> step = strideAlong(load, taps.back());
      return step && *step != 0 && step == strideAlong(load, loop);
    };
    const bool suits = count >= costs::kFewestPaddedTaps && count <= costs::kLargestJammedWindow &&
                       last <= costs::kLongestJammedAxis && llvm::any_of(loads, slides) &&
                       llvm::none_of(loads, [](ir::LoadOp load) { return load.getGuard(); });
    return suits ? fold : nullptr;
  }

  /// Whether most of the arithmetic is the same in every trip of `loop`.
  bool sharesMostOps(const Loop &loop) const {
    const Nest own({loop}, /*innerLoops=*/1, ops);
    int64_t shared = 0, all = 0;
    for (Operation *op : plain.varying)
      if (op->getNumResults() == 1 && !sizes.seesThrough(op->getResult(0))) {
        shared += !own.changing.contains(op->getResult(0));
        ++all;
      }
    return !holdsFold(stage) && shared >= costs::kFewestSharedOps && 2 * shared >= all &&
           canWriteOut(costs::kJammedTrips);
  }

  bool tryJamming() const {
    if (holds<ir::CheckOp>(stage))
      return false;
    const int64_t lanes = costs::lanesOf(target);
    for (const Loop &loop : llvm::reverse(ArrayRef(loops).drop_back())) {
      if (sizes.of(loop.extent).range().highest < costs::kJammedTrips)
        continue;
      if (ir::ReduceOp window = windowAlong(loop)) {
        setPlan<plan::FoldAttr>(window, std::ssize(window.getSizes()) - 1, /*carry_every=*/0);
        adopt(plan::BundleKind::Jammed, loop, costs::kJammedTrips, 2 * lanes, lanes);
        return true;
      }
      if (sharesMostOps(loop)) {
        adopt(plan::BundleKind::Jammed, loop, costs::kJammedTrips, lanes, lanes);
        return true;
      }
    }
    return false;
  }

  ir::GenerateOp stage;
  SizeAnalysis &sizes;
  const Target &target;
  const Loops loops;
  const Stores stores;
  const Ops ops;
  /// The loops as they would run without a bundle.
  const Nest plain;
};

} // namespace

bool planBundle(Operation *stage, SizeAnalysis &sizes, const Target &target) {
  auto formula = dyn_cast<ir::GenerateOp>(stage);
  return formula && Bundler(formula, sizes, target).run();
}

} // namespace pliant
