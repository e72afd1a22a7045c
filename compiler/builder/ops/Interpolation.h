//===- Interpolation.h - Weights for a point between elements -------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

/// How far from a point an element can be, and still count.
int64_t radiusOf(Interpolation interpolation);
/// The weight of an element at `offset`: a triangle, or Keys's cubic with the coefficient `a`.
Scalar filter(Scalar offset, Interpolation interpolation, double a);
/// A whole float as a position, which is out of any tensor's range if the float is.
Size positionOf(Scalar whole);

} // namespace pliant
