//===- Winograd.h - 3x3 convolutions with fewer multiplications -----------===//
#pragma once

#include "compiler/schedule/Convolution3x3.h"

namespace pliant {

/// A convolution by tiles of `tile` x `tile` results, where `tile` is 2 or 4.
class Winograd {
public:
  /// Makes the tensors that the sums are put together from.
  Winograd(const Convolution3x3 &convolution, int64_t tile);

  /// In a formula: the sum at [batch, output channel, down, across].
  Scalar sumAt(const Index &i) const;

private:
  int64_t tile;
  /// As [batch, down, across, point, channel], and for each tile whether it was done again.
  Tensor products, uneven;
  /// The transform from a tile's points to its sums.
  Tensor outTable;
};

} // namespace pliant
