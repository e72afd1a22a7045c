//===- Determinant.h - Determinants ---------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// Of the square matrices in the last two axes, by elimination with partial pivoting in f64.
Tensor determinant(const Tensor &x);
/// Its sign, and the logarithm of its magnitude, which is found without overflow.
Tensors logDeterminant(const Tensor &x);

} // namespace pliant
