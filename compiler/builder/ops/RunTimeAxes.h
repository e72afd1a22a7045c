//===- RunTimeAxes.h - Operations on axes that only the run will tell -----===//
// The number of axes is known, so every rank still is. Where the axes turn out
// to be constants, each of these is just the static operation.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/ops/Reductions.h"

namespace pliant {

/// `defaults`, one for each axis of a tensor, with `values` in place of those at `axes`.
Sizes spreadOverAxes(llvm::ArrayRef<Size> values, llvm::ArrayRef<Size> axes,
                     llvm::ArrayRef<Size> defaults);

Tensor squeezeAt(const Tensor &x, llvm::ArrayRef<Size> axes);
Tensor unsqueezeAt(const Tensor &x, llvm::ArrayRef<Size> axes);

using Reduction = llvm::function_ref<Tensor(const Tensor &, llvm::ArrayRef<int64_t>, ReducedAxes)>;

/// Applies a static reduction to a view that splits each axis into a kept and a reduced part, one
/// of which has size 1.
Tensor reduceAt(const Tensor &x, llvm::ArrayRef<Size> axes, ReducedAxes keep, Reduction reduction);

/// Applies `operation`, which works along one static axis and may change that axis's size. The
/// last `untouched` axes stay last, and it may change their sizes too.
Tensor alongAxis(const Tensor &x, const Size &axis,
                 llvm::function_ref<Tensor(const Tensor &, int64_t)> operation,
                 int64_t untouched = 0);

} // namespace pliant
