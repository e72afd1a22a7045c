//===- Variadic.h - Elementwise operations on any number of tensors -------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// Combines `operands`, broadcast together, from left to right.
Tensor foldAll(llvm::ArrayRef<Tensor> operands,
               llvm::function_ref<Scalar(Scalar, Scalar)> function);

} // namespace pliant
