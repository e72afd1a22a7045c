//===- Reductions.h - Sums, extrema, and what is built from them ----------===//
// Empty `axes` reduce nothing. 16-bit floats are summed in f32.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

enum ReducedAxes : uint8_t { DropDims, KeepDims };

/// Folds `operands`, which have one shape, along `axes`. `step` gets the running values, the next
/// elements and their index along `axes`; see `foldOver` for the order.
Tensors
reduceAll(llvm::ArrayRef<Tensor> operands, llvm::ArrayRef<int64_t> axes, ReducedAxes keep,
          const Scalars &initial,
          llvm::function_ref<Scalars(const Scalars &, const Scalars &, const Index &)> step);
Tensor reduce(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep, Scalar initial,
              llvm::function_ref<Scalar(Scalar, Scalar)> step);

Tensor sum(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep = DropDims);
Tensor prod(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep = DropDims);
Tensor mean(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep = DropDims);
/// Both give NaN if any element is, and the dtype's far end if there are none.
Tensor largest(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep = DropDims);
Tensor smallest(const Tensor &x, llvm::ArrayRef<int64_t> axes, ReducedAxes keep = DropDims);

enum class Extremum : uint8_t { Largest, Smallest };
enum class Tie : uint8_t { First, Last };

/// The i64 position of the extremum, for which NaN beats all. Checks that `axis` is not empty.
Tensor argExtremum(const Tensor &x, int64_t axis, Extremum which, Tie tie, ReducedAxes keep);

Tensor softmax(const Tensor &x, llvm::ArrayRef<int64_t> axes);
Tensor logSoftmax(const Tensor &x, llvm::ArrayRef<int64_t> axes);

} // namespace pliant
