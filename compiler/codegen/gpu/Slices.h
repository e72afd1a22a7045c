//===- Slices.h - A factor on its way through shared memory ---------------===//
// A slice keeps the orientation that the factor has in global memory, so that it
// is copied in whole chunks. A factor that is a formula, or whose lines do not
// start on chunks, is computed element by element instead. Past its edges, a
// slice is zeros.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/codegen/gpu/Device.h"
#include "compiler/codegen/gpu/Tiling.h"

namespace pliant::gpu {

struct Factor {
  Factor(mlir::Value value, const Loops &own, const ProductLoops &product);

  mlir::Value value;
  /// A's rows, or B's columns.
  Loops own;
  bool linesRunAlongK;
  /// If its lines are contiguous in memory, how far apart they are.
  std::optional<Size> lineStride;
};

/// The slices of one factor, for one tile.
class Slices {
public:
  /// The tile starts at `origin` of the own axis. In shared memory, elements are of type `element`
  /// and stage 0 starts at `memory`.
  Slices(ThreadEmitter &emitter, const ProductLoops &product, const Factor &factor,
         const Tiling &tiling, const TileSide &side, mlir::Type element, Register origin,
         Register memory, int stageBytes);

  /// Starts to bring the slice at `k` into `stage`.
  void fill(Register stage, Register k);
  /// The constants are added last, so that they become an instruction's own offset.
  Register address(Register stage, Register own, Register k, int moreOwn, int moreK);

  const Factor &factor;
  const TileSide &side;

private:
  Register addressInLine(Register stage, Register line, Register column);
  int pitch() const { return tiling.pitch(lineLength); }
  void copyChunks(Register stage, Register k);
  void computeElements(Register stage, Register k);

  ThreadEmitter &emitter;
  Code &code;
  const ProductLoops &product;
  const Tiling &tiling;
  mlir::Type element;
  Register origin, memory;
  int stageBytes, lines, lineLength;
  /// Of the whole factor. Null if it cannot be copied.
  Register start = nullptr;
};

} // namespace pliant::gpu
