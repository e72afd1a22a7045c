//===- Exponentials.cpp - Powers, logarithms, and what follows from them --===//

#include "compiler/transforms/math/Floats.h"
#include "compiler/transforms/math/Functions.h"

namespace pliant::functions {

/// ln 2 in two parts, of which the first has few enough bits that its multiples are exact.
static Pair ln2Like(Scalar x) {
  return {byType(x, 0x1.62e4p-1, 0x1.62e42fefa38p-1),
          byType(x, std::numbers::ln2 - 0x1.62e4p-1, 5.497923018708371e-14)};
}

//===----------------------------------------------------------------------===//
// Exponentials
//===----------------------------------------------------------------------===//

/// Takes the exponent as a float like `x` stores it, in the low bits.
static Scalar powerOfTwo(Scalar stored, Scalar x) {
  return bitcast(stored << fractionBitsOf(x), x.dtype());
}

/// `x` less `n` times ln 2.
static Scalar reduced(Scalar x, const Whole &n) {
  const Pair ln2 = ln2Like(x);
  return fma(n.value, -ln2.low, fma(n.value, -ln2.high, x));
}

static Scalar expNearZero(Scalar r) {
  // For f32, a fit of the whole function saves a term.
  if (isF32(r))
    return polynomial(r,
                      {1, 1, 0.49999994, 0.166665211, 0.0416682623, 0.0083686728, 0.00138209946});
  return fma(r * r, polynomial(r, kExp), r) + 1;
}

Scalar moderateExp(Scalar x) {
  const Whole n(x, std::numbers::log2e, exponentBiasOf(x));
  return expNearZero(reduced(x, n)) * powerOfTwo(n.bits, x);
}

/// Scaling in two steps reaches both infinity and the subnormals. At the lower limit each step is
/// exactly 0, which spares a masked score the slow path of an underflow.
Scalar scaledExp(const Pair &exponent, int power) {
  const Scalar given = exponent.high;
  const Scalar x = atLeast(atMost(given, byType(given, 90, 711)), byType(given, -176, -1418));
  const Whole n(x, std::numbers::log2e, 2 * exponentBiasOf(x) + power);
  Scalar r = reduced(x, n);
  if (exponent.low.exists())
    r = r + select(equal(x, given), exponent.low, 0);
  const Scalar half = n.bits >> 1;
  return expNearZero(r) * powerOfTwo(half, x) * powerOfTwo(n.bits - half, x);
}

Scalar exp(Scalar x) { return scaledExp({x, {}}); }

Scalar expm1(Scalar given) {
  const Scalar x = atLeast(atMost(given, byType(given, 89, 710)), -40);
  const Whole n(x, std::numbers::log2e, exponentBiasOf(x) - 1);
  const Scalar r = reduced(x, n), near = fma(r * r, polynomial(r, kExp), r);
  // All of 2^n may be too large.
  const Scalar half = powerOfTwo(n.bits, x);
  return copySign(select(equal(n.value, 0), near, fma(half, near, half - 0.5) * 2), x);
}

//===----------------------------------------------------------------------===//
// Logarithms
//===----------------------------------------------------------------------===//

namespace {

/// A positive number as `2^exponent (1 + fraction)`.
struct Normalized {
  /// `1 + fraction` is from `least` to twice that.
  Normalized(Scalar x, double least) {
    const int shift = fractionBitsOf(x);
    const Scalar isSubnormal = x < byType(x, 0x1p-126, 0x1p-1022);
    const Scalar bits = representationOf(select(isSubnormal, x * std::ldexp(1.0, shift), x));
    const Scalar power = (bits - representationOf(Scalar::floating(least, x.dtype()))) >> shift;
    fraction = bitcast(bits - (power << shift), x.dtype()) - 1;
    const Scalar narrow = cast(power, DType::I32);
    exponent = cast(select(isSubnormal, narrow - shift, narrow), x.dtype());
  }

