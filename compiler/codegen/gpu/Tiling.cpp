//===- Tiling.cpp - Which tiles a GPU has room for ------------------------===//

#include "compiler/codegen/gpu/Tiling.h"

namespace pliant::gpu {

/// For addresses, bounds and counters.
static constexpr int kSpareRegisters = 72;

static int registersFor(const Tiling &tiling, const Vendor &vendor) {
  int down = tiling.rows.perWorker(), across = tiling.columns.perWorker();
  if (tiling.usesMatrixUnits())
    return down * across / kWarpLanes + (down + across) / kFragmentSide * vendor.fragmentRegisters +
           kSpareRegisters;
  return down * across * tiling.elementBytes / 4 + (down + across) * kChunkBytes / 4 +
         kSpareRegisters;
}

llvm::SmallVector<Tiling> tilingsFor(const Vendor &vendor, int elementBytes,
                                     std::pair<bool, bool> linesRunAlongK) {
  // For each of large, middling and few-rowed products, the candidates in order of preference.
  using Candidates = std::vector<std::vector<Tiling>>;
  static const Candidates kOnMatrixUnits{
      {{{128, 2}, {256, 4}, 64}, {{128, 2}, {128, 4}, 64}, {{128, 2}, {128, 4}, 32}},
      {{{64, 2}, {64, 2}, 64}},
      {{{16, 1}, {32, 2}, 256}}};
  static const Candidates kOnFma{{{{128, 16}, {128, 16}, 16}, {{128, 16}, {64, 16}, 16}},
                                 {{{64, 16}, {64, 16}, 32}, {{64, 16}, {64, 16}, 16}},
                                 {{{16, 8}, {32, 16}, 64}}};

  llvm::SmallVector<Tiling> chosen;
  for (const std::vector<Tiling> &candidates : elementBytes == 2 ? kOnMatrixUnits : kOnFma)
    for (Tiling tiling : candidates) {
      tiling.elementBytes = elementBytes;
      tiling.stages =
          std::min<int>(vendor.mostStages, vendor.sharedBytes / tiling.stageBytes(linesRunAlongK));
      if (tiling.stages >= 2 && registersFor(tiling, vendor) <= vendor.registers) {
        chosen.push_back(tiling);
        break;
      }
    }
  return chosen;
}

} // namespace pliant::gpu
