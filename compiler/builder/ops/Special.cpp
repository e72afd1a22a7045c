//===- Special.cpp - Special functions ------------------------------------===//

#include "compiler/builder/ops/Special.h"
#include "compiler/builder/core/Operands.h"
#include "compiler/builder/core/Tensor.h"

#include <cmath>
#include <numbers>

namespace pliant {

using std::numbers::pi;

static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

static Scalar widened(Scalar x) { return cast(requireFloat(x), DType::F64); }

/// The coefficients start with that of the highest power.
static Scalar polynomial(Scalar x, llvm::ArrayRef<double> coefficients) {
  Scalar sum = Scalar::floating(coefficients.front(), x.dtype());
  for (const double coefficient : coefficients.drop_front())
    sum = sum * x + coefficient;
  return sum;
}

static Scalar logarithm(Scalar x, double base) {
  const Scalar wide = widened(x);
  const Scalar estimate = log(wide) / std::log(base), whole = roundEven(estimate);
  return cast(select(equal(pow(base, whole), wide), whole, estimate), x.dtype());
}

Scalar log2(Scalar x) { return logarithm(x, 2); }
Scalar log10(Scalar x) { return logarithm(x, 10); }

//===----------------------------------------------------------------------===//
// The gamma family
//===----------------------------------------------------------------------===//

namespace {

/// Lanczos's approximation with g = 7: gamma(z + 1) = sqrt(2 pi) t^(z + 1/2) exp(-t) sum.
/// Below 1/2, it is that of 1 - x, for the reflection formula.
struct Lanczos {
  static constexpr double kG = 7;
  static constexpr std::array kCoefficients{676.520368121885098567,   -1259.13921672240287047,
                                            771.323428777653078849,   -176.615029162140599066,
                                            12.5073432786869048145,   -0.138571095265720116896,
                                            9.984369578019570860e-06, 1.505632735149311558e-07};

  explicit Lanczos(Scalar x)
      : reflected(x < 0.5), z(select(reflected, -x, x - 1)), t(z + (kG + 0.5)),
        logT(std::log(kG + 0.5) + log1p(z / (kG + 0.5))) {
    for (const auto [k, coefficient] : llvm::enumerate(kCoefficients)) {
      const Scalar denominator = z + static_cast<double>(k + 1);
      sum = sum + coefficient / denominator;
      slope = slope - coefficient / (denominator * denominator);
    }
  }