  Scalar exponent, fraction;
};

} // namespace

/// `value` where `x` has a finite logarithm, and that logarithm elsewhere.
static Scalar withLimitsOfLog(Scalar x, Scalar value) {
  const Scalar special = select(equal(x, 0), -HUGE_VAL, select(x < 0, std::nan(""), x));
  return select((x > 0) & (x < HUGE_VAL), value, special);
}

/// The logarithm of a positive, finite `x`, plus the small number `extra` if that exists.
static Scalar plainLog(Scalar x, Scalar extra = {}) {
  const auto [e, f] = Normalized(x, isF32(x) ? 2.0 / 3 : std::numbers::sqrt2 / 2);
  const Pair ln2 = ln2Like(x);
  const Scalar small = extra.exists() ? fma(e, ln2.low, extra) : e * ln2.low;
  if (isF32(x)) {
    const Scalar tail = polynomial(f, {-0.5, 0.333332151, -0.249998018, 0.200104445, -0.166803166,
                                       0.140053406, -0.121864676, 0.139867067, -0.128826052});
    return fma(e, ln2.high, fma(f * f, tail, small) + f);
  }
  // ln(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const Scalar s = f / (f + 2), square = s * s;
  const Scalar tail = square * fma(square, polynomial(square, kAtanh), 1.0 / 3);
  return fma(e, ln2.high, fma(s, fma(tail, 2, -f), small) + f);
}

Scalar log(Scalar x) { return withLimitsOfLog(x, plainLog(x)); }

Scalar log1p(Scalar x) {
  const Scalar sum = x + 1, lost = x - (sum - 1);
  return select(equal(sum, 1), x, withLimitsOfLog(sum, plainLog(sum, lost / sum)));
}

//===----------------------------------------------------------------------===//
// Powers and roots
//===----------------------------------------------------------------------===//

/// Of a positive, finite `x`, to a dozen more bits than it has.
static Pair preciseLog(Scalar x) {
  const auto [e, f] = Normalized(x, std::numbers::sqrt2 / 2);
  const Pair divisor = Pair::sum(Scalar::floating(2, x.dtype()), f);
  const Scalar inverse = 1 / divisor.high, rough = f * inverse;
  const Pair s{rough, fma(-rough, divisor.low, fma(-rough, divisor.high, f)) * inverse};
  const Pair square = s * s;
  const Pair third{Scalar::floating(1.0 / 3, x.dtype()), byType(x, -0x1p-25 / 3, 0x1p-54 / 3)};
  const Pair tail = third + Pair::product(square.high, polynomial(square.high, kAtanh));
  const Pair half = s + s * square * tail, ln2 = ln2Like(x);
  const Pair whole = Pair{e * ln2.high, e * ln2.low} + Pair{half.high * 2, half.low * 2};
  return Pair::sum(whole.high, whole.low);
}

/// For a base that is not negative. The product needs more bits than the result has.
static Scalar powerOfMagnitude(Scalar base, Scalar exponent) {
  const Pair logarithm = preciseLog(base);
  const Pair product = Pair::product(withLimitsOfLog(base, logarithm.high), exponent);
  return scaledExp({product.high, fma(logarithm.low, exponent, product.low)});
}

Scalar pow(Scalar base, Scalar exponent) {
  const Scalar magnitude = abs(base), half = exponent * 0.5;
  const Scalar isWhole = equal(trunc(exponent), exponent);
  const Scalar isOdd = isWhole & notEqual(trunc(half), half);
  const Scalar isOne =
      equal(exponent, 0) | equal(base, 1) | (equal(magnitude, 1) & isInf(exponent));
  const Scalar power = select(isOne, 1, powerOfMagnitude(magnitude, exponent));
  const Scalar isComplex = (base < 0) & isFinite(base) & ~isWhole;
  return select(isComplex, std::nan(""), select(isOdd, copySign(power, base), power));
}

Scalar cbrt(Scalar x) {
  const Scalar a = abs(x), rough = moderateExp(plainLog(a) * (1.0 / 3));
  const Scalar root = fma(a / (rough * rough) - rough, 1.0 / 3, rough);
  return select((a > 0) & (a < HUGE_VAL), copySign(root, x), x);
}

Scalar fmod(Scalar a, Scalar b) {
  const Scalar dividend = abs(a), divisor = abs(b), quotient = dividend / divisor;
  // The quotient may have been rounded up to a whole number.
  const Scalar rest = fma(-trunc(quotient), divisor, dividend);
  const Scalar isEasy = (quotient < byType(a, 0x1p23, 0x1p52)) & (divisor < HUGE_VAL);
  return select(~isEasy, a % b, copySign(select(rest < 0, rest + divisor, rest), a));
}

//===----------------------------------------------------------------------===//
// Hyperbolic functions
//===----------------------------------------------------------------------===//

Scalar sinh(Scalar x) {
  const Scalar a = abs(x), half = scaledExp({a, {}}, -1);
  return copySign(select(a < 1, oddPolynomial(a, kSinh), half - 0.25 / half), x);
}

Scalar cosh(Scalar x) {
  const Scalar half = scaledExp({abs(x), {}}, -1);
  return half + 0.25 / half;
}

Scalar tanh(Scalar x) {
  const Scalar a = atMost(abs(x), 20);
  return copySign(select(a < 0.625, oddPolynomial(a, kTanh), 1 - 2 / (moderateExp(a + a) + 1)), x);
}

/// ln(1 + `excess`), or ln(2 x) for an `x` so large that the two agree, whose square may overflow.
static Scalar areaOf(Scalar x, Scalar excess) {
  const Scalar isLarge = x > byType(x, 0x1p24, 0x1p53);
  const Scalar logarithm = functions::log1p(select(isLarge, x, excess));
  return select(isLarge, logarithm + std::numbers::ln2, logarithm);
}

Scalar asinh(Scalar x) {
  const Scalar a = abs(x);
  return copySign(areaOf(a, fma(a, a / (sqrt(fma(a, a, 1)) + 1), a)), x);
}

Scalar acosh(Scalar x) {
  const Scalar t = x - 1;
  return select(x < 1, std::nan(""), areaOf(x, t + sqrt(fma(t, t, t + t))));
}

Scalar atanh(Scalar x) {
  const Scalar a = abs(x);
  return copySign(functions::log1p((a + a) / (1 - a)) * 0.5, x);
}

//===----------------------------------------------------------------------===//
// The error function
//===----------------------------------------------------------------------===//

/// For `a` from 0 to 28.
static Scalar erfcOfMagnitude(Scalar a) {
  const Scalar rough = scaledExp(Pair::product(-a, a)) / fma(a, 2, 1);
  return fma(rough, polynomial((a - 3) / (a + 3), kErfc), rough);
}

Scalar erfc(Scalar x) {
  const Scalar tail = erfcOfMagnitude(atMost(abs(x), 28));
  return select(x < 0, 2 - tail, tail);
}

Scalar erf(Scalar x) {
  const Scalar a = atMost(abs(x), byType(x, 4, 6));
  // GELU spends its time here, and f32 needs only a few bits of what is left to 1.
  const Scalar rest =
      isF32(x)
          ? moderateExp(polynomial(a - 1, {-1.84960556, -2.63896275, -0.843172371, -0.0412621647,
                                           0.00945244078, -0.00148068089, 8.99255683e-05}))
          : erfcOfMagnitude(a);
  return copySign(select(a < 1, fma(a, polynomial(a * a, kErf), a), 1 - rest), x);
}

} // namespace pliant::functions
