//===- Limits.h - How large a size may get, as a number and as a formula --===//
// The algebra takes a polynomial of bounded atoms for a position in memory, and
// so for one that does not overflow. A model's own arithmetic is no such thing:
// it may enter the algebra only as far as these functions show that it fits.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/sizes/Size.h"

namespace pliant {

/// The algebra trusts numbers of less than this magnitude, which leaves room to add two of them.
inline constexpr int64_t kHuge = int64_t{1} << 61;

/// A bound on the magnitude of `size` and of all its partial sums, from the atoms' ranges alone.
double magnitudeOf(const Size &size);
double magnitudeOf(const Size::Term &term);
/// Whether the atoms' ranges show that `size` does not overflow.
bool surelyFits(const Size &size);
/// Whether the algebra concludes nothing false about `size`, even if its arithmetic does overflow:
/// it cannot, or it is a constant, or it has a factor about which nothing is concluded.
bool isSafeIfWrapped(const Size &size);

/// Whether `size` is too long a formula to follow. Sizes share their parts, so a chain of steps
/// that each use a size twice would double the work of whatever reads it, at every step.
bool isUnwieldy(const Size &size);

} // namespace pliant
