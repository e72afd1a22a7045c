//===- Sampling.h - Read a tensor at given coordinates --------------------===//
#pragma once

#include "compiler/builder/ops/Interpolation.h"

namespace pliant {

enum class Outside : uint8_t {
  Zeros,
  Border,
  Reflection,
  /// The same, but a point is mirrored before it is rounded to the nearest element, as in PyTorch.
  /// The two differ in how a tie falls.
  EarlyReflection,
};

/// Samples [batch, channel, space...] at `grid`, [batch, places..., axis], whose coordinates run
/// from -1 to 1 and name the last axis first.
Tensor gridSample(const Tensor &x, const Tensor &grid, Interpolation interpolation, Outside outside,
                  bool alignCorners);
/// The grid of `sizes` places under the affine maps `theta`, [batch, axes, axes + 1].
Tensor affineGrid(const Tensor &theta, llvm::ArrayRef<Size> sizes, bool alignCorners);

/// Inside a formula: interpolates `x` linearly at `leading` and then float `coordinates`, with
/// zeros outside. The result has the dtype of the coordinates.
Scalar sampleLinear(const Tensor &x, llvm::ArrayRef<Size> leading,
                    llvm::ArrayRef<Scalar> coordinates);

} // namespace pliant
