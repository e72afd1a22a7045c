//===- Convolution3x3.h - A contraction that is a 3x3 convolution ---------===//
// It is told by its structure, whatever format or operator it came from:
//
//   sum over c, i, j of A(n, c, y + i, x + j) * B(o, c, i, j)
//
// B reads a weight, and i and j run to 3. A is any formula that sees y and i only
// as their sum, and so with x and j. It may be padded, upsampled or transposed.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/analysis/Stages.h"
#include "compiler/transforms/Restatement.h"

#include <array>

namespace pliant {

/// For use with a current builder, whose analysis `sizes` is.
class Convolution3x3 {
public:
  static std::optional<Convolution3x3> of(const Contraction &contraction, SizeAnalysis &sizes);

  /// What the windows slide over, as a view [batch, channel, down, across]. Around it are zeros.
  struct Image {
    Tensor pixels;
    /// The zeros above it, and those to its left.
    std::array<Size, 2> padding;
  };
  Image image() const;
  /// A view [output channel, input channel, 3, 3].
  Tensor filters() const;

  /// The shape of the sums as [batch, output channel, down, across], and the stage's index in it.
  Shape shape() const;
  Index index() const;

  int64_t inputs = 0, outputs = 0;

private:
  /// The loops over the places of the window along one axis, and over its taps.
  struct Axis {
    Loop place, tap;
  };
  /// The positions `place + tap` along one axis at which A may be other than zero.
  struct Bounds {
    Size begin, end;
  };
  using Bindings = Restatement::Bindings;

  Convolution3x3(const Contraction &contraction, SizeAnalysis &sizes)
      : product(contraction, sizes), sizes(sizes) {}

  bool assignLoops();
  bool slidesAlong(const Axis &axis) const;
  bool isFromStage(const Atom &atom) const;
  bool narrowBy(mlir::Value condition, std::array<Bounds, 2> &bounds) const;
  Scalar copy(mlir::Value root, const Bindings &bindings, mlir::Value assumed = {}) const;

  ProductLoops product;
  SizeAnalysis &sizes;
  /// A batch of 1 has no loop.
  std::optional<Loop> batch;
  Loop channel;
  llvm::SmallVector<Axis, 2> axes;
};

} // namespace pliant
