//===- Nest.h - Loops, and the reads that affine maps can say -------------===//
// An index of the core IR is a polynomial, and a linalg op's is an affine map
// with constant coefficients. What the map cannot hold moves into a view of the
// operand:
//
//   x[start + i * step]      a slice, read at (i)
//   x[h * 64 + d]            an expanded shape, read at (h, d)
//   x[2 i + k - 1], or 0     a padded tensor, read at (2 i + k)
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/export/linalg/Tensors.h"

namespace pliant::exported {

struct Loop {
  /// In the core IR.
  mlir::Value index;
  Size extent;
  bool isReduction = false;
  /// The value of the index in the first trip.
  Size first = 0;
};

/// An index along one axis, as a function of the loops.
struct Position {
  struct Step {
    unsigned loop;
    Size distance;
  };

  /// Whether the loops are the digits of a number, as in `h * 64 + d`. The steps are then in order,
  /// with the most significant first. Otherwise they overlap or leave gaps, as a window's do.
  bool areDigits = true;
  /// Where the first trip is.
  Size offset;
  /// Positive, and for no loop that has a single trip.
  llvm::SmallVector<Step, 2> steps;
};

/// The element of `tensor` at `positions`.
struct Read {
  mlir::Value tensor;
  llvm::SmallVector<Position, 4> positions;
  /// If set, the element beyond those edges that the positions may cross.
  mlir::Value padding;
  llvm::SmallBitVector crossesLow, crossesHigh;

  /// The loops in the order in which they go through memory, unless some form a window.
  std::optional<llvm::SmallVector<unsigned>> order() const;
};

/// The loops that are to become those of one linalg op. The parallel ones come first.
class Nest {
public:
  /// All that is defined outside `root` is the same in each trip.
  Nest(Writer &writer, mlir::Operation *root) : writer(writer), root(root) {}

  void addLoops(mlir::ValueRange index, llvm::ArrayRef<Size> extents, bool areReductions = false);

  bool isInvariant(mlir::Value value) const;
  bool isInvariant(const Size &size) const;
  /// The extents of the parallel loops.
  Sizes shape() const;
  Sizes extentsOf(llvm::ArrayRef<unsigned> numbers) const;
  /// The parallel loops that do not have a single trip.
  llvm::SmallVector<unsigned> spanningLoops() const;

  /// Nothing unless `index` is affine in the loops, and goes forward.
  std::optional<Position> positionOf(mlir::Value index) const;
  /// Nothing unless `element` is a load at such positions, or else a padding's element.
  std::optional<Read> readOf(mlir::Value element) const;
  /// The same for a load or a `pliant.read` whose guard, if any, is known to hold.
  std::optional<Read> readOf(mlir::Value tensor, mlir::ValueRange index) const;
  /// If `condition` is that some sizes are not negative: those.
  std::optional<Sizes> boundsIn(mlir::Value condition) const;

  /// The elements at `positions`, which are digits, within a tensor.
  Box boxOf(llvm::ArrayRef<Position> positions) const;
  /// Writes the slice that `read` visits, padded as it needs. Along a window it goes on to the
  /// tensor's end, and has every element.
  Shaped fetch(const Read &read) const;

  Writer &writer;
  mlir::Operation *root;
  llvm::SmallVector<Loop> loops;
  /// The indices of reductions with a single trip, which need no loop.
  Values zeros;
};

} // namespace pliant::exported
