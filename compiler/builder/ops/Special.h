//===- Special.h - Special functions --------------------------------------===//
// Each is computed in f64 and rounded once, unless it says otherwise.
//===----------------------------------------------------------------------===//
#pragma once

#include "compiler/builder/core/Scalar.h"

namespace pliant {

/// Exact for the powers of their bases.
Scalar log2(Scalar x);
Scalar log10(Scalar x);
/// `log |gamma(x)|` and its derivative. Near their zeros, the error is absolute: about 1e-15.
Scalar logGamma(Scalar x);
Scalar digamma(Scalar x);
/// The `n`th derivative of `digamma`. NaN unless `n` is a whole number that is not negative.
Scalar polygamma(Scalar n, Scalar x);
/// Hurwitz's: the sum of `(k + q) ^ -x` over `k >= 0`.
Scalar zeta(Scalar x, Scalar q);
/// For all but f64, a polynomial in f32 with a relative error under 1e-6.
Scalar inverseErf(Scalar x);
/// `exp(-|x|)` times the modified Bessel function of the first kind and order 1.
Scalar besselI1e(Scalar x);

} // namespace pliant
