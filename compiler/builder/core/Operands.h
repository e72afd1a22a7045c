//===- Operands.h - What the op families ask of shapes and operands -------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// Each returns `x`, or throws an error in which `what` names it.
Tensor requireRank(const Tensor &x, int64_t rank, llvm::StringRef what);
Tensor requireMinRank(const Tensor &x, int64_t rank, llvm::StringRef what);
Tensor requireFloats(const Tensor &x, llvm::StringRef what);
Tensor requireIntegers(const Tensor &x, llvm::StringRef what);

/// f32 for a smaller float. Any other dtype stays.
DType atLeastF32(DType dtype);
inline Tensor castLike(const Tensor &x, const Tensor &model) { return cast(x, model.dtype()); }

/// Returns `x`, or throws an error.
Scalar requireFloat(Scalar x);
/// Returns `x`, and checks that it is a float or not 0.
Scalar requireDivisor(Scalar x);
/// Checks that none of `sizes` is negative.
Shape requireSizes(llvm::ArrayRef<Size> sizes);
/// `whole / parts`. Checks that nothing remains; the two are {0} and {1} in `message`.
Size divideEvenly(const Size &whole, const Size &parts, const std::string &message);
/// `select` for sizes. Unless the condition is known, the algebra knows nothing of the result.
Size selectSize(Scalar condition, const Size &ifTrue, const Size &ifFalse);
std::optional<Axes> constantsOf(llvm::ArrayRef<Size> sizes);
inline Sizes sizesOf(llvm::ArrayRef<int64_t> values) { return {values.begin(), values.end()}; }

// Edited copies of a shape or an index. Axes are counted from 0.
Sizes replaced(llvm::ArrayRef<Size> sizes, int64_t axis, const Size &size);
Sizes inserted(llvm::ArrayRef<Size> sizes, int64_t axis, const Size &size);
Sizes erased(llvm::ArrayRef<Size> sizes, int64_t axis);
Sizes joined(std::initializer_list<llvm::ArrayRef<Size>> parts);
Sizes firstOf(llvm::ArrayRef<Size> sizes, int64_t count);
Sizes after(llvm::ArrayRef<Size> sizes, int64_t count);

/// The inverse of `flatten`.
Index unflatten(const Size &position, llvm::ArrayRef<Size> shape);
/// All elements, as a vector.
Tensor flattened(const Tensor &x);

} // namespace pliant
