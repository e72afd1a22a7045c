//===- TileOperands.h - A contraction as matrices in memory ---------------===//
#pragma once

#include "compiler/analysis/Stages.h"
#include "compiler/schedule/Plans.h"

namespace pliant {

/// Nothing unless `type` is a float.
std::optional<kernels::Encoding> encodingOf(mlir::Type type);

/// What the tile kernels could find where it is. The planner decides what they do with it.
struct TileOperands {
  explicit TileOperands(const ProductLoops &loops);

  /// A factor that is one load, evenly strided or packed. A packed one has no strides.
  struct Stored {
    mutable ir::LoadOp load;
    Size rowStride, columnStride;
  };
  /// A result that has the type of the sums, in contiguous rows.
  struct Result {
    mlir::Value tensor;
    Size rowStride;
    /// Whether the stage does nothing but store the sums there.
    bool isOnlySums;
  };

  /// `grain` is needed only for the work.
  Size valueOf(plan::Quantity quantity, plan::TileGrainAttr grain) const;

  Size batches, m, n, k;
  std::optional<Stored> a, b;
  std::optional<Result> result;
};

} // namespace pliant
