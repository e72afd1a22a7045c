//===- Norms.h - Normalizations and norms ---------------------------------===//
// Results that are not cast back have the dtype of `atLeastF32`, since a sum of
// squares overflows f16. The importer scales them, and then rounds once.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Reductions.h"

namespace pliant {

/// The reduced axes are kept, with size 1.
struct Moments {
  Tensor mean, variance;
};
Moments moments(const Tensor &x, llvm::ArrayRef<int64_t> axes);

/// `(x - mean) / sqrt(variance + epsilon)`.
Tensor standardize(const Tensor &x, const Moments &moments, double epsilon);
/// The gradient of `x`, times its deviation, from that of `unit`: `x` standardized over `axes`.
Tensor standardizeBackward(const Tensor &gradient, const Tensor &unit,
                           llvm::ArrayRef<int64_t> axes);
/// Standardizes each of `groups` runs of channels in each sample of [batch, channel, ...].
Tensor standardizeGroups(const Tensor &x, int64_t groups, double epsilon);
/// `x / sqrt(mean(x * x) + epsilon)`.
Tensor rmsNormalize(const Tensor &x, llvm::ArrayRef<int64_t> axes, double epsilon);

/// The vector `values`, shaped to broadcast along axis 1 of `x`, and in its dtype.
Tensor perChannel(const Tensor &values, const Tensor &x, const std::string &what);

/// `|x|^p` and its inverse, with the common powers spelled out.
Scalar absPower(Scalar x, double p);
Scalar root(Scalar x, double p);
/// Has the dtype of `x`, as does the next.
Tensor lpNorm(const Tensor &x, double p, llvm::ArrayRef<int64_t> axes, ReducedAxes keep);
Tensor logSumExp(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep);

} // namespace pliant
