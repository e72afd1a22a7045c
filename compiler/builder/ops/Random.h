//===- Random.h - Random numbers ------------------------------------------===//
// An element is a hash of the key and of its position, so it depends on neither
// the thread count nor the vector width. Not for cryptography.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// A u64 key that differs at each evaluation: in each trip of a loop, and in each call.
Scalar freshKey();
/// This one too differs in each trip of a loop, but every call gets the same keys from one `seed`.
Scalar keyFromSeed(uint64_t seed);

/// From 0 up to but without 1, also once it is rounded to `dtype`.
Tensor randomUniform(llvm::ArrayRef<Size> shape, DType dtype, Scalar key);
/// With mean 0 and variance 1.
Tensor randomNormal(llvm::ArrayRef<Size> shape, DType dtype, Scalar key);
/// `count` i64 draws for each row of `logits`, [row, class].
Tensor randomCategories(const Tensor &logits, const Size &count, Scalar key);

/// `x` with a share `ratio` of its elements multiplied by 0 and the others scaled up, and a mask of
/// those others. `key` is not called if the ratio is known to be 0.
Tensors dropout(const Tensor &x, Scalar ratio, llvm::function_ref<Scalar()> key = freshKey);

} // namespace pliant
