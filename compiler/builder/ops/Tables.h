//===- Tables.h - Constants from lists, and searches in them --------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// A constant of f32 or f64, with `numbers` in row-major order.
Tensor floatTable(llvm::ArrayRef<double> numbers, llvm::ArrayRef<int64_t> shape, DType dtype);
/// The same of an integer dtype that takes whole bytes.
Tensor integerTable(llvm::ArrayRef<int64_t> numbers, llvm::ArrayRef<int64_t> shape, DType dtype);

/// Inside a kernel: how many of `length` places come before the first for which `isPast` holds. It
/// must hold for all that follow, too.
Size bisect(const Size &length, llvm::function_ref<Scalar(const Size &)> isPast);

/// For each element of `x`, the value of the last key that equals it, or else `otherwise`. NaN
/// equals NaN. `keys` and `values` are vectors.
Tensor lookUp(const Tensor &x, const Tensor &keys, const Tensor &values, Scalar otherwise);

} // namespace pliant
