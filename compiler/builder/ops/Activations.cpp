//===- Activations.cpp - The nonlinear functions of neural networks -------===//
#include "compiler/builder/ops/Activations.h"

#include <numbers>

namespace pliant {

Scalar relu(Scalar x) { return atLeast(x, 0); }
Scalar leakyRelu(Scalar x, Scalar slope) { return select(x < 0, x * slope, x); }
Scalar thresholdedRelu(Scalar x, double threshold) { return select(x > threshold, x, 0); }
Scalar elu(Scalar x, double alpha) { return select(x < 0, expm1(x) * alpha, x); }
Scalar celu(Scalar x, double alpha) { return select(x < 0, expm1(x / alpha) * alpha, x); }

Scalar gelu(Scalar x) {
  Scalar half = x * 0.5;
  return half * (erf(x * (1 / std::numbers::sqrt2)) + 1);
}

Scalar geluTanh(Scalar x) {
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi, kCubic = 0.044715;
  // (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel for a negative y.
  return x * sigmoid((x * x * kCubic + 1) * x * (2 * kScale));
}

Scalar swish(Scalar x, double alpha) { return x * sigmoid(alpha == 1 ? x : x * alpha); }
Scalar mish(Scalar x) { return x * tanh(softplus(x)); }

Scalar hardSigmoid(Scalar x, double slope, double offset) {
  return clamp(x * slope + offset, 0, 1);
}

Scalar hardSwish(Scalar x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }

Scalar softplus(Scalar x) {
  Scalar excess = log1p(exp(-abs(x)));
  return relu(x) + excess;
}

Scalar softsign(Scalar x) { return x / (abs(x) + 1); }

Scalar logAddExp(Scalar a, Scalar b) {
  Scalar larger = max(a, b);
  Scalar total = larger + log1p(exp(-abs(a - b)));
  return select(isInf(larger), larger, total);
}

} // namespace pliant
