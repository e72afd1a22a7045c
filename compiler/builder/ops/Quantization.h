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
/// A product of such tensors reads the codes, however they were unpacked: see
/// transforms/codes/Encodings.h.
Tensor dequantize(const Tensor &codes, const Quantization &quantization, DType dtype);

/// The codes less their optional zero point, in i32. A product of two such tensors is exact, and
/// runs on the integer kernels.
Tensor centered(const Tensor &codes, const Tensor &zero);

/// Turns the i32 `sums` of such a product, each step of which is worth `scale`, into codes of the
/// dtype of `result.zero`.
Tensor requantize(const Tensor &sums, const Tensor &scale, const Quantization &result);

struct Quantized {
  Tensor codes;
  Quantization quantization;
};

/// In u8, with the one scale and zero point that cover both 0 and all numbers of `x`.
Quantized quantizeToRange(const Tensor &x);

/// In a signed `dtype`, with a scale for each `blockSize` elements along `axis`. The scale is the
/// bf16 with the least squared error, of some that take the block's extreme near the lowest code.
Quantized quantizeByBlocks(const Tensor &x, int64_t axis, int64_t blockSize, DType dtype);

/// `x`, as it is after a round trip through i8. Each `blockSize` elements along the last axis have
/// a scale of their own, which takes the largest to 127. The last block may be short.
Tensor roundByBlocks(const Tensor &x, int64_t blockSize);

} // namespace pliant
