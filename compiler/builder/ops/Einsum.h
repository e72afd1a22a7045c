//===- Einsum.h - Sums of products in Einstein's notation -----------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// NumPy's `einsum`, with ellipses, diagonals, broadcasting and implicit results. Operands are
/// contracted in pairs from the left, so each step runs on the tile kernels.
Tensor einsum(llvm::StringRef equation, llvm::ArrayRef<Tensor> operands);

} // namespace pliant
