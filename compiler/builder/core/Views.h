//===- Views.h - The same elements, arranged differently ------------------===//
// A view is a formula that only computes an index, and fusion folds it into
// whatever reads it. Only a reshape that merges dimensions needs its operand in
// memory. Axes may be negative, and are checked.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// Counted from 0, sorted. An error if one is out of range or repeated.
Axes normalizeAxes(llvm::ArrayRef<int64_t> axes, int64_t rank);
/// `first`, `first + 1`, ... up to the last axis of `x`.
Axes axesFrom(int64_t first, const Tensor &x);

/// Axis `i` of the result is axis `permutation[i]` of `x`.
Tensor transpose(const Tensor &x, llvm::ArrayRef<int64_t> permutation);
Tensor moveAxis(const Tensor &x, int64_t from, int64_t to);

/// Checks that no size is negative and that the element count stays the same.
Tensor reshape(const Tensor &x, llvm::ArrayRef<Size> shape);
/// Works out the one size that may be -1, also if only the run will tell which.
Tensor reshapeInferring(const Tensor &x, llvm::ArrayRef<Size> shape);
/// `axes` are positions in the result.
Tensor unsqueeze(const Tensor &x, llvm::ArrayRef<int64_t> axes);
/// Checks that each of `axes` has size 1.
Tensor squeeze(const Tensor &x, llvm::ArrayRef<int64_t> axes);

/// Axis `i` of `x` becomes axis `axes[i]` of `shape`. Checks that each size fits or is 1.
Tensor broadcastInto(const Tensor &x, llvm::ArrayRef<Size> shape, llvm::ArrayRef<int64_t> axes);
/// The same with the last axes aligned.
Tensor broadcastTo(const Tensor &x, llvm::ArrayRef<Size> shape);
/// Checks that `x` has this shape, and returns it under those sizes. `what` names it in errors.
Tensor requireShape(const Tensor &x, llvm::ArrayRef<Size> shape, const std::string &what);

/// `length` elements along `axis`, `step` apart. The caller makes sure that they are in bounds.
Tensor narrow(const Tensor &x, int64_t axis, const Size &start, const Size &length,
              const Size &step = 1);
/// Python's `x[start:end:step]`: negative bounds count from the end, and both are clamped.
Tensor slice(const Tensor &x, int64_t axis, const Size &start, const Size &end,
             const Size &step = 1);
/// Drops `axis`, taking the elements at `position`, which the caller makes sure is in bounds.
Tensor pick(const Tensor &x, int64_t axis, const Size &position);
Tensor reverse(const Tensor &x, llvm::ArrayRef<int64_t> axes);

Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis);
/// Along a new axis, which is `axis` of the result.
Tensor stack(llvm::ArrayRef<Tensor> parts, int64_t axis);

} // namespace pliant
