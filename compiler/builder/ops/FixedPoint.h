//===- FixedPoint.h - Scaling integers without floats ---------------------===//
// Bit for bit as the TOSA specification defines it, and as TFLite's kernels do it.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Tensor.h"

namespace pliant {

/// The factor `multiplier / 2^shift`. Both are integers.
struct FixedScale {
  Scalar multiplier, shift;
};

enum class Roundings : uint8_t {
  /// To nearest, with ties upward.
  One,
  /// If the shift is more than 31: first as `One` to 31 bits fewer, and then with ties away from 0.
  Two,
};

/// `x` times `scale`, as an i64.
Scalar scaleFixed(Scalar x, const FixedScale &scale, Roundings roundings = Roundings::One);
/// `1 / count`, with a multiplier of 31 bits. `count` is a positive i32.
FixedScale reciprocalOf(Scalar count);
/// `x >> count`, rounded as by `Roundings::One`. It cannot overflow.
Scalar shiftRounding(Scalar x, Scalar count);
/// The integer of `dtype` that is nearest to `x`, a signed integer that is at least as wide.
Scalar saturate(Scalar x, DType dtype);

/// Looks each element up in a vector that starts at the lowest number of the dtype. For i8 that has
/// 256 entries. For i16 it has 513, and the result lies on the line between two of them: an i32
/// with 7 bits of fraction.
Tensor applyTable(const Tensor &x, const Tensor &table);

} // namespace pliant
