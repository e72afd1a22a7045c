//===- Known.h - Tensors whose elements the builder can name --------------===//
// Three kinds of tensor are followed element by element: weights, tensors that
// are the same everywhere, and small ones made of host scalars.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// Tensors of up to this many elements are evaluated on the spot. It holds two pads for each axis.
inline constexpr int64_t kMostFollowed = 2 * kLargestRank;

bool isKnown(mlir::Value tensor);
/// The element at `position` in row-major order, if it can be had without reading memory.
std::optional<Scalar> knownElement(const Tensor &x, const Size &position);
/// The simplest tensor of a static `shape` with these elements, of which there is at least one.
Tensor fromElements(llvm::ArrayRef<Scalar> elements, llvm::ArrayRef<Size> shape);
/// `x` under another shape, if that keeps it known.
std::optional<Tensor> reshapeKnown(const Tensor &x, llvm::ArrayRef<Size> shape);

/// Memory for one `update`, or one loop of them, that writes every element before it reads it.
Tensor uninitialized(llvm::ArrayRef<Size> shape, DType dtype);

/// All indices of `shape` in row-major order, if it is static and has at most `limit`.
std::optional<llvm::SmallVector<Index>> allIndices(llvm::ArrayRef<Size> shape, int64_t limit);

/// `generateAll` without the attempt to evaluate.
Tensors generateKernel(llvm::ArrayRef<Size> shape,
                       llvm::function_ref<Scalars(const Index &)> elements);

} // namespace pliant
