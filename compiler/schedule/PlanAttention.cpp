//===- PlanAttention.cpp - How attention runs on a CPU --------------------===//

#include "compiler/schedule/PlanAttention.h"
#include "compiler/schedule/PlanLoops.h"
#include "compiler/target/AttentionCosts.h"

using namespace mlir;

namespace pliant {

void planAttention(const AttentionLoops &loops, SizeAnalysis &sizes, const Target &target) {
  ir::AttendOp attend = loops.attend;
  auto sweepFor = [&](Region &region, Value element, const Loops &across,
                      ArrayRef<Value> given = {}) {
    return planSweep(attend, Nest(across, loops.opsFor(region, element), sizes, given), sizes,
                     target);
  };
  plan::SweepAttr keys, values;
  if (!loops.storedKeys(sizes))
    keys = sweepFor(attend.getFactors(), loops.key, loops.features);
  if (!loops.storedValues(sizes))
    values = sweepFor(attend.getValue(), loops.value, loops.columns);
  setPlan<plan::BandsAttr>(
      attend, costs::kBandRows, costs::kAttentionBlockRows, costs::kBlockKeys,
      costs::kMostStreamingRows, costs::kMostKeyParts, costs::kLeastAttentionPieceWork,
      costs::kScoresPerItem, hasMaskOfData(attend, sizes),
      sweepFor(attend.getFactors(), loops.query, loops.features),
      sweepFor(attend.getLogit(), loops.logit, loops.keysOf(attend.getLogit()), loops.score), keys,
      values);
}

} // namespace pliant