  Scalar reflected, z, t, logT;
  Scalar sum = 0.999999999999809932277, slope = 0.0;
};

} // namespace

Scalar logGamma(Scalar given) {
  const Scalar x = widened(given);
  const Lanczos l(x);
  const Scalar direct = std::log(2 * pi) / 2 + (l.z + 0.5 - l.t / l.logT) * l.logT + log(l.sum);
  const Scalar logSine = log(sin(pi * abs(x - roundEven(x))));
  const Scalar result = select(l.reflected, std::log(pi) - logSine - direct, direct);
  return cast(select(isInf(x), HUGE_VAL, result), given.dtype());
}

static Scalar isPole(Scalar x) { return (x <= 0) & equal(x, floor(x)); }

Scalar digamma(Scalar given) {
  const Scalar x = widened(given);
  const Lanczos l(x);
  const Scalar direct = l.logT + l.slope / l.sum - Lanczos::kG / l.t;
  const Scalar angle = pi * (x - roundEven(x));
  const Scalar result = select(l.reflected, direct - pi * cos(angle) / sin(angle), direct);
  return cast(select(isPole(x), kNaN, result), given.dtype());
}

Scalar zeta(Scalar givenX, Scalar givenQ) {
  // (2k)! / B(2k), for the Euler-Maclaurin sum of the tail.
  static constexpr std::array kDivisors{12.0,
                                        -720.0,
                                        30240.0,
                                        -1209600.0,
                                        47900160.0,
                                        -1307674368000.0 / 691,
                                        74724249600.0,
                                        -10670622842880000.0 / 3617,
                                        5109094217170944000.0 / 43867,
                                        -802857662698291200000.0 / 174611};
  constexpr double kTailStart = 10;
  const Scalar x = widened(givenX), q = widened(givenQ);

  // A negative q adds a term for each step that it takes to get past zero.
  constexpr double kMostSteps = 1e6;
  const Scalar count = kTailStart + minNumber(ceil(maxNumber(-q, 0.0)), kMostSteps);
  Scalar sum = sumOver({cast(count, DType::I64).size()}, DType::F64,
                       [&](const Index &k) { return pow(q + cast(k[0], DType::F64), -x); });
  const Scalar a = q + count, power = pow(a, -x);
  Scalar tail = a / (x - 1) + 0.5, factor = x / a;
  for (const auto [k, divisor] : llvm::enumerate(kDivisors)) {
    tail = tail + factor / divisor;
    factor = factor * (x + (2 * k + 1)) * (x + (2 * k + 2)) / (a * a);
  }
  sum = sum + select(equal(power, 0), 0.0, power * tail);

  sum = select((x < 1) | ((q <= 0) & notEqual(x, floor(x))) | (a < 1), kNaN, sum);
  sum = select(isPole(q), select(equal(x % 2, 0), HUGE_VAL, kNaN), sum);
  return cast(select(equal(x, 1), HUGE_VAL, sum), givenX.dtype());
}

Scalar polygamma(Scalar givenN, Scalar givenX) {
  const Scalar n = widened(givenN), x = widened(givenX);
  const Scalar higher = (2 * (n % 2) - 1) * exp(logGamma(n + 1)) * zeta(n + 1, x);
  const Scalar result = select(equal(n, 0), digamma(x), higher);
  return cast(select((n < 0) | notEqual(n, floor(n)), kNaN, result), givenX.dtype());
}

//===----------------------------------------------------------------------===//
// Others
//===----------------------------------------------------------------------===//

/// Giles, "Approximating the erfinv function".
static Scalar inverseErfInF32(Scalar x) {
  const Scalar w = -log1p(-x * x);
  const Scalar central =
      polynomial(w - 2.5, {2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06,
                           0.00021858087, -0.00125372503, -0.00417768164, 0.246640727, 1.50140941});
  const Scalar tail = polynomial(sqrt(w) - 3, {-0.000200214257, 0.000100950558, 0.00134934322,
                                               -0.00367342844, 0.00573950773, -0.0076224613,
                                               0.00943887047, 1.00167406, 2.83297682});
  return select(w < 5, central, tail) * x;
}

/// Winitzki's estimate, which is good to 0.2%, and then Halley's method.
static Scalar inverseErfInF64(Scalar x) {
  constexpr double kA = 0.147;
  const Scalar a = abs(x), w = log1p(-a) + log1p(a), middle = 2 / (pi * kA) + w / 2;
  Scalar y = select(a < 0.01, a, sqrt(sqrt(middle * middle - w / kA) - middle));
  for (int step = 0; step < 4; ++step) {
    const Scalar miss = select(a < 0.5, erf(y) - a, (1 - a) - erfc(y));
    y = y - miss / (2 * std::numbers::inv_sqrtpi * exp(-y * y) + y * miss);
  }
  return copySign(y, x);
}

Scalar inverseErf(Scalar x) {
  const Scalar y = x.dtype() == DType::F64 || !isFloat(x.dtype())
                       ? inverseErfInF64(widened(x))
                       : cast(inverseErfInF32(cast(x, DType::F32)), x.dtype());
  return select(equal(abs(x), 1), x * HUGE_VAL, y);
}

Scalar besselI1e(Scalar given) {
  // From here on the asymptotic series reaches 1e-17, and up to here the power series does.
  constexpr double kLarge = 20;
  constexpr int kPowerTerms = 36, kAsymptoticTerms = 30;
  const Scalar x = widened(given), a = abs(x);

  Scalar series = 1.0;
  const Scalar quarterSquare = a * a * 0.25;
  for (int k = kPowerTerms; k > 0; --k)
    series = series * quarterSquare / (k * (k + 1)) + 1;
  Scalar asymptotic = 1.0;
  const Scalar inverse = 1 / a;
  for (int k = kAsymptoticTerms; k > 0; --k)
    asymptotic = asymptotic * inverse * (((2 * k - 1) * (2 * k - 1) - 4) / (8.0 * k)) + 1;

  const Scalar result =
      select(a < kLarge, a * 0.5 * series * exp(-a), asymptotic / sqrt(2 * pi * a));
  return cast(copySign(result, x), given.dtype());
}

} // namespace pliant
