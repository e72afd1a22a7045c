//===- Interpolation.cpp - Weights for a point between elements -----------===//
#include "compiler/builder/ops/Interpolation.h"

namespace pliant {

int64_t radiusOf(Interpolation interpolation) {
  return interpolation == Interpolation::Cubic ? 2 : 1;
}

Scalar filter(Scalar offset, Interpolation interpolation, double a) {
  Scalar d = abs(offset);
  if (interpolation == Interpolation::Linear)
    return max(1 - d, 0);
  Scalar near = ((a + 2) * d - (a + 3)) * d * d + 1, far = (((d - 5) * d + 8) * d - 4) * a;
  return select(d >= 2, 0, select(d > 1, far, near));
}

Size positionOf(Scalar whole) {
  return min(max(cast(whole, DType::I64).size(), -kLargestSize), kLargestSize);
}

} // namespace pliant
