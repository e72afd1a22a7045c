//===- Trigonometry.cpp - The circular functions and their inverses -------===//

#include "compiler/transforms/math/Floats.h"
#include "compiler/transforms/math/Functions.h"

namespace pliant::functions {

/// Pi / 2 as the sum of three floats like `x`.
static std::array<Scalar, 3> rightAngleLike(Scalar x) {
  return {byType(x, 0x1.921fb6p0, 0x1.921fb54442d18p0),
          byType(x, -0x1.777a5cp-25, 0x1.1a62633145c07p-54),
          byType(x, -0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)};
}

/// `x` less so many right angles.
static Scalar turnedBack(Scalar x, Scalar rightAngles) {
  for (Scalar part : rightAngleLike(x))
    x = fma(rightAngles, -part, x);
  return x;
}

/// Whether three floats have too few digits of pi for `x`.
static Scalar isHuge(Scalar x) { return abs(x) > byType(x, 0x1p17, 0x1p26); }

/// `x`, with its sign changed if the lowest of `bits` is set.
static Scalar negatedIfOdd(Scalar x, Scalar bits) {
  return bitcast(representationOf(x) ^ (bits << (bitWidth(x.dtype()) - 1)), x.dtype());
}

Scalar sin(Scalar x) {
  const Whole halfTurns(x, std::numbers::inv_pi);
  const Scalar sine = oddPolynomial(turnedBack(x, halfTurns.value * 2), kSin);
  return select(isHuge(x), pliant::sin(x),
                select(equal(x, 0), x, negatedIfOdd(sine, halfTurns.bits)));
}

Scalar cos(Scalar x) {
  const Whole halfTurns(x + std::numbers::pi / 2, std::numbers::inv_pi);
  const Scalar sine = oddPolynomial(turnedBack(x, fma(halfTurns.value, 2, -1)), kSin);
  return select(isHuge(x), pliant::cos(x), negatedIfOdd(sine, halfTurns.bits));
}

Scalar tan(Scalar x) {
  const Whole rightAngles(x, 2 * std::numbers::inv_pi);
  const Scalar tangent = oddPolynomial(turnedBack(x, rightAngles.value), kTan);
  const Scalar turned = select(equal(rightAngles.bits & 1, 0), tangent, -1 / tangent);
  return select(isHuge(x), pliant::tan(x), select(equal(x, 0), x, turned));
}

/// So many right angles, less `angle`.
static Scalar complementOf(Scalar angle, double rightAngles = 1) {
  const auto parts = rightAngleLike(angle);
  return parts[0] * rightAngles - (angle - parts[1] * rightAngles);
}

/// asin(a) for `a` up to 1/2, and above that acos(a) / 2.
static Scalar foldedArcsine(Scalar a) {
  const Scalar square = select(a < 0.5, a * a, fma(a, -0.5, 0.5));
  const Scalar sine = select(a < 0.5, a, sqrt(square));
  return fma(sine * square, polynomial(square, kAsin), sine);
}

Scalar asin(Scalar x) {
  const Scalar a = abs(x), angle = foldedArcsine(a);
  return copySign(select(a < 0.5, angle, complementOf(angle * 2)), x);
}

Scalar acos(Scalar x) {
  const Scalar a = abs(x), angle = foldedArcsine(a);
  return select(a < 0.5, complementOf(copySign(angle, x)),
                select(x < 0, complementOf(angle * 2, 2), angle * 2));
}

Scalar atan(Scalar x) {
  const Scalar a = abs(x), angle = oddPolynomial(select(a > 1, 1 / a, a), kAtan);
  return copySign(select(a > 1, complementOf(angle), angle), x);
}

Scalar atan2(Scalar y, Scalar x) {
  const Scalar rise = abs(y), run = abs(x), isSteep = rise > run;
  const Scalar shorter = select(isSteep, run, rise), longer = select(isSteep, rise, run);
  // Two zeros or two infinities have no quotient.
  const Scalar slope = select(equal(rise, run), cast(rise > 0, x.dtype()), shorter / longer);
  // What the division has rounded off counts too, by roughly the derivative there.
  const Scalar lost = fma(-slope, longer, shorter) / longer, square = slope * slope;
  const Scalar correction = select(isFinite(lost), lost * fma(square, -0.5, 1), 0);
  const Scalar angle = slope + fma(slope * square, polynomial(square, kAtan), correction);
  const Scalar acute = select(isSteep, complementOf(angle), angle);
  return copySign(select(representationOf(x) < 0, complementOf(acute, 2), acute), y);
}

} // namespace pliant::functions
