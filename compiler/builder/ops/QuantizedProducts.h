//===- QuantizedProducts.h - Matrix products of quantized tensors ---------===//
#pragma once

#include "compiler/builder/ops/Quantization.h"

namespace pliant {

/// `matmul` of the codes less their zero points, in i32. Each scale and zero point is one element,
/// or else a vector along the rows of `a` or the columns of `b`, or has the rank of its codes.
Tensor integerProduct(const Quantized &a, const Quantized &b);
/// What one step of those sums is worth. It broadcasts to them.
Tensor productScale(const Quantized &a, const Quantized &b);
/// The sums times their worth, in the dtype of `atLeastF32` of the scales.
Tensor scaledProduct(const Quantized &a, const Quantized &b);

} // namespace pliant
