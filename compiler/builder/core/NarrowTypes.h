//===- NarrowTypes.h - Integers and floats of eight bits or fewer ---------===//
// These types have no arithmetic. A value is a byte with the code in its low
// bits, and all that can be done with it is to convert it.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Scalar.h"

namespace pliant {

/// The same value as an f32, i8 or u8.
Scalar widenNarrow(Scalar x);

/// Floats round to nearest even. What is out of range becomes the largest finite value if
/// `saturate`, and otherwise infinity, or NaN, or the largest value, whichever the type has.
/// Integers wrap unless `saturate`.
Scalar narrowTo(Scalar x, DType dtype, bool saturate = false);

enum class PowerRounding : uint8_t { Up, Down, NearestTiesUp };

/// Converts to f8E8M0FNU, which holds only powers of two. Ignores the sign.
Scalar narrowToPowerOfTwo(Scalar x, PowerRounding rounding, bool saturate);

} // namespace pliant
