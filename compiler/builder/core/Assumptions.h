//===- Assumptions.h - What a model says about its own sizes --------------===//
// Nothing is taken on trust: each is checked at run time, and only then used.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Scalar.h"

namespace pliant {

/// `check`, and if `condition` equates sizes, the algebra learns that.
void checkAndLearn(Scalar condition, const std::string &message, llvm::ArrayRef<Size> values = {});

/// Returns `size`, as known to lie in `range` and to be a multiple of `divisor`. The caller has
/// checked both. On the host, all that was computed from the same symbol gains too.
Size refine(const Size &size, Range range, int64_t divisor);

/// JAX computes sizes in i32, where the algebra would lose them. If `operands` are i32 constants
/// and narrowed sizes, this gives them as i64, checking that the narrowing lost nothing.
std::optional<Scalars> widenSizes(llvm::ArrayRef<Scalar> operands);
/// An integer that is about to be used as a size. It stays symbolic even if it has been through 32
/// bits.
Size sizeFrom(Scalar integer);

} // namespace pliant
