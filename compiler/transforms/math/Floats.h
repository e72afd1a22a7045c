//===- Floats.h - What the mathematical functions are made of -------------===//
#pragma once

#include "compiler/builder/core/Scalar.h"
#include "compiler/transforms/math/Polynomials.h"

#include <cmath>
#include <numbers>

namespace pliant::functions {

inline bool isF32(Scalar x) { return x.dtype() == DType::F32; }
inline Scalar byType(Scalar x, double f32, double f64) {
  return Scalar::floating(isF32(x) ? f32 : f64, x.dtype());
}
inline int fractionBitsOf(Scalar x) { return isF32(x) ? 23 : 52; }
inline int exponentBiasOf(Scalar x) { return isF32(x) ? 127 : 1023; }
/// Signed.
inline Scalar representationOf(Scalar x) { return bitcast(x, isF32(x) ? DType::I32 : DType::I64); }

inline Scalar polynomial(Scalar x, llvm::ArrayRef<double> coefficients) {
  Scalar sum = coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}
inline Scalar polynomial(Scalar x, const Polynomial &fit) {
  return polynomial(x, isF32(x) ? fit.f32 : fit.f64);
}
/// `x + x^3 tail(x^2)`.
inline Scalar oddPolynomial(Scalar x, const Polynomial &tail) {
  const Scalar square = x * x;
  return fma(x * square, polynomial(square, tail), x);
}

/// A whole number, as a float and in the low bits of an integer.
struct Whole {
  /// The one nearest to `x * factor + shift`. Its bits have `bias` added.
  Whole(Scalar x, double factor, double bias = 0) {
    // The sum has no bits left for a fraction.
    const Scalar shifter = byType(x, 0x1.8p23 + bias, 0x1.8p52 + bias);
    const Scalar shifted = fma(x, factor, shifter);
    value = shifted - shifter;
    bits = representationOf(shifted);
  }

  Scalar value, bits;
};

/// A number of twice the precision, as the sum of two.
struct Pair {
  /// Exact if `a` has the larger exponent, or is 0.
  static Pair sum(Scalar a, Scalar b) {
    const Scalar high = a + b;
    return {high, (a - high) + b};
  }
  /// Exact.
  static Pair product(Scalar a, Scalar b) {
    const Scalar high = a * b;
    return {high, fma(a, b, -high)};
  }
  /// `other` has to be the smaller.
  Pair operator+(const Pair &other) const {
    const Pair both = sum(high, other.high);
    return {both.high, both.low + (low + other.low)};
  }
  Pair operator*(const Pair &other) const {
    const Pair both = product(high, other.high);
    return {both.high, fma(high, other.low, fma(low, other.high, both.low))};
  }

  Scalar high, low;
};

/// exp(x) times 2^`power`, where `x.low` need not exist.
Scalar scaledExp(const Pair &x, int power = 0);
/// For results that are normal numbers.
Scalar moderateExp(Scalar x);

} // namespace pliant::functions
