//===- Promotion.h - PyTorch's rules for mixing dtypes --------------------===//
// Operands come in three ranks of influence: tensors with dimensions, tensors
// without, and numbers. A lesser one counts only if it is of a higher category
// (bool, integer, float):
//
//   i8[3] + i64[] is i8,   f16[3] * 2.5 is f16,   i64[3] * 2.5 is f32
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/import/torch/Values.h"

namespace pliant::torch {

DType promote(DType a, DType b);
/// Of tensors and numbers. None counts for nothing.
DType resultType(ValuesRef operands);
/// Integers and bools become the default float.
inline DType floatFor(DType dtype) { return isFloat(dtype) ? dtype : DType::F32; }
/// What sums and products are taken in by default.
inline DType totalFor(DType dtype) { return isFloat(dtype) ? dtype : DType::I64; }

/// As `cast`, but a float wraps around on its way to a small integer, as it does in PyTorch.
Scalar convert(Scalar x, DType dtype);
Tensor convert(const Tensor &x, DType dtype);
/// A tensor, or a number as a tensor without dimensions, in `dtype`.
Tensor asTensor(const Value &value, DType dtype);
/// A number that joins arithmetic in `dtype`, and is not rounded to 16 bits for it.
Scalar asFactor(Scalar number, DType dtype);

} // namespace pliant::torch
