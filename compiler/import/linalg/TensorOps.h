//===- TensorOps.h - What other dialects borrow from the tensor dialect ---===//
#pragma once

#include "compiler/import/mlir/Node.h"

namespace pliant::text::upstream {

/// `sizes[position]`, checked, where only the run may tell the position.
Size pickSize(const Node &node, llvm::ArrayRef<Size> sizes, const Size &position);

/// Applies a `tensor.insert_slice` or a `tensor.parallel_insert_slice`.
Array insertSlice(const Node &node, const Array &destination);

} // namespace pliant::text::upstream
