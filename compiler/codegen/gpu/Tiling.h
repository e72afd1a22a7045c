//===- Tiling.h - Which tiles a GPU has room for --------------------------===//
#pragma once

#include "compiler/codegen/gpu/Vendor.h"

namespace pliant::gpu {

/// One side of a block's tile: A's rows or B's columns.
struct TileSide {
  int length;
  /// Those who share it out: warps on the matrix units, and else threads.
  int workers;

  int perWorker() const { return length / workers; }
};

/// A block computes one tile of the result. The factors pass through shared memory a slice of k
/// at a time, and the sums never do.
struct Tiling {
  TileSide rows, columns;
  int depth;
  int elementBytes = 0;
  /// How many slices shared memory holds.
  int stages = 0;

  bool usesMatrixUnits() const { return elementBytes == 2; }
  int threads() const {
    return rows.workers * columns.workers * (usesMatrixUnits() ? kWarpLanes : 1);
  }
  /// The bytes from one line of a slice to the next. Each is padded by a chunk, which spreads a
  /// column over all the banks.
  int pitch(int lineLength) const { return lineLength * elementBytes + kChunkBytes; }
  /// Room for a slice of one factor.
  int sliceBytes(const TileSide &side, bool linesRunAlongK) const {
    return linesRunAlongK ? side.length * pitch(depth) : depth * pitch(side.length);
  }
  int stageBytes(std::pair<bool, bool> linesRunAlongK) const {
    return sliceBytes(rows, linesRunAlongK.first) + sliceBytes(columns, linesRunAlongK.second);
  }
};

/// The variants that a product gets, largest first. The run takes one by its sizes.
llvm::SmallVector<Tiling> tilingsFor(const Vendor &vendor, int elementBytes,
                                     std::pair<bool, bool> linesRunAlongK);

} // namespace pliant::gpu
