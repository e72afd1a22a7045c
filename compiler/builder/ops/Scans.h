//===- Scans.h - Running totals, and keeping some elements ----------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

struct ScanOptions {
  /// Each result leaves out its own element.
  bool exclusive = false;
  bool reverse = false;
  /// For a step with no known identity: the running value starts as the first element itself.
  bool fromFirst = false;
};

/// The running values of `step` along `axis`. `initial` has the dtype that `step` takes.
/// Floats are kept in f64, so that the error does not grow with the length.
Tensor scan(const Tensor &x, int64_t axis, Scalar initial,
            llvm::function_ref<Scalar(Scalar, Scalar)> step, ScanOptions options = {});
Tensor cumulativeSum(const Tensor &x, int64_t axis, ScanOptions options = {});
Tensor cumulativeProduct(const Tensor &x, int64_t axis, ScanOptions options = {});
Tensor cumulativeLogSumExp(const Tensor &x, int64_t axis);

/// The i64 coordinates of the elements that are not 0, in row-major order, as [rank, count].
/// Every size that depends on which elements are kept comes from here.
Tensor nonZero(const Tensor &x);
/// The same for a vector, as [count].
Tensor positionsOf(const Tensor &mask);
/// The slices along `axis` for which the vector `mask` holds. It may be shorter than the axis.
Tensor compress(const Tensor &x, const Tensor &mask, int64_t axis);

/// All are i64 vectors.
struct Runs {
  Tensor starts, lengths;
  /// For each element, the number of its run.
  Tensor numbers;
};
/// Cuts a vector before each element for which `isStart` holds, as it must for the first.
Runs runsOf(const Tensor &isStart);

} // namespace pliant
