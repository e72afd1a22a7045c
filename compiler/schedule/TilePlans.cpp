//===- TilePlans.cpp - What makes a tile plan valid -----------------------===//

#include "compiler/schedule/Plans.h"
#include "kernels/Table.h"

using namespace mlir;

namespace pliant::plan {

using Complaint = function_ref<InFlightDiagnostic()>;
using kernels::Access, kernels::Tile;

LogicalResult TileConditionAttr::verify(Complaint error, Quantity, Relation relation,
                                        int64_t value) {
  if (relation == Relation::MultipleOf && value <= 0)
    return error() << "multiple_of needs a positive number";
  return success();
}

LogicalResult TileVariantAttr::verify(Complaint error, ArrayRef<TileConditionAttr>, Tile tile,
                                      Access b, int64_t rows, int64_t depth, int64_t run, int64_t,
                                      kernels::Prefetch, ReadCostsAttr) {
  bool hasBlocks = rows != 0 || depth != 0;
  if (run <= 0 || (hasBlocks && (rows <= 0 || depth <= 0)))
    return error() << "blocks and runs must not be empty";
  if (!hasBlocks && (tile == Tile::Dot || b != Access::InPlace))
    return error() << "without blocks, outer or row tiles must read B in place";
  if ((tile == Tile::Row && b != Access::InPlace) || (tile == Tile::Dot && b == Access::Computed))
    return error() << keywordOf(tile) << " tiles cannot read a " << keywordOf(b) << " B";
  return success();
}

LogicalResult CacheBudgetAttr::verify(Complaint error, int64_t a, int64_t b, int64_t sums, int64_t,
                                      int64_t) {
  if (std::min({a, b, sums}) <= 0 || a + b + sums > kernels::kMostCacheBudget)
    return error() << "the blocks must fit a workspace of " << kernels::kMostCacheBudget
                   << " bytes";
  return success();
}

LogicalResult TilesAttr::verify(Complaint error, StringRef kernel, Access a, kernels::Epilogue,
                                ArrayRef<TileVariantAttr> variants, int64_t, int64_t,
                                CacheBudgetAttr, TileGrainAttr, ComputedFactorAttr computeA,
                                ComputedFactorAttr computeB) {
  if (llvm::none_of(kernels::kTileKernels, [&](const auto &row) { return row.name == kernel; }))
    return error() << "there is no tile kernel " << kernel;
  if (variants.empty() || !variants.back().getWhen().empty())
    return error() << "the last variant must have no conditions";
  auto agrees = [](Access access, ComputedFactorAttr loops) {
    return (access == Access::Computed) == static_cast<bool>(loops);
  };
  if (!agrees(a, computeA) || !llvm::all_of(variants, [&](TileVariantAttr variant) {
        return agrees(variant.getB(), computeB);
      }))
    return error() << "a factor has loops if, and only if, it is computed";
  return success();
}

} // namespace pliant::plan
