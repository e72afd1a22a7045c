//===- Convolution.h - Convolutions ---------------------------------------===//
// Inputs and results are [batch, channel, space...]. For another order, transpose
// them: views cost nothing. The window has one entry for each spatial axis, and
// takes its sizes from the weights. Elements are converted to `dtype` as in
// `contract`, and the sums run on the tile kernels.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Windows.h"

namespace pliant {

/// `weights` is [output channel, input channel / groups, taps...]. Taps are not reversed.
Tensor convolve(const Tensor &x, const Tensor &weights, llvm::ArrayRef<WindowAxis> window,
                const Size &groups, DType dtype);

/// The transpose of `convolve` with the same arguments, so `weights` is [input channel, output
/// channel / groups, taps...], and padding crops the result. Each spatial size becomes
/// `(size - 1) * stride + span - low - high`: subtract an output padding from `high`.
Tensor convolveTransposed(const Tensor &x, const Tensor &weights, llvm::ArrayRef<WindowAxis> window,
                          const Size &groups, DType dtype);

/// `convolve` with each tap moved by `offsets`, [batch, offset group * tap * axis, places...], read
/// by linear interpolation, and scaled by the optional `mask`, [batch, offset group * tap, ...].
Tensor convolveDeformed(const Tensor &x, const Tensor &weights, const Tensor &offsets,
                        const Tensor &mask, llvm::ArrayRef<WindowAxis> window, int64_t groups,
                        int64_t offsetGroups, DType dtype);

} // namespace pliant
