//===- Slices.h - Reading and writing boxes of elements -------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// `lengths[a]` elements along each axis `a`, from `starts[a]` on, `steps[a]` apart.
struct Box {
  Sizes starts, lengths, steps;
};

/// Both check that the box lies within `x`.
Tensor extractBox(const Tensor &x, const Box &box);
/// `content` has the box's lengths.
Tensor insertBox(const Tensor &x, const Box &box, const Tensor &content);

/// A box of these `lengths`, as near to `starts` as `shape` allows. Checks that it can fit.
Box clampedBox(llvm::ArrayRef<Size> shape, llvm::ArrayRef<Scalar> starts,
               llvm::ArrayRef<Size> lengths);

/// Also puts `interior` elements between each two of `x`. Negative edges crop.
Tensor padInterior(const Tensor &x, llvm::ArrayRef<Size> low, llvm::ArrayRef<Size> high,
                   llvm::ArrayRef<Size> interior, Scalar value);

/// How StableHLO's gather and scatter relate three tensors: the operand, the indices, and the
/// slices that are taken from the operand or put into it, laid side by side.
struct SliceLayout {
  /// The axes of the slices tensor that run within one slice. Its other axes say which slice,
  /// and are those of the indices.
  Axes window;
  /// Axes of the operand along which a slice has one element, and no axis.
  Axes collapsed;
  /// The same, but each is paired with an axis of the indices, and the two move together.
  Axes operandBatch, indicesBatch;
  /// The axis of the operand that each coordinate is for.
  Axes indexed;
  /// The axis of the indices that holds the coordinates. One past the last stands for one of
  /// size 1.
  int64_t coordinateAxis = 0;
};

/// Slices of `lengths`, each moved as little as keeps it within `x`.
Tensor gatherBoxes(const Tensor &x, const Tensor &indices, const SliceLayout &layout,
                   llvm::ArrayRef<Size> lengths);
/// Applies the updates in order, and drops those that fall outside. `combine` gets one element of
/// each operand and one of each update, and gives the operands' new elements.
Tensors scatterBoxes(llvm::ArrayRef<Tensor> operands, const Tensor &indices,
                     llvm::ArrayRef<Tensor> updates, const SliceLayout &layout,
                     llvm::function_ref<Scalars(const Scalars &, const Scalars &)> combine);

} // namespace pliant
