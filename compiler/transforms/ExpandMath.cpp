//===- ExpandMath.cpp - exp, log, tanh and erf as plain arithmetic --------===//
// The C library would take one lane at a time. These have no branches, so they
// become vector code like any other formula. Infinities, NaN and subnormals come
// out as the C library's do. Each polynomial is a minimax fit, rounded to f32 one
// coefficient at a time; the error bounds are tested in test_math.py.
//
// Leaves: f64 and the rarer functions, which call the C library.
//===----------------------------------------------------------------------===//

#include "compiler/builder/core/Builder.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

namespace pliant {

namespace math = mlir::math;

/// ln 2 in two parts, of which the first has few enough bits that its multiples are exact.
static constexpr double kLn2High = 0.693145751953125, kLn2Low = std::numbers::ln2 - kLn2High;

/// Constant term first.
static Scalar polynomial(Scalar x, llvm::ArrayRef<double> coefficients) {
  Scalar sum = coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

/// Takes the exponent as an f32 stores it, in the low nine bits.
static Scalar powerOfTwo(Scalar stored) { return bitcast(stored << 23, DType::F32); }
static constexpr double kExponentBias = 127;

/// exp(x) as a factor near 1, and a binary exponent plus `bias` in the low bits of an integer.
static std::pair<Scalar, Scalar> splitExp(Scalar x, double bias) {
  // Adding this rounds to an integer, which is then in the low bits.
  Scalar shifter = Scalar::floating(0x1.8p23 + bias, DType::F32);
  Scalar shifted = fma(x, std::numbers::log2e, shifter);
  Scalar n = shifted - shifter;
  Scalar r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  return {polynomial(r, {1, 1, 0.49999994, 0.166665211, 0.0416682623, 0.0083686728, 0.00138209946}),
          bitcast(shifted, DType::I32)};
}

/// For results that are normal numbers.
static Scalar moderateExp(Scalar x) {
  auto [factor, exponent] = splitExp(x, kExponentBias);
  return factor * powerOfTwo(exponent);
}

/// Within 1.5 ULP. Scaling in two steps reaches both infinity and the subnormals. At the lower
/// limit each step is exactly 0, which spares a masked score the slow path of an underflow.
static Scalar expF32(Scalar x) {
  auto [factor, exponent] = splitExp(atLeast(atMost(x, 89), -176), 2 * kExponentBias);
  Scalar half = exponent >> 1;
  return factor * powerOfTwo(half) * powerOfTwo(exponent - half);
}

/// Within 1.5 ULP.
static Scalar logF32(Scalar x) {
  Scalar subnormal = x < 0x1p-126;
  Scalar bits = bitcast(select(subnormal, x * 0x1p23, x), DType::I32);
  // x = 2^e (1 + f), with f between -1/3 and 1/3.
  Scalar exponent = (bits - bitcast(Scalar::floating(2.0 / 3, DType::F32), DType::I32)) >> 23;
  Scalar f = bitcast(bits - (exponent << 23), DType::F32) - 1;
  Scalar e = cast(select(subnormal, exponent - 23, exponent), DType::F32);
  Scalar tail = polynomial(f, {-0.5, 0.333332151, -0.249998018, 0.200104445, -0.166803166,
                               0.140053406, -0.121864676, 0.139867067, -0.128826052});
  Scalar result = fma(e, kLn2High, fma(f * f, tail, fma(e, kLn2Low, f)));
  Scalar special = select(equal(x, 0), -HUGE_VAL, select(x < 0, std::nan(""), x));
  return select((x > 0) & (x < HUGE_VAL), result, special);
}

/// Within 1.5 ULP.
static Scalar tanhF32(Scalar x) {
  Scalar a = atMost(abs(x), 10), square = a * a;
  Scalar tail =
      polynomial(square, {-0.333332837, 0.133314848, -0.0537429973, 0.0206490625, -0.00571544282});
  return copySign(select(a < 0.625, fma(a * square, tail, a), 1 - 2 / (moderateExp(a + a) + 1)), x);
}

/// Within 1.5 ULP.
static Scalar erfF32(Scalar x) {
  Scalar a = atMost(abs(x), 4);
  Scalar tail = polynomial(a * a, {0.128379166, -0.376126289, 0.112836182, -0.026855126,
                                   0.00519073382, -0.000803076138, 7.92036808e-05});
  Scalar logErfc = polynomial(a - 1, {-1.84960556, -2.63896275, -0.843172371, -0.0412621647,
                                      0.00945244078, -0.00148068089, 8.99255683e-05});
  return copySign(select(a < 1, fma(a, tail, a), 1 - moderateExp(logErfc)), x);
}

using Expansion = Scalar (*)(Scalar);

static Expansion expansionOf(mlir::Operation *op) {
  const Expansion expansion = llvm::TypeSwitch<mlir::Operation *, Expansion>(op)
                                  .Case([](math::ExpOp) { return expF32; })
                                  .Case([](math::LogOp) { return logF32; })
                                  .Case([](math::TanhOp) { return tanhF32; })
                                  .Case([](math::ErfOp) { return erfF32; })
                                  .Default([](mlir::Operation *) { return nullptr; });
  return expansion && op->getResult(0).getType().isF32() ? expansion : nullptr;
}

bool willBeExpanded(mlir::Operation *op) { return expansionOf(op) != nullptr; }

void expandMath(Program &program) {
  program.module->walk([&](mlir::Operation *op) {
    const Expansion expansion = expansionOf(op);
    if (!expansion)
      return;
    Builder builder(program, op->getBlock());
    builder.ops.setInsertionPoint(op);
    op->getResult(0).replaceAllUsesWith(expansion({op->getOperand(0), DType::F32}).value());
    op->erase();
  });
}

} // namespace pliant
