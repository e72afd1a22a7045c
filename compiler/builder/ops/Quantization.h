//===- Quantization.h - Between floats and scaled integers ----------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// A value is `(code - zero) * scale`. Both broadcast to the tensor, and `zero` is optional.
struct Quantization {
  Tensor scale, zero;
};

/// Shapes a scale or a zero point so that it broadcasts to `x`. One element serves all of `x`, a
/// vector runs along `axis`, and with a `blockSize` each element serves that many along `axis`.
Tensor spreadParameter(const Tensor &parameter, const Tensor &x, int64_t axis,
                       int64_t blockSize = 0);

/// Divides in the dtype of the scale and rounds to nearest even. Integers always saturate.
Tensor quantize(const Tensor &x, const Quantization &quantization, DType dtype,
                bool saturate = true);
Tensor dequantize(const Tensor &codes, const Quantization &quantization, DType dtype);

} // namespace pliant
