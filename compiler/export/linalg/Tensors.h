//===- Tensors.h - The tensor dialect's ops, by symbolic sizes ------------===//
// A size that is a constant is static in the type. What would change nothing
// writes no op.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/export/linalg/Writer.h"

namespace pliant::exported {

mlir::RankedTensorType typeOf(llvm::ArrayRef<Size> shape, mlir::Type element);
/// A scalar is returned as it is.
mlir::Value castTo(Writer &writer, mlir::Value value, mlir::Type type);
/// `tensor`, which has that `shape`, in the type that says so.
Shaped withShape(Writer &writer, mlir::Value tensor, llvm::ArrayRef<Size> shape);

Shaped empty(Writer &writer, llvm::ArrayRef<Size> shape, mlir::Type element);
Shaped fill(Writer &writer, llvm::ArrayRef<Size> shape, mlir::Value element);
/// Whether one axis can become these by `tensor.expand_shape`. Upstream can lower that op only if
/// it can work out the sizes itself, so other reshapes are a `tensor.reshape`.
bool canExpandInto(llvm::ArrayRef<Size> sizes);
/// The same elements in the same order.
Shaped reshape(Writer &writer, const Shaped &x, llvm::ArrayRef<Size> shape);

/// `lengths` elements on each axis, from `starts` on and `steps` apart. Steps are positive.
struct Box {
  Sizes starts, lengths, steps;
};
Shaped slice(Writer &writer, const Shaped &x, const Box &box);
Shaped insert(Writer &writer, const Shaped &x, const Box &box, const Shaped &part);

/// The amounts are not negative.
Shaped pad(Writer &writer, const Shaped &x, llvm::ArrayRef<Size> low, llvm::ArrayRef<Size> high,
           mlir::Value element);
Shaped concat(Writer &writer, llvm::ArrayRef<Shaped> parts, unsigned axis);

} // namespace pliant::exported
